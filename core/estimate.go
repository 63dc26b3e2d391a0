package core

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hardcap-go/hardcap/core/price"
	"github.com/hardcap-go/hardcap/internal/provider"
)

// estimate is the worst case of one model call: its input bound, output cap and prices.
type estimate struct {
	run     *Run
	req     *Request
	buckets *bucketSet
	start   time.Duration // on the tree's clock
	retry   int

	canWrapUp          bool // the call can become the run's wrap-up call
	holdsContextWindow bool // opaque input is held at the context window
	capSetByGuard      bool // the guard has already set the request's cap

	priceSet                *priceSet
	input                   inputBound
	extraInput, extraOutput int
	outputCap               capChoice

	countErr     error
	boundErr     *Stop // the call cannot be priced or bounded
	inheritedCap int   // the output cap of the enclosing layer
}

func (e *estimate) getStartTime() time.Time { return e.run.tree.toTime(e.start) }

// boundInput sets the input bound that needs no token counter.
func (e *estimate) boundInput() {
	info := e.priceSet.info
	if tools := info.implicitTools; tools != nil && e.req.ServerTools == nil && !e.req.Embedding {
		e.req = new(*e.req)
		e.req.ServerTools, e.req.Opaque, e.req.OpaqueReason = tools, e.req.Opaque|OpaqueTurns, "the server-side tool web_search"
	}
	r, req := e.run, e.req
	e.input = boundInputByBytes(req)
	if len(req.Prompt) > 0 {
		r.tree.Lock()
		e.input.tightenFromPrevious(req, r.progress.previousRequests, info.usesTokenMarkers)
		r.tree.Unlock()
		if info.usesTokenMarkers || slices.ContainsFunc(req.Fallbacks, provider.UsesTokenMarkers) {
			e.input.addTokenMarkers(req)
		}
	}
	e.input.counted = e.input.counted || req.Counter == nil && r.policy.Counter == nil
}

// boundCost sets the allowances for opaque parts of the request.
func (e *estimate) boundCost() {
	e.boundErr = nil
	if len(e.priceSet.prices) == 0 && e.countsCost(true) {
		e.boundErr = e.newUnpricedStop(e.priceSet.unpricedModel)
	}
	if s := e.boundOpaqueParts(); s != nil && (e.boundErr == nil || e.req.Opaque&OpaqueAll != 0) {
		e.boundErr = s
	}
}

func (e *estimate) getResizeOptions() resizeOptions {
	return resizeOptions{canCountTokens: !e.input.counted, canChangeRoute: e.req.route.cheaper != nil}
}

func (e *estimate) countTokens(ctx context.Context, timeout time.Duration) {
	configured := e.run.policy.Counter
	if e.holdsContextWindow {
		configured = nil // it sees only Prompt
	}
	e.countErr = e.input.applyCounters(ctx, timeout, e.req, configured, e.req.Counter)
	e.holdsContextWindow = e.holdsContextWindow && !e.input.exact
}

// estimateMaxUsage returns the maximum tokens and cost of the call, for input tokens
// and an output cap of limit.
func (e *estimate) estimateMaxUsage(input, limit int) amounts {
	req := e.req
	b := price.Bound{
		Input: input + e.extraInput, Output: limit*max(req.Choices, 1) + e.extraOutput,
		Cache: req.Cache, Images: e.input.hasImages, Media: req.Media, MediaOutput: req.MediaOutput,
	}
	if req.ServerTools != nil {
		b.WebSearches, b.FileSearches = req.ServerTools["web_search"], req.ServerTools["file_search"]
	}
	tokens := int64(b.Input + b.Output)
	if req.CacheHidden && req.Cache != price.Cache1h { // a cache write costs up to double, which a byte bound covers
		if e.input.exact {
			b.Input += input
		} else {
			b.Input += max(min(input, e.input.bytes-input), 0)
		}
	}
	var cost Money
	for _, p := range e.priceSet.prices {
		cost = max(cost, selectSearchFee(p, req).Worst(b))
	}
	held := min(int64(cost), maxAmount/1024)
	return amounts{tokens: tokens, cost: held + held*e.priceSet.markupPercent/100 + e.sumToolFees(req.ServerTools)}
}

// countsCost reports whether a limit or budget needs the call's cost.
func (e *estimate) countsCost(includeShadow bool) bool {
	return e.buckets.limitsCost || e.run.limits.getCallLimits(includeShadow).limitsCost
}

// needsBound reports whether a limit or budget needs the call to be bounded.
func (e *estimate) needsBound(includeShadow bool) bool {
	return e.countsCost(includeShadow) && !e.isFree() || e.buckets.limitsTokens || e.run.limits.getCallLimits(includeShadow).limitsTokens
}

// boundOpaqueParts sets the allowances for opaque input and output, or returns the stop
// for a call that cannot be bounded.
func (e *estimate) boundOpaqueParts() *Stop {
	req := e.req
	opaque, reason := req.Opaque, req.OpaqueReason
	if e.input.hasUnsizedImage {
		opaque, reason = opaque|OpaqueInput, cmp.Or(reason, "an image for a model with no known token formula")
	}
	if !req.Embedding && (e.priceSet.info.capExcludesReasoning || slices.ContainsFunc(req.Fallbacks, func(model string) bool { return getModelInfo(req.Provider, model).capExcludesReasoning })) {
		opaque, reason = opaque|OpaqueOutput, cmp.Or(reason, "reasoning that the output cap does not cover")
	}
	e.extraInput, e.extraOutput, e.holdsContextWindow = req.ExtraInput, req.ExtraOutput, false
	if opaque == 0 {
		return nil
	}
	allowance, setting := e.run.limits.all.opaque, "Limits.OpaqueTokens"
	switch {
	case opaque&OpaqueAll != 0:
		setting = "Limits.Cost, Limits.Tokens and Budgets: only a run with none of them can make this call"
	case allowance > 0 || allowance == Unlimited:
		if opaque&(OpaqueInput|OpaqueTurns) != 0 {
			e.extraInput += max(allowance, 0)
		}
		if opaque&OpaqueOutput != 0 {
			e.extraOutput += max(allowance, 0)
		}
		return nil
	case allowance == 0 && opaque == OpaqueInput && e.getContextWindow() > 0:
		e.input.tokens = max(e.input.tokens, e.getContextWindow())
		e.input.counted = e.input.counted || !req.CountsOpaqueInput || e.input.hasUnsizedImage
		e.input.exact, e.holdsContextWindow = false, true
		return nil
	}
	if !e.needsBound(true) {
		return nil
	}
	return &Stop{Reason: ReasonUnboundedCall, Name: req.Model, Setting: setting,
		Detail: "the request does not show all that it will be billed for: " + cmp.Or(reason, "part of it is opaque")}
}

// getContextWindow returns the largest context window of the request's models, or 0 if
// one is unknown.
func (e *estimate) getContextWindow() (largest int) {
	req := e.req
	for _, model := range append([]string{req.Model}, req.Fallbacks...) {
		window := e.run.limits.prices.getModelInfo(req.Provider, model).contextWindow
		if window == 0 {
			return 0
		}
		largest = max(largest, window)
	}
	return largest
}

// explainStop adds to a cost or token stop the reason why the estimate may be high.
func (e *estimate) explainStop(s *Stop) {
	if s.Unit != UnitCost && s.Unit != UnitTokens || s.Reason == ReasonOutputTokens {
		return
	}
	if outputCap, _ := e.getOutputCapRange(false); outputCap.isModelMax {
		s.addDetail(fmt.Sprintf("this layer cannot set an output cap, so the model's maximum of %d tokens is held", outputCap.limit))
		s.Setting += " or " + cmp.Or(e.req.CapSetting, "Request.MaxOutput")
	}
	switch share := 4 * e.estimateMaxUsage(e.input.tokens, 0).getByUnit(s.Unit); {
	case e.holdsContextWindow:
		s.addDetail("opaque input (" + cmp.Or(e.req.OpaqueReason, "an image") + ") is held at the context window")
		if e.countErr != nil {
			s.addDetail("the counter failed: " + e.countErr.Error())
		}
		s.Setting += " or Limits.OpaqueTokens"
	case !e.input.exact && e.input.tokens > 2*promptOverheadTokens && share > s.Asked:
		s.addDetail("the input was bounded by its bytes, which can be four times its tokens")
		if e.countErr != nil {
			s.addDetail("the counter failed: " + e.countErr.Error())
		}
		s.Setting += " or Config.Counter"
	}
}
