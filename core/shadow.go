package core

// shadowWouldCountLocked reports whether runs in shadow mode would have called a
// counter.
func (e *estimate) shadowWouldCountLocked(a *admission) bool {
	stop := e.selectOutputCapLocked(a, unlimitedAmounts, amounts{}, false, true)
	return (stop != nil || e.outputCap.capLowered) && e.getResizeOptions().canAvoid(stop)
}

// recordShadowFindingsLocked records what runs in shadow mode would have done to the
// call.
func (e *estimate) recordShadowFindingsLocked(a *admission) {
	r := e.run
	if stop := e.selectOutputCapLocked(a, unlimitedAmounts, amounts{}, false, true); stop != nil {
		r.progress.recordShadowStopLocked(stop)
		outputCap, _ := e.getOutputCapRange(true) // also record the limits after the first one reached
		least := e.estimateMaxUsage(e.input.tokens, outputCap.minimum)
		for _, need := range [...]amounts{{tokens: least.tokens}, {cost: least.cost}} {
			if s := a.checkRunLimitsLocked(need, false, true, false); s != nil {
				r.progress.recordShadowStopLocked(s)
			}
		}
	} else if e.outputCap.capLowered || e.outputCap.limit < e.req.MaxOutput {
		r.progress.recordFindingLocked(Finding{Action: "shrink", Name: e.req.Model})
	}
	for _, run := range r.chain {
		if run.policy.Shadow && run.limits.wall.at <= e.start {
			r.progress.recordShadowStopLocked(run.limits.wall.newStop())
		}
	}
}

// recordShadowDenials records what budgets in shadow mode would have done to the call.
func (a *admission) recordShadowDenials(h *storeHold) {
	for m, spec := range h.iterateMeters() {
		if !spec.isShadow {
			continue
		}
		recordFinding := func(reason Reason) {
			a.run.tree.Lock()
			defer a.run.tree.Unlock()
			a.run.progress.recordFindingLocked(Finding{"stop", reason, spec.budget.Name})
		}
		limit := spec.getGrantedLimit(&m.Level)
		if m.Level.Spent+a.minHold.getByUnit(spec.unit) > limit {
			recordFinding(ReasonBudget)
			spec.alertExhausted(m, h.Now, a.minHold.getByUnit(spec.unit)+m.Spend)
		}
		if at := spec.budget.KillAt; at > 0 && float64(m.Level.Spent-m.Spend) >= at*float64(limit) {
			recordFinding(ReasonKillSwitch)
		}
	}
}
