package core

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/hardcap-go/hardcap/internal/waitqueue"
)

// Retry repeats a model call that failed with status 408, 409, 429 or 5xx, unless the
// provider reported exhausted credit or quota. Every attempt is admitted and charged;
// together they count as one step.
type Retry struct {
	Retries int           // default 5
	Initial time.Duration // the first delay, before jitter; default 1 second
	Max     time.Duration // the maximum delay, unless Retry-After is longer; default 60 seconds
}

type retrier struct {
	count  int
	delays *backoff.ExponentialBackOff
}

// waitForRetry reports whether the failed call c should be retried and, if so, first
// sleeps for the backoff delay.
func (retries *retrier) waitForRetry(ctx context.Context, c *Call, failure callFailure, err error) bool {
	r, policy := c.run, c.run.policy.Retry
	// Only the outermost layer retries.
	if policy == nil || c.outer != nil && c.outer.run == r || errors.Is(err, ErrStopped) || ctx.Err() != nil ||
		int64(retries.count) >= resolveLimit(policy.Retries, 5) {
		return false
	}
	r.tree.Lock()
	deadline := r.getDeadlineLocked(r.progress.wrapUp.reserve.steps > 0).at
	r.tree.Unlock()
	if failure.permanent || failure.status < 500 && failure.status != http.StatusRequestTimeout && failure.status != http.StatusConflict && failure.status != http.StatusTooManyRequests {
		return false
	}
	if retries.delays == nil {
		retries.delays = backoff.NewExponentialBackOff()
		retries.delays.InitialInterval, retries.delays.MaxInterval = cmp.Or(policy.Initial, time.Second), cmp.Or(policy.Max, time.Minute)
		retries.delays.Multiplier, retries.delays.RandomizationFactor = 2, 0.25
	}
	wait := max(min(retries.delays.NextBackOff(), retries.delays.MaxInterval), failure.retryAfter)
	if end := min(deadline, r.tree.getContextDeadline(ctx)); end != noLimit && end-r.tree.getElapsed() <= wait {
		return false
	}
	r.tree.Lock()
	r.status.sleepLocked(ctx, r.tree, wait, waitqueue.NewSignal())
	r.tree.Unlock()
	retries.count++
	return true
}
