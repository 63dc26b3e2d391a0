package core

import (
	"cmp"
	"context"
	"time"
)

// A deferred call reserves nothing, because only a later layer can read its request: an
// inner transport, or code that calls [Call.Admit].

// startDeferred returns the context of a deferred call. Its timeout runs until an
// inner layer starts admission, which then applies its own.
func (c *Call) startDeferred(ctx context.Context) (context.Context, error) {
	r := c.run
	r.tree.Lock()
	defer r.tree.Unlock()
	if err := r.status.getErrorLocked(); err != nil {
		return ctx, err
	}
	c.markAdmittedLocked()
	ctx, c.abort = context.WithCancelCause(ctx)
	if timeout := time.Duration(resolveLimit(r.limits.enforced.timeout, noLimit)); timeout != noLimit {
		c.timer = time.AfterFunc(timeout, func() {
			c.abort(&limitDeadline{run: r, reason: ReasonTimeout, name: c.req.Model, limit: timeout, at: r.tree.getElapsed()})
		})
	}
	c.ctx.Context, c.ctx.call = ctx, c
	return &c.ctx, nil
}

// skipDeferredLocked marks the deferred calls that enclose c as delegated, and returns
// the nearest enclosing call that is not deferred.
func (c *Call) skipDeferredLocked() *Call {
	outer := c.outer
	for ; c.isInnerLayerOf(outer) && outer.req.Deferred; outer = outer.outer {
		if !outer.delegated {
			outer.delegated, c.retry = true, max(c.retry, outer.retry)
		}
		if outer.timer != nil {
			outer.timer.Stop()
		}
	}
	return outer
}

// getSender returns the unsettled admission from [Call.Admit], or else c.
func (c *Call) getSender() *Call {
	c.run.tree.Lock()
	defer c.run.tree.Unlock()
	if c.delegate != nil && !c.delegate.done {
		return c.delegate
	}
	return c
}

// isUndelegated reports whether c is deferred and no inner layer has seen its request.
func (c *Call) isUndelegated() bool {
	if !c.req.Deferred {
		return false
	}
	c.run.tree.Lock()
	defer c.run.tree.Unlock()
	return !c.delegated && !c.done
}

// getFixedRequest returns a copy of c's request for an inner layer that cannot change
// the cap.
func (c *Call) getFixedRequest() *Request {
	req := *c.req
	req.Layer, req.Deferred, req.WrapUp, req.route = true, false, 0, routeState{}
	req.MaxOutput, req.FixedCap = cmp.Or(c.MaxOutput, req.MaxOutput), true
	req.InputTokens = cmp.Or(c.input.tokens, req.InputTokens)
	return &req
}

// admitIfUndelegated handles a deferred call that succeeded without any admission: it
// is admitted late, or else charged as an overrun.
func (c *Call) admitIfUndelegated(resp *Response) {
	isLocal := c.req.Embedding && resp.Usage.Input == 0 // an embedder that is a cache, or computes in this process
	if resp.Err == nil && !resp.Unsent && !isLocal && c.isUndelegated() {
		req := c.getFixedRequest()
		if _, err := c.Admit(req); err != nil {
			c.run.Escaped(&c.ctx, req, *resp)
			resp.Err, resp.Usage = err, Usage{}
		}
	}
}
