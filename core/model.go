package core

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hardcap-go/hardcap/internal/async"
)

// Call is an admitted model call. The caller applies its fields to the request, and
// passes it to [Run.AfterModel].
type Call struct {
	// MaxOutput is the output cap to send. 0 means to leave the request unchanged.
	MaxOutput int
	// WrapUp, if set, makes this the run's wrap-up call.
	WrapUp *WrapUp
	// Route is the index of the model to call, for a request from [SelectRoute].
	Route int
	// Shadow is set if the request must not be changed.
	Shadow bool

	escaped      bool // it was sent although it was refused
	isRegistered bool // see registerCall; after admission, guarded by the tree's mutex

	// Guarded by the tree's mutex.
	delegated   bool // an inner layer has seen this deferred call's request
	passUsed    bool // [Run.Pass] has used its admission
	done        bool
	reservation *reservation // nil once settled, or claimed by an inner layer
	inner       *innerCalls
	delegate    *Call        // from Admit
	output      *outputMeter // nil before the first streamed chunk
	result      error

	estimate
	ctx    frameContext
	cancel context.CancelFunc
	abort  context.CancelCauseFunc // of a deferred call
	timer  *time.Timer             // the timeout of a deferred call
	watch  *requestWatch
	outer  *Call
	span   context.Context // from the start event; nil if another layer emits the end event

	ownReservation reservation // inline storage that saves an allocation
}

// Generate makes one model step of the run in ctx: it admits req, calls send,
// and settles. It calls send again for a retry, or for a wrap-up call. The
// deadline holds even if send ignores its context; send may then still be
// running when Generate returns, so it must pass results only by returning them.
//
// With an error, the value is that of the last send to return, if any.
func Generate[T any](ctx context.Context, req *Request, send func(context.Context, *Call) (T, Response)) (T, error) {
	type result struct {
		value T
		resp  Response
	}
	var value T
	r := RunFrom(ctx)
	retries := retrier{}
	for wrapUpTried := false; ; {
		callCtx, c, err := r.beforeModel(ctx, req, retries.count)
		if err == nil {
			if !c.req.Deferred { // its transport watches each request
				callCtx = c.Watch(callCtx)
			}
			got, returned := callWithDeadline(callCtx, c.req.Heeds, func() (got result) {
				got.value, got.resp = send(callCtx, c)
				return got
			}, func() { _ = r.AfterModel(c, Response{Err: errPanicked}) })
			if value = got.value; !returned {
				got.resp.Err = context.Cause(callCtx)
			}
			var out callOutcome
			if err = c.settleCall(&got.resp, &out); err == nil {
				return value, nil
			}
			if !got.resp.Delivered && retries.waitForRetry(ctx, c, out.failure, err) {
				continue
			}
		}
		if wrapUpTried || !errors.Is(err, ErrStopped) || !r.isWrapUpDue() || !r.canWrapUp(req, getFrame(ctx)) {
			return value, err
		}
		wrapUpTried, retries = true, retrier{}
	}
}

// gracePeriod lets a callee that honors its context return with its usage so far.
const gracePeriod = 25 * time.Millisecond

// callWithDeadline returns the result of fn, or false shortly after ctx ends. With
// honorsContext, it calls fn on the current goroutine. If fn panics, onPanic is called
// and the panic propagates.
func callWithDeadline[T any](ctx context.Context, honorsContext bool, fn func() T, onPanic func()) (value T, returned bool) {
	panicked := true
	defer func() {
		if panicked {
			onPanic()
		}
	}()
	if honorsContext {
		value, returned = fn(), true
	} else {
		value, returned = async.Run(ctx, gracePeriod, fn)
	}
	panicked = false
	return value, returned
}

// BeforeModel admits a model call: it bounds the input, picks the output cap
// and holds the worst case. It returns the context for the call, with its
// deadline. Unless it returns an error, [Run.AfterModel] must follow.
func (r *Run) BeforeModel(ctx context.Context, req *Request) (context.Context, *Call, error) {
	return r.beforeModel(ctx, req, 0)
}

func (r *Run) beforeModel(ctx context.Context, req *Request, retry int) (context.Context, *Call, error) {
	if r == nil {
		return ctx, nil, ErrNoRun
	}
	if err := req.validate(); err != nil {
		return ctx, nil, err
	}
	req = r.limits.prices.resolveRequest(req)
	f := r.getHookFrame(ctx)
	c := &Call{Shadow: !r.limits.enforced.hasRun}
	if outer := f.getCallInTree(r.tree); outer != nil {
		c.outer = outer.getSender()
	}
	c.run, c.req, c.retry, c.ctx.frame = r, req, retry, f
	c.start = r.tree.getElapsed()
	c.canWrapUp = r.policy.WrapUp && r.canWrapUp(req, f)
	if req.Deferred {
		ctx, err := c.startDeferred(ctx)
		if err != nil {
			return ctx, nil, err
		}
		return ctx, c, nil
	}
	var claimed *reservation
	if c.outer != nil {
		claimed = c.claimReservation()
	}
	if claimed == nil && r.policy.hasObservers {
		ctx = r.emitEvent(ctx, f.keys, c.newEvent(ModelStart))
		c.span = ctx
	}
	c.registerCall(ctx, false)
	if err := c.admitCall(ctx, claimed); err != nil {
		c.unregisterCall()
		c.recordRefusal(err)
		return ctx, nil, err
	}
	ctx, c.cancel = c.reservation.withDeadline(ctx, req.Model, false)
	c.ctx.Context, c.ctx.call = ctx, c
	return &c.ctx, c, nil
}

func (req *Request) validate() error {
	const maxTokens = 1 << 40
	if req == nil {
		return errors.New("hardcap: the request is nil")
	}
	// As an unsigned number, a negative count is above maxTokens.
	if n := max(uint64(req.InputTokens), uint64(req.MaxOutput), uint64(req.DefaultOutput), uint64(req.Thinking), uint64(req.ExtraInput), uint64(req.ExtraOutput)); n > maxTokens {
		return fmt.Errorf("hardcap: the request has a token count or cap of %d", int64(n))
	}
	if req.Choices < 0 || req.Choices > 4096 {
		return fmt.Errorf("hardcap: the request asks for %d choices", req.Choices)
	}
	return nil
}

// admitCall estimates the call and reserves for it, unless claimed, the reservation of an
// enclosing layer, already covers it.
func (c *Call) admitCall(ctx context.Context, claimed *reservation) (err error) {
	r := c.run
	if err = c.enterModelBuckets(ctx); err == nil {
		c.prepareEstimate()
	}
	if claimed != nil {
		if err == nil && c.reuseReservation(claimed) {
			return nil
		}
		claimed.cancelReservation(ctx) // hold nothing while requesting more
	}
	if err != nil {
		return err
	}

	r.tree.Lock()
	defer r.tree.Unlock()
	a := newAdmission(&c.ownReservation, r, c.buckets, c.outer.findReservationLocked(), r.limits.enforced.timeout)
	defer a.leaveQueue()
	a.isModelCall = true
	if !c.input.counted && (r.limits.hasShadowRun && c.shadowWouldCountLocked(a) || !c.Shadow && c.needsCountFirst()) {
		r.tree.runUnlocked(func() { c.countTokens(ctx, a.timeout) })
	}
	for {
		a.resize = c.getResizeOptions()
		stop, err := a.reserveLocked(ctx, func() *Stop { return c.sizeRequestLocked(a) })
		c.WrapUp = a.wrapUp
		switch {
		case stop != nil:
			if stop != r.progress.wrapUp.due {
				c.explainStop(stop)
			}
			return r.stopRunLocked(stop)
		case err == nil:
			c.reservation = a.reservation
			c.markAdmittedLocked()
			return nil
		case errors.Is(err, errResize):
			r.tree.runUnlocked(func() { err = c.resizeRequest(ctx, a) })
		}
		if err != nil {
			return err
		}
	}
}

// prepareEstimate computes the parts of the estimate that do not depend on what has been spent.
func (c *Call) prepareEstimate() {
	c.Route = c.req.route.index
	c.resolvePrices()
	c.boundInput()
	if c.outer != nil {
		c.inheritOuterEstimate()
	}
	c.boundCost()
}

// resizeRequest handles errResize: it adopts new buckets, counts tokens, or switches
// to the next cheaper model.
func (c *Call) resizeRequest(ctx context.Context, a *admission) error {
	if c.buckets == a.buckets && !c.input.counted {
		c.countTokens(ctx, a.timeout)
		return nil
	}
	if c.buckets == a.buckets {
		c.req, a.available = c.req.route.cheaper, unlimitedAmounts
	}
	err := c.enterModelBuckets(ctx)
	a.buckets = c.buckets
	c.prepareEstimate()
	return err
}

// findReservationLocked returns the reservation of c, which may be nil, or else that
// of the nearest enclosing call that has one.
func (c *Call) findReservationLocked() *reservation {
	for ; c != nil; c = c.outer {
		if c.reservation != nil {
			return c.reservation
		}
	}
	return nil
}

// markAdmittedLocked sets the cap of an admitted call, and counts it in its enclosing
// calls.
func (c *Call) markAdmittedLocked() {
	if !c.Shadow && !c.outputCap.isUnsent && !c.outputCap.isModelMax {
		c.MaxOutput = c.outputCap.limit
	}
	for outer := c.outer; outer != nil; outer = outer.outer {
		outer.getInnerCallsLocked().activeCount++
	}
}

// recordRefusal notes the model for the history, and passes err to the enclosing layers
// and to observers.
func (c *Call) recordRefusal(err error) {
	c.run.tree.Lock()
	for _, run := range c.run.chain {
		run.progress.refusedModel = c.req.Model
	}
	if c.outer != nil && c.req.Layer {
		for outer := c.outer; outer != nil && outer.run == c.run && outer.ctx.tool == c.ctx.tool; outer = outer.outer {
			outer.getInnerCallsLocked().refusal = err
		}
	}
	c.run.tree.Unlock()
	if c.span != nil {
		e := c.newEvent(ModelEnd)
		e.Err = err
		errors.As(err, &e.Stop)
		c.run.emitEvent(c.span, c.ctx.keys, e)
	}
}
