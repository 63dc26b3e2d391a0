package core

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/hardcap-go/hardcap/internal/provider"
	"github.com/hardcap-go/hardcap/internal/waitqueue"
)

// AfterModel settles a call, once, even if its context was cancelled, and records
// progress. It returns the error for the caller: a [*Stop] if the guard's cap truncated
// the reply or its deadline ended the call, otherwise resp.Err.
func (r *Run) AfterModel(c *Call, resp Response) error {
	if c == nil {
		return resp.Err
	}
	return c.settleCall(&resp, new(callOutcome))
}

// settleCall implements AfterModel, and sets out.
func (c *Call) settleCall(resp *Response, out *callOutcome) error {
	r := c.run
	if c.watch != nil {
		defer c.watch.cancel(nil)
	}
	resp.Model = r.ResolveAlias(resp.Model)
	failure := classifyFailure(resp)
	var interrupted *interruption
	// Some clients return no error when their context ends.
	if resp.Err != nil || resp.Status >= 400 || (resp.Partial || resp.Usage.Input == 0) && c.ctx.Err() != nil {
		interrupted = c.newInterruption(resp)
	}
	if c.watch != nil || c.req.Deferred {
		c.settleDelegate(resp)
	}

	r.tree.Lock()
	if c.done {
		defer r.tree.Unlock()
		return c.result
	}
	res, span := c.reservation, c.span
	c.done, c.reservation = true, nil
	defer c.unregisterCall()
	var ch charge
	var held amounts
	billed := res != nil || c.escaped || c.hasUnadmittedUsageLocked(resp)
	if res != nil {
		held = res.getUnsettled()
		res.releaseLocked(resp.Status/100 == 3) // the request that follows a redirect is the step
	}
	if billed {
		if interrupted != nil && res != nil {
			c.computeFailureChargeLocked(&ch, resp, interrupted)
		} else {
			c.computeCharge(&ch, resp)
		}
		r.usage.addSpentLocked(ch.amounts)
		r.usage.addServerUsesLocked(resp.ServerTools)
		c.addToReportsLocked(&ch, res != nil && res.capLowered)
	}
	overrun := c.output.getOverflow() != nil || !c.outputCap.isUnsent && ch.tokens > held.tokens ||
		ch.cost > held.cost && (!c.outputCap.isUnsent || c.req.Embedding) && len(c.priceSet.prices) > 0
	if overrun {
		for _, run := range r.chain {
			run.progress.report.Overruns++
		}
	}
	if c.result == nil { // or else Abandon has recorded it
		c.result = c.recordOutcomeLocked(resp, &ch, billed, failure, out)
	}
	err := c.result
	r.tree.Unlock()

	if billed {
		c.addToTotals(res, resp, &ch)
	}
	if res != nil {
		res.settleHolds(&c.ctx, ch.amounts, resp.Model)
		waitqueue.NotifyFirst(r.tree.getQueueKey())
	} else if billed {
		for i := range c.buckets.stores {
			c.buckets.stores[i].enqueueSpend(func(spec *meterSpec) int64 { return ch.getByUnit(spec.unit) })
		}
	}
	if r.policy.hasObservers && (span != nil || billed) {
		c.emitEnd(span, resp, &ch, held, overrun, err)
	}
	c.releaseContext()
	return err
}

// settleDelegate settles the admission from [Call.Admit], if c has or needs one.
func (c *Call) settleDelegate(resp *Response) {
	if c.req.Deferred {
		c.admitIfUndelegated(resp)
	}
	_ = c.run.AfterModel(c.takeDelegate(), *resp) // c returns the result
}

// takeDelegate returns the unsettled admission from [Call.Admit], once.
func (c *Call) takeDelegate() *Call {
	c.run.tree.Lock()
	defer c.run.tree.Unlock()
	delegate := c.delegate
	c.delegate = nil
	return delegate
}

// addToReportsLocked adds a charged call to the report of each run in the chain.
func (c *Call) addToReportsLocked(ch *charge, capLowered bool) {
	for _, run := range c.run.chain {
		report := &run.progress.report
		report.OutputTokens += ch.usage.Output
		if capLowered {
			report.Shrunk++
		}
		if ch.estimated {
			report.Estimated++
		}
		if len(c.priceSet.prices) == 0 && ch.tokens > 0 && !ch.usage.Billed {
			report.Unpriced++
		}
		if model := c.req.Model; model != "" && len(report.Models) < 32 && !slices.Contains(report.Models, model) {
			report.Models = append(report.Models, strings.Clone(model))
		}
	}
}

// recordOutcomeLocked records the call's result in the run and the enclosing calls,
// sets out, and returns the error for the caller.
func (c *Call) recordOutcomeLocked(resp *Response, ch *charge, billed bool, failure callFailure, out *callOutcome) error {
	r := c.run
	var refusal error
	if c.inner != nil {
		*out, refusal = c.inner.latest, c.inner.refusal
	}
	if billed {
		*out = callOutcome{model: c.req.Model, succeeded: resp.Err == nil, failure: failure}
		if ch.reported && len(resp.Others) == 0 {
			out.exactTokens = ch.usage.Input + ch.usage.Output
		}
	}
	out.truncation = cmp.Or(c.output.getOverflow(), out.truncation)
	truncated := c.isTruncated(resp) || out.truncation != nil
	if truncated && out.truncation == nil && c.outputCap.setByGuard && !c.Shadow {
		out.truncation = c.newTruncationStop()
	}
	if out.truncation != nil { // a transport withholds the text from its enclosing layers
		resp.Text = cmp.Or(out.truncation.Text, resp.Text)
		out.truncation.Text = resp.Text
	}
	if out.exactTokens > 0 && c.WrapUp == nil && !c.req.Deferred && !r.status.ended && c.input.isComparable(c.req) {
		r.progress.recordRequestLocked(c.req, c.input.extends, out.exactTokens)
	}
	if r.limits.hasShadowRun && c.Shadow && c.req.MaxOutput == 0 && !c.req.Embedding && ch.reported && ch.usage.Output > c.getDefaultCap(r.limits.all.output) &&
		(r.limits.all.output != 0 || c.needsBound(true)) {
		r.progress.recordShadowStopLocked(&Stop{Reason: ReasonOutputTokens, Name: c.req.Model})
	}

	layered := false // an enclosing layer returns the result to the caller
	for outer := c.outer; outer != nil; outer = outer.outer {
		outer.inner.activeCount--
		outer.inner.tokens += int(ch.tokens)
		if c.isInnerLayerOf(outer) {
			layered = layered || !outer.done
			outer.inner.latest, outer.inner.refusal = *out, refusal
		}
	}
	if !layered {
		c.recordProgressLocked(resp, truncated, out.truncation != nil)
	}

	if resp.Err != nil || resp.Partial || resp.Usage.Input == 0 && !resp.Unsent {
		// Some clients return no error, or one of their own, when their context ends.
		if s := getDeadlineStop(&c.ctx); s != nil {
			return r.stopRunLocked(s)
		}
		if resp.Err != nil && r.status.stop != nil && errors.Is(resp.Err, context.Canceled) {
			return r.status.stop
		}
		if resp.Err == nil && c.ctx.Err() != nil && resp.FinishReason == "" {
			return context.Cause(&c.ctx)
		}
	}
	if out.truncation != nil && !layered {
		return r.stopRunLocked(out.truncation)
	}
	if resp.Err != nil {
		return cmp.Or(refusal, resp.Err)
	}
	return nil
}

// isTruncated reports whether the output cap ended the reply.
func (c *Call) isTruncated(resp *Response) bool {
	if resp.FinishReason == "" { // Ollama's client reports none
		return resp.Err == nil && !resp.Partial && c.MaxOutput > 0 && resp.Usage.Output >= c.MaxOutput*max(c.req.Choices, 1)
	}
	return provider.IsTruncated(resp.FinishReason)
}

func (e *estimate) newTruncationStop() *Stop {
	s := &Stop{
		Reason: ReasonOutputTokens, Name: e.req.Model, Unit: UnitTokens, Limit: int64(e.outputCap.limit), Used: int64(e.outputCap.limit),
		Default: e.run.limits.enforced.output == 0, Setting: "Limits.OutputTokens", Detail: "the reply was truncated at the output cap",
	}
	if e.outputCap.limit == e.req.DefaultOutput && e.req.CapSetting != "" {
		s.Default, s.Setting = false, e.req.CapSetting
	}
	if e.outputCap.capLowered {
		s.Default, s.Detail = false, "the reply was truncated at an output cap that was lowered to fit the remaining limit or budget"
		if s.Setting = "Limits.Cost and Budgets"; e.outputCap.byTokens {
			s.Setting = "Limits.Tokens and Budgets"
		}
	}
	return s
}

// recordProgressLocked records the reply as a turn. It omits the tool calls of a reply
// that the guard truncated, which must never run.
func (c *Call) recordProgressLocked(resp *Response, truncated, byGuard bool) {
	if c.canWrapUp && resp.Err == nil && !truncated && !resp.Continues && len(resp.ToolCalls) == 0 && c.run.progress.wrapUp.due == nil {
		c.run.progress.setWrapUpReserveLocked(amounts{}) // the agent finished without a wrap-up call
	}
	if resp.Text == "" && len(resp.ToolCalls) == 0 {
		return
	}
	turn := &Turn{Text: resp.Text, Cut: truncated || resp.Err != nil}
	if !byGuard && resp.Err == nil && c.WrapUp == nil {
		for _, call := range resp.ToolCalls {
			turn.Tools = append(turn.Tools, ToolUse{ToolCall: call, State: ToolNotRun, Result: notRunResult})
		}
	}
	c.run.progress.recordTurnLocked(turn, c.ctx.tool)
}

func (c *Call) releaseContext() {
	if c.cancel != nil {
		c.cancel()
	}
	if c.timer != nil {
		c.timer.Stop()
	}
	if c.abort != nil {
		c.abort(nil)
	}
}
