package core

import (
	"cmp"
	"slices"
)

// runProgress is what a run and its descendants have done so far.
type runProgress struct {
	parent *runProgress
	depth  int  // number of ancestors
	inTool bool // the run was started inside a tool call of its parent

	report           Report // counters only: the totals are in runUsage
	turns            []turnEntry
	previousRequests []previousRequest
	wrapUp           wrapUpState
	saved            savedState
	childKeys        *keySet // keys of the first child run, for the history record
	refusedModel     string  // of the latest refused call, for the history record
}

// turnEntry is a turn as one run sees it. The turn is shared with the run's ancestors.
type turnEntry struct {
	*Turn
	within string
}

// Report returns what the run has used and done so far.
func (r *Run) Report() Report {
	r.tree.Lock()
	defer r.tree.Unlock()
	return r.buildReportLocked()
}

func (r *Run) buildReportLocked() Report {
	rep := r.progress.report
	total := r.usage.spent.add(r.usage.held)
	rep.Steps, rep.Tokens, rep.Cost = int(r.usage.spent.steps), int(total.tokens), Money(total.cost)
	rep.Estimated += r.usage.inFlight
	if !r.status.ended {
		rep.Duration += r.tree.getElapsed() - r.start
	}
	rep.Models, rep.Shadow = slices.Clone(rep.Models), slices.Clone(rep.Shadow)
	rep.Progress = slices.Grow(rep.Progress, len(r.progress.turns))
	for _, e := range r.progress.turns {
		turn := *e.Turn
		turn.Within, turn.Tools = e.within, slices.Clone(turn.Tools)
		rep.Progress = append(rep.Progress, turn)
	}
	return rep
}

// recordTurnLocked adds a turn, made inside tool if that is not nil, to the run and its ancestors.
func (p *runProgress) recordTurnLocked(turn *Turn, tool *ToolRun) {
	for ; p != nil; p = p.parent {
		p.turns = append(p.turns, turnEntry{turn, tool.getNameAtDepth(p.depth)})
	}
}

// recordFindingLocked records what shadow mode would have done.
func (p *runProgress) recordFindingLocked(f Finding) {
	const maxFindings = 64 // a model can generate any number of tool names
	for ; p != nil; p = p.parent {
		if len(p.report.Shadow) < maxFindings && !slices.Contains(p.report.Shadow, f) {
			p.report.Shadow = append(p.report.Shadow, f)
		}
	}
}

func (p *runProgress) recordShadowStopLocked(s *Stop) {
	p.recordFindingLocked(Finding{"stop", s.Reason, s.Name})
}

// recordRequestLocked stores a finished request, replacing the one that it extends.
func (p *runProgress) recordRequestLocked(req, extends *Request, tokens int) {
	known := p.previousRequests
	i := slices.IndexFunc(known, func(e previousRequest) bool { return e.req == extends })
	if i >= 0 || len(known) == maxPreviousRequests {
		i = max(i, 0)
		known = known[:i+copy(known[i:], known[i+1:])]
	}
	p.previousRequests = append(known, previousRequest{req, tokens})
}

// wrapUpState tracks a run's wrap-up call.
type wrapUpState struct {
	reserve      amounts // reserved for this run's wrap-up call
	totalReserve amounts // reserved by this run and its descendants
	due          *Stop   // a limit was reached, so the next model call is the wrap-up call
	done         *Stop   // the cause of the wrap-up call that was made
}

// setWrapUpReserveLocked sets the amounts that are reserved for the run's wrap-up call.
func (p *runProgress) setWrapUpReserveLocked(reserve amounts) {
	if reserve == p.wrapUp.reserve {
		return
	}
	for a := p; a != nil; a = a.parent {
		a.wrapUp.totalReserve = a.wrapUp.totalReserve.sub(p.wrapUp.reserve).add(reserve)
	}
	p.wrapUp.reserve = reserve
}

// markWrappedUpLocked records that the wrap-up call was admitted because of cause.
func (p *runProgress) markWrappedUpLocked(cause *Stop) {
	p.setWrapUpReserveLocked(amounts{})
	p.wrapUp.due, p.wrapUp.done = nil, cause
	for ; p != nil; p = p.parent {
		if p.report.WrappedUp = cmp.Or(p.report.WrappedUp, cause.Reason); p.inTool {
			break
		}
	}
}

// checkWrapUpDueLocked returns a stop if a run of the chain allows only its wrap-up
// call, and this call cannot be that call.
func (r *Run) checkWrapUpDueLocked(canWrapUp bool) *Stop {
	for _, run := range r.chain {
		if run.progress.wrapUp.due != nil && (run != r || !canWrapUp) {
			s := new(*run.progress.wrapUp.due)
			s.owner = run
			return s
		}
	}
	return nil
}

// getNameAtDepth returns the tool's name if the run at depth, or one of its
// descendants, called it. t may be nil.
func (t *ToolRun) getNameAtDepth(depth int) string {
	if t == nil || t.run.progress.depth < depth {
		return ""
	}
	return t.call.Name
}
