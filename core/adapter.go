package core

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
)

// This file holds the methods that only adapters call.

// Parent returns the run inside which r was started, or nil.
func (r *Run) Parent() *Run { return r.parent }

// ChildStop returns the latest stop that ended a run inside this one, or nil.
func (r *Run) ChildStop() *Stop {
	r.tree.Lock()
	defer r.tree.Unlock()
	return r.status.childStop
}

// LoadOrStoreValue returns an adapter's own value under key. If there is none, it stores
// value first, unless that is nil.
func (r *Run) LoadOrStoreValue(key, value any) any {
	r.tree.Lock()
	defer r.tree.Unlock()
	if r.status.values[key] == nil && value != nil {
		if r.status.values == nil {
			r.status.values = map[any]any{}
		}
		r.status.values[key] = value
	}
	return r.status.values[key]
}

// BeforeEnd registers fn for End to call once, before it builds the report. fn may
// settle calls and call [Run.RegisterSaveFunc].
func (r *Run) BeforeEnd(fn func()) {
	r.tree.Lock()
	defer r.tree.Unlock()
	r.status.endHooks = append(r.status.endHooks, fn)
}

// Wraps reports whether a wrap-up call may replace this call.
func (c *Call) Wraps() bool { return c.canWrapUp }

// CanWrapUp reports whether a call of req in ctx could become the run's wrap-up call.
// Such a call cannot be deferred.
func (r *Run) CanWrapUp(ctx context.Context, req *Request) bool {
	return r.policy.WrapUp && r.canWrapUp(req, r.getHookFrame(ctx))
}

// GuardValues returns a map in which adapters store values for the lifetime of the
// run's guard.
func (r *Run) GuardValues() *sync.Map { return &r.guard.values }

// Transfer returns a context in which the next inner layer takes over c's admission and
// returns its result. c then needs no [Run.AfterModel].
func (c *Call) Transfer(ctx context.Context) context.Context {
	c.run.tree.Lock()
	c.done = true
	c.run.tree.Unlock()
	c.unregisterCall()
	c.releaseContext()
	return &frameContext{ctx, c.ctx.frame}
}

// Halt stops the run for a limit that the guard does not enforce, such as a framework's
// iteration limit, and returns the error to propagate. If the run has a wrap-up
// reserve, [Run.Err] stays nil and the next model call is the wrap-up call.
func (r *Run) Halt(s Stop) error {
	r.tree.Lock()
	defer r.tree.Unlock()
	if !r.limits.enforced.hasRun {
		r.progress.recordShadowStopLocked(&s)
		return s.Cause
	}
	return r.stopRunLocked(&s)
}

// Pass lets a transport send a request that it cannot parse, if the enclosing call's
// admission is unused. That call settles it. done takes the HTTP status, or 0; the
// admission can be used again only if the provider rejected the request.
func (r *Run) Pass(ctx context.Context) (done func(status int), ok bool) {
	f := getFrame(ctx)
	outer := f.call
	if outer == nil || outer.run != r || outer.ctx.tool != f.tool {
		return nil, false
	}
	r.tree.Lock()
	defer r.tree.Unlock()
	if outer.reservation == nil || outer.passUsed || r.status.getErrorLocked() != nil {
		return nil, false
	}
	outer.passUsed = true
	return func(status int) {
		r.tree.Lock()
		defer r.tree.Unlock()
		outer.passUsed = !isRejectedStatus(status)
	}, true
}

// Escaped charges a call that [Run.BeforeModel] refused and that was sent anyway,
// because its client ignored the context. It counts as an overrun.
func (r *Run) Escaped(ctx context.Context, req *Request, resp Response) {
	req = r.limits.prices.resolveRequest(req)
	c := &Call{estimate: estimate{run: r, req: req, start: r.tree.getElapsed()}, escaped: true}
	c.ctx.Context, c.ctx.frame, c.outputCap.limit = context.WithoutCancel(ctx), r.getHookFrame(ctx), req.MaxOutput
	if c.buckets = r.getModelBuckets(c.ctx.keys, req); c.buckets.err != nil {
		c.buckets = new(bucketSet) // without its keys it has no budgets
	}
	c.prepareEstimate()
	_ = c.settleCall(&resp, new(callOutcome))
}

// ToolCallsLeft returns how many more calls of a tool the run allows, or -1 if there is
// no limit. For a server-side tool, read it again after admission, and request no more
// uses than that.
func (r *Run) ToolCallsLeft(name string) int {
	r.tree.Lock()
	defer r.tree.Unlock()
	return r.chain.getRemainingCallsLocked(strings.ToLower(name))
}

// RegisterSaveFunc adds an adapter's JSON state to the stop with which the run may end.
// [Run.Resumed] returns it. state is called only if the run is stopped, and must not
// use the run.
func (r *Run) RegisterSaveFunc(key string, state func() json.RawMessage) {
	r.tree.Lock()
	defer r.tree.Unlock()
	for run := r; run != nil; run = run.parent {
		if run.progress.saved.saveFuncs == nil {
			run.progress.saved.saveFuncs = map[string]func() json.RawMessage{}
		}
		if run.progress.saved.saveFuncs[key] = state; run.progress.inTool {
			break
		}
	}
}

// Resumed returns what was saved with the stop that the run or an enclosing run
// resumes. It returns progress only to the first caller, and the state of each key only
// once.
func (r *Run) Resumed(key string) (progress []Turn, state json.RawMessage, ok bool) {
	r.tree.Lock()
	defer r.tree.Unlock()
	for run := r; run != nil; run = run.parent {
		s := &run.progress.saved
		state = s.restored[key]
		if delete(s.restored, key); s.turnsTaken && state != nil {
			return nil, state, true
		}
		if s.resumed && !s.turnsTaken {
			s.turnsTaken = true
			if run != r {
				r.progress.turns = append(slices.Clone(run.progress.turns), r.progress.turns...)
			}
			return s.turns, state, true
		}
		if run.progress.inTool {
			break
		}
	}
	return nil, nil, false
}

// Admit admits the request that c is about to send, as an inner layer would, and
// returns that admission. [Run.AfterModel] on c settles it. If it is refused or
// times out, the context from [Call.Watch] ends.
func (c *Call) Admit(req *Request) (*Call, error) {
	r := c.run
	ctx, inner, err := r.BeforeModel(&c.ctx, req)
	if err != nil {
		c.watch.abortRequest(err)
		return nil, err
	}
	r.tree.Lock()
	done := c.done
	if !done {
		c.delegate = inner
	}
	r.tree.Unlock()
	if done {
		return nil, r.AfterModel(inner, Response{Err: context.Canceled, Unsent: true})
	}
	if inner.cancel != nil {
		context.AfterFunc(ctx, func() {
			if getDeadlineStop(ctx) != nil {
				c.watch.abortRequest(context.Cause(ctx))
			}
		})
	}
	return inner, nil
}

// CountOutput counts one streamed chunk of text, reasoning or tool arguments. It
// returns an error once the stream has clearly exceeded the output cap: cancel the
// stream and pass that error to [Run.AfterModel], which charges what arrived.
func (c *Call) CountOutput(text string) error {
	c.run.tree.Lock()
	defer c.run.tree.Unlock()
	if c.delegate != nil {
		c = c.delegate
	}
	if c.reservation == nil || text == "" {
		return nil
	}
	if c.output == nil {
		c.output = &outputMeter{limit: c.getStreamLimit()}
	}
	m := c.output
	m.addChunk(text)
	if tokens := m.getLowEstimate(); m.overflow == nil && m.limit > 0 && tokens > m.limit+m.limit/10+16 {
		m.overflow = &Stop{Reason: ReasonOutputTokens, Name: c.req.Model, Unit: UnitTokens, Limit: int64(m.limit), Used: int64(tokens),
			Setting: "Limits.OutputTokens", Detail: "the stream passed its output cap and was cancelled"}
	}
	if m.overflow == nil {
		return nil
	}
	return m.overflow
}
