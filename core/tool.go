package core

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/hardcap-go/hardcap/internal/truncate"
)

// ToolCall is a model's request to run a tool.
type ToolCall struct {
	ID        string `json:"id,omitempty"`
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
	// Direct is set if the result goes to the caller instead of a model, and so is not
	// truncated.
	Direct bool `json:"-"`
	// Continued is set if the run admitted the call before and the tool was
	// interrupted, so that its count and fee do not apply again.
	Continued bool `json:"-"`
	// Handover is set if the call's real input is the conversation, so that the default
	// SameCall does not apply.
	Handover bool `json:"-"`
}

// ToolRun is an admitted tool call, to be passed to [Run.ToolResult].
type ToolRun struct {
	// MaxChars is the length to which the result will be truncated, or -1.
	MaxChars int

	run       *Run
	call      ToolCall
	name      string // lowercase
	limits    ToolLimits
	signature signature
	ctx       frameContext
	span      context.Context
	cancel    context.CancelFunc
	start     time.Time

	// Guarded by the tree's mutex.
	turn    *Turn
	index   int
	counted bool
	done    bool
}

// Execute makes one tool call of the run in ctx: it admits the call, runs it,
// and returns the result as the model is to see it. The deadline holds even if
// run ignores its context.
func Execute(ctx context.Context, call ToolCall, run func(context.Context) (string, error)) (string, error) {
	ctx, t, err := RunFrom(ctx).BeforeTool(ctx, call)
	if err != nil {
		if s, ok := errors.AsType[*Stop](err); ok && s.ToolAnswer != "" {
			return s.ToolAnswer, nil
		}
		return "", err
	}
	return t.Execute(ctx, run)
}

// Execute runs an admitted call as the function [Execute] does. ctx is the one
// that [Run.BeforeTool] returned.
func (t *ToolRun) Execute(ctx context.Context, run func(context.Context) (string, error)) (string, error) {
	type result struct {
		text string
		err  error
	}
	r := t.run
	got, returned := callWithDeadline(ctx, false, func() (got result) {
		got.text, got.err = run(ctx)
		return got
	}, func() { _, _ = r.ToolResult(t, "", errPanicked) })
	if !returned {
		got.err = context.Cause(ctx)
	}
	return r.ToolResult(t, got.text, got.err)
}

// BeforeTool admits a tool call: it checks the kill switch and the tool's
// count, repeats and fee. It returns the context for the call, with its
// deadline. Unless it returns an error, [Run.ToolResult] must follow. A
// [*Stop] with a ToolAnswer refuses the call but does not end the run.
func (r *Run) BeforeTool(ctx context.Context, call ToolCall) (context.Context, *ToolRun, error) {
	if r == nil {
		return ctx, nil, ErrNoRun
	}
	f := r.getHookFrame(ctx)
	t := &ToolRun{run: r, call: call, name: strings.ToLower(call.Name), start: r.getNow(), MaxChars: -1}
	t.limits, t.signature, t.ctx.frame = r.limits.mergeToolLimits(t.name), computeCallSignature(t.name, call.Arguments), f
	if limit := resolveLimit(t.limits.ResultChars, defaultResultChars); r.limits.enforced.hasRun && !call.Direct && limit != noLimit {
		t.MaxChars = int(limit)
	}
	if call.Continued {
		t.counted, t.limits.Cost = true, 0
	}
	if r.policy.hasObservers {
		ctx = r.emitEvent(ctx, f.keys, &Event{Kind: ToolStart, Tool: &t.call})
		t.span = ctx
	}
	r.tree.Lock()
	t.findOrAddTurnLocked()
	r.tree.Unlock()

	res, err := t.reserveCall(ctx)
	if err != nil {
		t.emitEnd("", 0, 0, err)
		return ctx, nil, err
	}
	if t.limits.Cost > 0 {
		r.chain.addToTotals(res, &spendGroup{keys: f.keys, isToolFee: true}, &Spend{Cost: t.limits.Cost}, false)
	}
	ctx, t.cancel = res.withDeadline(ctx, call.Name, true)
	t.ctx.Context, t.ctx.tool = ctx, t
	return &t.ctx, t, nil
}

// reserveCall counts the call and spends its fee.
func (t *ToolRun) reserveCall(ctx context.Context) (*reservation, error) {
	r := t.run
	b := r.getBuckets(t.ctx.keys)
	err := r.enterBuckets(ctx, b, false)
	if err != nil {
		return nil, err
	}
	r.tree.Lock()
	defer r.tree.Unlock()
	a := newAdmission(new(reservation), r, b, t.ctx.getCallInTree(r.tree).findReservationLocked(), t.limits.Timeout)
	defer a.leaveQueue()
	a.fee = int64(t.limits.Cost)
	stop, err := a.reserveLocked(ctx, func() *Stop { return t.countIfAllowedLocked(a.reservation) })
	if stop != nil {
		err = t.refuseCallLocked(stop)
	}
	if err != nil {
		t.setCountedLocked(t.call.Continued) // revert only what this attempt counted
		return nil, err
	}
	use := &t.turn.Tools[t.index]
	use.State, use.Result = ToolUnfinished, unfinishedResult
	if !t.call.Continued {
		for _, run := range r.chain {
			run.progress.report.ToolCalls++
		}
	}
	return a.reservation, nil
}

func (t *ToolRun) countIfAllowedLocked(res *reservation) *Stop {
	r := t.run
	if due := r.checkWrapUpDueLocked(false); due != nil {
		return due
	}
	if r.limits.hasShadowRun {
		if s := t.checkLimitsLocked(res, true); s != nil {
			r.progress.recordShadowStopLocked(s)
		}
	}
	if s := t.checkLimitsLocked(res, false); s != nil {
		return s
	}
	t.setCountedLocked(true)
	return nil
}

// refuseCallLocked stops the run, unless the refusal can be returned to the model as
// the tool's result.
func (t *ToolRun) refuseCallLocked(s *Stop) error {
	r := t.run
	if soft := t.limits.Soft && s.Name == t.call.Name && s.Reason.isRunLimit(); !soft {
		if s = r.stopRunLocked(s); !t.isWrapUpDueLocked() {
			return s
		}
	}
	s = new(*s)
	switch s.Reason {
	case ReasonRepeatedCall:
		s.ToolAnswer = "Not run: this call has been made before with the same arguments. Use its earlier result."
	case ReasonTimeout, ReasonWallTime:
		s.ToolAnswer = "No result: the tool ran out of time. Go on without it."
	default:
		s.ToolAnswer = "Not run: this tool has reached its limit. Go on without it."
	}
	t.turn.Tools[t.index].Result = s.ToolAnswer
	return s
}

// isWrapUpDueLocked reports whether the run's next model call is its wrap-up call.
func (t *ToolRun) isWrapUpDueLocked() bool {
	return t.run.progress.wrapUp.due != nil && t.run.status.getErrorLocked() == nil
}

// ToolResult closes a tool call and records progress. It returns the result for the
// model: truncated, with a note of how much was removed, and still valid JSON if it was.
// The error is a [*Stop] if the guard's deadline ended the call, otherwise err.
func (r *Run) ToolResult(t *ToolRun, result string, err error) (string, error) {
	texts, err := r.ToolResultParts(t, ToolOutput{Texts: []string{result}}, err)
	return texts[0], err
}

// ToolOutput is a tool result that has several parts, or was streamed.
type ToolOutput struct {
	// Texts are the text parts, which share one ResultChars limit.
	Texts []string
	// Media is the other parts, or nil. Polls compares its JSON encoding.
	Media any
	// DeliveredBytes is the length of the prefix of Texts[0] that has been streamed to
	// the caller. That prefix must not be the start of a JSON value, and must be
	// at least 32 bytes shorter than half of MaxChars.
	DeliveredBytes int
}

// ToolResultParts is [Run.ToolResult] for a [ToolOutput]. It returns a text for each of
// output.Texts, empty if the part is omitted. If a soft refusal replaces err, it returns
// only that refusal's text.
func (r *Run) ToolResultParts(t *ToolRun, output ToolOutput, err error) ([]string, error) {
	if t == nil {
		return output.Texts, err
	}
	r = t.run
	var resultDigest signature
	if t.limits.Polls && err == nil {
		resultDigest = computeResultSignature(output)
	}
	texts, truncatedChars := truncate.Parts(output.Texts, t.MaxChars, output.DeliveredBytes)
	shown := strings.Join(texts, "")
	kept, shadowTruncatedChars := shown, truncatedChars
	if r.limits.hasShadowRun && t.MaxChars < 0 && !t.call.Direct {
		kept, shadowTruncatedChars = truncate.Text(shown, int(min(resolveLimit(r.limits.getToolLimits(t.name).ResultChars, defaultResultChars), 1<<31-1)))
	}

	r.tree.Lock()
	if t.done {
		r.tree.Unlock()
		return texts, err
	}
	t.done = true
	use := &t.turn.Tools[t.index]
	var stop *Stop
	if err == nil {
		use.State, use.Result, use.Clipped = ToolDone, kept, shadowTruncatedChars
		t.recordSuccessLocked(resultDigest, truncatedChars, shadowTruncatedChars)
	} else if stop = t.recordFailureLocked(use, err); stop != nil {
		err = stop
	}
	r.tree.Unlock()

	t.emitEnd(shown, truncatedChars, t.limits.Cost, err)
	if t.cancel != nil {
		t.cancel()
	}
	if stop != nil && stop.ToolAnswer != "" {
		return []string{stop.ToolAnswer}, nil
	}
	return texts, err
}

func (t *ToolRun) recordSuccessLocked(resultDigest signature, truncatedChars, shadowTruncatedChars int) {
	for _, run := range t.run.chain {
		if truncatedChars > 0 {
			run.progress.report.Clipped++
		}
		if t.limits.Polls {
			run.usage.tools.recordPollResult(t.signature, resultDigest)
		}
	}
	if shadowTruncatedChars > truncatedChars {
		t.run.progress.recordFindingLocked(Finding{Action: "clip", Name: t.call.Name})
	}
}

// recordFailureLocked records a tool's error, and returns the stop that caused it, if
// any.
func (t *ToolRun) recordFailureLocked(use *ToolUse, err error) (stop *Stop) {
	s := getDeadlineStop(&t.ctx)
	if s == nil && errors.Is(err, ErrStopped) && t.isWrapUpDueLocked() {
		s = new(*t.run.progress.wrapUp.due)
	}
	if s != nil {
		errors.As(t.refuseCallLocked(s), &stop)
		return stop
	}
	if errors.As(t.run.status.getErrorLocked(), &stop) && (errors.Is(err, ErrStopped) || t.ctx.Err() != nil) {
		return stop
	}
	use.State = ToolFailed
	use.Result, _ = truncate.Text("The tool failed: "+err.Error(), cmp.Or(max(t.MaxChars, 0), defaultResultChars))
	return nil
}

// findOrAddTurnLocked finds the call in the run's progress, or adds it.
func (t *ToolRun) findOrAddTurnLocked() {
	const recent = 256 // turns; parallel branches interleave theirs
	progress := t.run.progress.turns
	for i := len(progress) - 1; i >= max(len(progress)-recent, 0); i-- {
		for j := range progress[i].Tools {
			use := &progress[i].Tools[j]
			byID := t.call.ID != "" && use.ID == t.call.ID && use.State != ToolDone
			if byID || t.call.ID == "" && use.Result == notRunResult && strings.EqualFold(use.Name, t.call.Name) {
				t.turn, t.index = progress[i].Turn, j
				return
			}
		}
	}
	if n := len(progress); n > 0 && len(progress[n-1].Tools) == 0 && !progress[n-1].Cut && progress[n-1].within == t.ctx.tool.getNameAtDepth(t.run.progress.depth) {
		t.turn = progress[n-1].Turn // the model asked for the tool in its text
	} else {
		t.turn = &Turn{}
		t.run.progress.recordTurnLocked(t.turn, t.ctx.tool)
	}
	t.turn.Tools = append(t.turn.Tools, ToolUse{ToolCall: t.call, State: ToolNotRun, Result: notRunResult})
}
