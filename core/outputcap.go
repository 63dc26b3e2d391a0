package core

import (
	"cmp"
	"fmt"
	"sort"

	"github.com/hardcap-go/hardcap/internal/provider"
)

// sizeRequestLocked is the sizeFunc of a model call.
func (e *estimate) sizeRequestLocked(a *admission) *Stop {
	if e.run.limits.hasShadowRun {
		e.recordShadowFindingsLocked(a)
	}
	if stop := e.run.checkWrapUpDueLocked(e.canWrapUp); stop != nil {
		return stop
	}
	if e.canWrapUp {
		return e.sizeWithWrapUpLocked(a, a.available)
	}
	return e.selectOutputCapLocked(a, a.available, amounts{}, false, false)
}

// selectOutputCapLocked selects the largest output cap with which the call and
// wrapUpReserve fit the run limits, and lowers it toward its minimum to fit available.
// It sets e.outputCap and the amounts that a requests.
func (e *estimate) selectOutputCapLocked(a *admission, available, wrapUpReserve amounts, replacesReserve, includeShadow bool) *Stop {
	var steps int64
	if e.retry == 0 && !e.req.Embedding {
		steps = 1
	}
	remaining := a.getMinRemainingLocked(replacesReserve, includeShadow).sub(wrapUpReserve)
	if steps > max(remaining.steps, 0) {
		return a.checkRunLimitsLocked(amounts{steps: steps + wrapUpReserve.steps}, replacesReserve, includeShadow, false)
	}
	if e.boundErr != nil && (e.needsBound(includeShadow) && e.boundErr.Reason == ReasonUnboundedCall || e.countsCost(includeShadow)) {
		return new(*e.boundErr)
	}
	outputCap, stop := e.getOutputCapRange(includeShadow)
	if stop != nil {
		return stop
	}
	hold := e.estimateMaxUsage(e.input.tokens, outputCap.limit)
	minHold := hold
	if outputCap.minimum != outputCap.limit {
		minHold = e.estimateMaxUsage(e.input.tokens, outputCap.minimum)
	}
	if available = available.clampTo(remaining); !hold.fitsIn(available) {
		if !minHold.fitsIn(remaining) {
			return a.checkRunLimitsLocked(minHold.add(wrapUpReserve), replacesReserve, includeShadow, false)
		}
		if outputCap.minimum != outputCap.limit {
			outputCap.capLowered, outputCap.setByGuard, outputCap.byTokens = true, true, hold.tokens > available.tokens
			outputCap.limit = e.findLargestCap(outputCap.minimum, outputCap.limit, available)
			hold = e.estimateMaxUsage(e.input.tokens, outputCap.limit)
		}
	}
	hold.steps, e.outputCap = steps, outputCap
	a.hold, a.minHold, a.capLowered, a.serverTools = hold, minHold, outputCap.capLowered, nil
	a.wrapUpReserve, a.replacesReserve, a.wrapUpCause = wrapUpReserve, replacesReserve, nil
	if e.req.ServerTools != nil {
		a.serverTools, stop = e.run.chain.selectServerUsesLocked(e.req.ServerTools)
	}
	return stop
}

// findLargestCap returns the largest cap up to limit that fits available, or else minimum.
func (e *estimate) findLargestCap(minimum, limit int, available amounts) int {
	return minimum + sort.Search(limit-minimum, func(n int) bool { return !e.estimateMaxUsage(e.input.tokens, minimum+n+1).fitsIn(available) })
}

// capChoice is an output cap, and how it was selected.
type capChoice struct {
	limit      int  // the cap
	minimum    int  // the lowest acceptable cap
	setByGuard bool // rather than by the caller
	isUnsent   bool // no cap is sent; limit is only held
	isModelMax bool // no cap can be sent; limit is the model's maximum, which bounds the call
	// The cap was lowered to fit the remaining tokens or, without byTokens, the
	// remaining cost.
	capLowered, byTokens bool
}

// uncappedOutput is the assumed maximum output of a model that has no known maximum.
const uncappedOutput = 32_000

// getOutputCapRange returns the call's preferred and minimum cap, or the stop for a
// per-call limit that it cannot meet.
func (e *estimate) getOutputCapRange(includeShadow bool) (capChoice, *Stop) {
	req, l := e.req, e.run.limits.getCallLimits(includeShadow)
	callerCap := cmp.Or(e.inheritedCap, req.MaxOutput)
	if callerCap == 0 && !req.FixedCap {
		callerCap = req.DefaultOutput
	}
	if limit := resolveLimit(l.input, noLimit); int64(e.input.tokens+e.extraInput) > limit {
		return capChoice{}, &Stop{Reason: ReasonInputTokens, Name: req.Model, Setting: "Limits.InputTokens",
			Unit: UnitTokens, Limit: limit, Asked: int64(e.input.tokens + e.extraInput)}
	}
	if req.Embedding {
		return capChoice{isUnsent: true}, nil
	}
	configuredCap := resolveLimit(l.output, noLimit)
	s := capChoice{limit: int(min(int64(callerCap), configuredCap))}
	if callerCap == 0 {
		s.limit = e.getDefaultCap(l.output)
	}
	s.setByGuard = e.capSetByGuard || s.limit != callerCap || callerCap == req.DefaultOutput

	switch fixed := req.FixedCap || !l.hasRun; {
	case callerCap == 0 && fixed && l.hasRun && (e.needsBound(includeShadow) || configuredCap != noLimit):
		if limit := e.getMaxOutput(); limit > 0 && int64(limit) <= configuredCap {
			return capChoice{limit: limit, minimum: limit, isModelMax: true}, nil
		}
		return s, &Stop{Reason: ReasonUnboundedCall, Name: req.Model, Setting: cmp.Or(req.CapSetting, "Request.MaxOutput"),
			Detail: "the request has no output cap, and this layer cannot set one"}
	case callerCap == 0 && (fixed || configuredCap == noLimit && !e.needsBound(includeShadow)):
		return capChoice{limit: s.limit, minimum: s.limit, isUnsent: true}, nil
	case s.limit == 0 || s.limit != callerCap && (fixed || s.limit <= req.Thinking):
		stop := &Stop{Reason: ReasonOutputTokens, Name: req.Model, Setting: "Limits.OutputTokens",
			Unit: UnitTokens, Limit: int64(s.limit), Asked: int64(req.Thinking + 1)}
		if fixed {
			stop.Asked, stop.Detail = int64(callerCap), "this layer cannot lower the request's output cap"
		} else if req.Thinking > 0 {
			stop.Detail = fmt.Sprintf("the cap must be above the thinking budget of %d", req.Thinking)
		}
		return s, stop
	case fixed:
		s.minimum = s.limit
	default:
		s.minimum = min(s.limit, req.Thinking+max(cmp.Or(l.minOutput, defaultMinOutput), 1))
	}
	return s, nil
}

// getMaxOutput returns a bound on the output of the request if it is sent with no cap, or 0 if
// none is known.
func (e *estimate) getMaxOutput() (largest int) {
	req := e.req
	for _, model := range append([]string{req.Model}, req.Fallbacks...) {
		info := e.run.limits.prices.getModelInfo(req.Provider, model)
		limit := info.maxOutput
		// Where max_tokens excludes reasoning, so does the published maximum.
		if limit == 0 || req.Provider == "ollama" || !provider.IsCappedByMaxTokens(cmp.Or(req.Provider, provider.InferHost(model)), model) {
			limit = info.contextWindow
		}
		if limit == 0 {
			return 0
		}
		largest = max(largest, limit)
	}
	return largest
}

// getDefaultCap returns the cap for a caller that sets none. configuredCap is
// Limits.OutputTokens.
func (e *estimate) getDefaultCap(configuredCap int) int {
	info := e.priceSet.info
	if configuredCap == Unlimited {
		return cmp.Or(info.maxOutput, max(uncappedOutput, e.req.Thinking+defaultOutput))
	}
	base, preferred := e.getDefaultCapRange(configuredCap)
	window := info.contextWindow
	switch remaining := window - e.input.tokens; {
	case window == 0 || e.holdsContextWindow:
		return preferred
	case e.input.exact && (window <= smallContextWindow || remaining >= defaultMinOutput):
		return min(preferred, max(remaining, 1))
	default: // the input may be far below its bound
		return max(base, min(preferred, remaining))
	}
}

const (
	// smallContextWindow is the largest window in which a count's margin is negligible.
	smallContextWindow = 32_768
	// maxDefaultCap bounds the default cap of a model whose maximum output is unknown.
	maxDefaultCap = 128_000
	// limitShareDivisor gives the fraction of a limit that the default cap may use.
	limitShareDivisor = 8
)

// getDefaultCapRange returns the default cap before and after it grows with the limits.
// It ignores the context window.
func (e *estimate) getDefaultCapRange(configuredCap int) (base, preferred int) {
	info, includeShadow := e.priceSet.info, !e.run.limits.enforced.hasRun
	base = int(resolveLimit(configuredCap, defaultOutput))
	if configuredCap == 0 && (info.reasons || e.req.Reasons || e.req.Thinking > 0) {
		base = max(defaultReasonOutput, e.req.Thinking+defaultOutput)
	}
	base = min(base, cmp.Or(info.maxOutput, base))
	if configuredCap != 0 || info.maxOutput == 0 && e.req.CannotResend || !e.needsBound(includeShadow) {
		return base, base
	}
	ceiling, limits := cmp.Or(info.maxOutput, maxDefaultCap), e.getTightestLimits(includeShadow)
	output := e.estimateMaxUsage(e.input.tokens, ceiling).sub(e.estimateMaxUsage(e.input.tokens, 0))
	preferred = ceiling
	for _, unit := range [...]Unit{UnitTokens, UnitCost} {
		if share, needed := limits.getByUnit(unit)/limitShareDivisor, output.getByUnit(unit); needed > share {
			preferred = min(preferred, int(float64(ceiling)*float64(share)/float64(needed)))
		}
	}
	return base, max(base, preferred)
}

// getTightestLimits returns the lowest cost and token limits of the call's runs and budgets.
func (e *estimate) getTightestLimits(includeShadow bool) amounts {
	limits := unlimitedAmounts
	for _, run := range e.run.chain {
		if includeShadow || !run.policy.Shadow {
			limits = limits.clampTo(run.limits.max)
		}
	}
	for i := range e.buckets.stores {
		for _, spec := range e.buckets.stores[i].specs {
			switch {
			case spec.isShadow && !includeShadow:
			case spec.unit == UnitCost:
				limits.cost = min(limits.cost, spec.limit)
			case spec.unit == UnitTokens:
				limits.tokens = min(limits.tokens, spec.limit)
			}
		}
	}
	return limits
}

// needsCountFirst reports whether the input is counted even if its bound fits the limits:
// the bound is the whole context window, or the default cap depends on the count.
func (e *estimate) needsCountFirst() bool {
	if e.holdsContextWindow {
		return e.needsBound(false)
	}
	window := e.priceSet.info.contextWindow
	if window == 0 || e.req.MaxOutput > 0 || e.req.Embedding || e.req.FixedCap {
		return false
	}
	_, preferred := e.getDefaultCapRange(0)
	return e.input.tokens+preferred > window
}

// getStreamLimit returns the number of output tokens at which the stream is cancelled,
// or 0 for none.
func (e *estimate) getStreamLimit() int {
	limit := e.outputCap.limit*max(e.req.Choices, 1) + e.extraOutput
	switch {
	case !e.run.limits.enforced.hasRun:
		return 0
	case e.outputCap.isUnsent || e.req.Opaque&^OpaqueInput != 0 || e.priceSet.info.capExcludesReasoning || !e.needsBound(false) && e.run.limits.enforced.output == 0:
		return max(limit, maxUncappedOutput)
	}
	return limit
}
