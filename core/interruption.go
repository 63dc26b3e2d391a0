package core

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/hardcap-go/hardcap/internal/provider"
)

// This file decides what a call is charged if it fails or is cancelled.

const (
	// gatewayFailureTime is the time after sending within which a 502, 504, 524 or
	// connection reset is a gateway's failure. After it the model may have finished.
	gatewayFailureTime = 2 * time.Second
	// inTransitTokens is the output that is generated while a disconnect reaches the provider.
	inTransitTokens = 16
	// settleCountTimeout bounds the time for which a counter delays a failed call.
	settleCountTimeout = 2 * time.Second
)

// callFailure is the information that decides whether a failed call is retried.
type callFailure struct {
	status     int
	retryAfter time.Duration
	permanent  bool
}

// classifyFailure derives resp.Status, resp.Unsent and the retry information from
// resp.Err.
func classifyFailure(resp *Response) callFailure {
	if resp.Err == nil {
		return callFailure{status: resp.Status, retryAfter: resp.RetryAfter}
	}
	f := provider.ClassifyError(resp.Err)
	if resp.Status == 0 {
		resp.Status = f.Status
	}
	resp.Unsent = resp.Unsent || f.Unsent && !resp.Started && !resp.Delivered
	return callFailure{resp.Status, max(resp.RetryAfter, f.RetryAfter), f.Permanent}
}

// isRejectedStatus reports whether a status means that the provider did no work. After
// a timeout or a bad gateway it may have done all of it.
func isRejectedStatus(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusBadGateway, http.StatusGatewayTimeout, 524:
		return false
	}
	return status >= 300
}

// findBilledRejection reports whether the provider bills the input of a request that it
// rejected. inputTokens is the count in the error, or 0.
func (c *Call) findBilledRejection(resp *Response) (inputTokens int, isBilled bool) {
	if resp.Err == nil || resp.Unsent || resp.Started || !isRejectedStatus(resp.Status) {
		return 0, false
	}
	return provider.FindBilledError(c.identifyServer(resp).provider, resp.Status, resp.Err)
}

// findWatch returns the watch of c, or of the call that admitted c, or nil.
func (c *Call) findWatch() *requestWatch {
	if c.watch == nil && c.outer != nil {
		return c.outer.watch
	}
	return c.watch
}

// getRequestState returns what the result of findWatch has traced.
func (c *Call) getRequestState() requestState {
	w := c.findWatch()
	if w == nil {
		return requestState{sentAt: c.getStartTime()}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.requestState
}

// markIfUnsent sets resp.Unsent if the request of a failed call never reached the model.
func (c *Call) markIfUnsent(resp *Response) {
	if resp.Unsent || resp.Started || resp.Delivered {
		return
	}
	state := c.getRequestState()
	isEarly := time.Since(state.sentAt) < gatewayFailureTime
	switch {
	case resp.Status == http.StatusRequestTimeout:
		_, isBilled := provider.FindBilledError(c.identifyServer(resp).provider, resp.Status, resp.Err)
		resp.Unsent = !isBilled
	case resp.Status != 0:
		resp.Unsent = isEarly && !isRejectedStatus(resp.Status) && resp.Status >= http.StatusInternalServerError
	case resp.Err == nil:
	case c.watch != nil && state.dialed && !state.connected:
		resp.Unsent = true
	case isEarly && provider.IsConnectionReset(resp.Err):
		resp.Unsent = state.awaitingResponse || provider.IsRoundTripError(resp.Err)
	}
}

// Abandon returns the error for a caller that no longer waits for c, as
// [Run.AfterModel] would for resp, but keeps the hold. The layer then reads the rest of
// the response and passes it to AfterModel, which only charges it; [Guard.Flush] waits
// for that. The context from [Call.Watch] ends with the hold's lease, or at once if
// the request is not yet sent.
//
// Abandon returns nil, and does nothing, if c has no hold that is worth reading on for.
func (c *Call) Abandon(resp Response) error {
	r := c.run
	r.tree.Lock()
	defer r.tree.Unlock()
	if c.reservation == nil || c.watch == nil || resp.Err == nil || c.isFree() {
		return nil
	}
	if c.result == nil {
		c.result = c.recordOutcomeLocked(&resp, new(charge), false, callFailure{}, new(callOutcome))
		lease := time.Duration(c.reservation.getLeaseMicros(&c.ctx, c.start)) * time.Microsecond
		c.timer = time.AfterFunc(lease-(r.tree.getElapsed()-c.start), func() { c.watch.abortRequest(context.DeadlineExceeded) })
		c.watch.refuseRequests()
		c.registerCall(&c.ctx, true)
	}
	return c.result
}

// interruption is what the charge of a failed call depends on, besides its response.
type interruption struct {
	failedAt time.Time
	input    inputBound // lowered by a counter, if the call is charged that bound
}

// newInterruption also sets resp.Unsent.
func (c *Call) newInterruption(resp *Response) *interruption {
	failedAt := time.Now() // counting can take seconds
	c.markIfUnsent(resp)
	c.run.tree.Lock()
	input, isHeld := c.input, c.reservation != nil
	c.run.tree.Unlock()
	reportedInput, isBilled := c.findBilledRejection(resp)
	if isHeld && !input.counted && resp.Usage.Input+reportedInput == 0 && !resp.Unsent && (isBilled || resp.Started || !isRejectedStatus(resp.Status)) {
		_ = input.applyCounters(context.WithoutCancel(&c.ctx), settleCountTimeout, c.req, c.run.policy.Counter, c.req.Counter) // on failure the bound stays
	}
	return &interruption{failedAt, input}
}

// computeFailureChargeLocked is computeCharge with the counted input and, for a
// cancelled stream, with the output so far in place of the cap.
func (c *Call) computeFailureChargeLocked(ch *charge, resp *Response, interrupted *interruption) {
	narrowed := *c
	narrowed.input = interrupted.input
	if output, ok := c.estimateCancelledOutputLocked(resp, interrupted.failedAt); ok {
		choiceCount := max(c.req.Choices, 1)
		narrowed.outputCap.limit = min(c.outputCap.limit, (output+choiceCount-1)/choiceCount)
	}
	narrowed.computeCharge(ch, resp)
}

// estimateCancelledOutputLocked returns the output tokens of a stream that the client
// ended. It returns false for any other call, and if the provider continues to bill.
func (c *Call) estimateCancelledOutputLocked(resp *Response, failedAt time.Time) (tokens int, ok bool) {
	state := c.getRequestState()
	meter, req := *cmp.Or(c.output, new(outputMeter)), c.req
	isStream := meter.chunks > 0 || req.Stream && (resp.Started || state.connected)
	isCancelled := c.ctx.Err() != nil || errors.Is(resp.Err, context.Canceled) || errors.Is(resp.Err, context.DeadlineExceeded)
	if !isStream || !isCancelled || c.result != nil || req.MediaOutput || provider.BillsCancelledStream(req.Provider, req.Model) {
		return 0, false
	}
	if meter.chunks == 0 && resp.Text != "" {
		meter.addChunk(resp.Text)
	}
	tokens = meter.getHighEstimate() + inTransitTokens
	info := c.priceSet.info
	mayReason := info.reasons || info.table == nil || req.Reasons || req.Thinking > 0 || len(req.Fallbacks) > 0
	if isUncounted := meter.chunks == 0 && resp.Delivered; mayReason || isUncounted {
		rate := provider.GetMaxOutputRate(req.Provider, req.Model) * max(req.Choices, 1)
		tokens += int(failedAt.Sub(state.sentAt).Seconds() * float64(rate))
	}
	return tokens, true
}
