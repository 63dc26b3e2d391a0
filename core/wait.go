package core

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/hardcap-go/hardcap/internal/waitqueue"
)

// waitCondition is a temporary reason why a call cannot be admitted.
type waitCondition struct {
	queue waitqueue.Key
	delay time.Duration // until it ends, or 0 if unknown
	stop  *Stop         // returned if the wait times out
}

// waitState is an admission's position in a queue, and its waiting schedule.
type waitState struct {
	waitqueue.Waiter
	pollDelays    *backoff.ExponentialBackOff // nil before the first wait
	deadline      time.Duration               // on the tree's clock; noLimit for none
	isLastAttempt bool                        // the next attempt bypasses the queue and does not wait
}

const contentionDetail = "timed out waiting for calls in flight to release their holds"

// getWaitState returns a.wait, which it allocates on first use.
func (a *admission) getWaitState() *waitState {
	if a.wait == nil {
		a.wait = new(waitState)
	}
	return a.wait
}

func (a *admission) isLastAttempt() bool { return a.wait != nil && a.wait.isLastAttempt }

func (a *admission) leaveQueue() {
	if a.wait != nil {
		a.wait.Leave()
	}
}

// waitLocked queues the call, and sleeps until it should try again.
func (a *admission) waitLocked(ctx context.Context, condition *waitCondition) {
	w, tree := a.getWaitState(), a.run.tree
	if w.pollDelays == nil {
		w.pollDelays = &backoff.ExponentialBackOff{InitialInterval: time.Millisecond, Multiplier: 2, MaxInterval: 100 * time.Millisecond}
		w.deadline = a.getWaitDeadlineLocked(ctx)
	}
	queue := condition.queue
	if a.isNestedLocked() { // other waiters may be waiting for its enclosing call
		queue = waitqueue.Key{Scope: a.reservation}
	}
	w.Join(queue)
	timeout := time.Duration(noLimit)
	if w.deadline != noLimit {
		timeout = w.deadline - tree.getElapsed()
	}
	if w.isLastAttempt = condition.delay >= timeout; w.isLastAttempt {
		return
	}
	delay, pollDelay := timeout, w.pollDelays.NextBackOff()
	if isFirst := w.IsFirst(); isFirst && condition.delay > 0 {
		delay = min(condition.delay, time.Second) // a grant or a kill may come sooner
	} else if isFirst {
		delay = min(pollDelay, timeout) // other processes send no notification
	}
	a.run.status.sleepLocked(ctx, tree, delay, w.Signal())
	w.isLastAttempt = w.deadline <= tree.getElapsed()
}

// getWaitDeadlineLocked returns when a call stops waiting, so that it has time to
// finish: its timeout before its deadline, or else a quarter of the remaining time.
func (a *admission) getWaitDeadlineLocked(ctx context.Context) time.Duration {
	now, end := a.run.tree.getElapsed(), a.getEarliestDeadline(ctx)
	switch {
	case end == noLimit && a.isNestedLocked(): // two nested calls can each wait for the other's enclosing call
		return now + defaultWall
	case end == noLimit:
		return end
	case a.timeout != noLimit:
		return end - min(a.timeout, (end-now)/2)
	}
	return end - min((end-now)/4, 30*time.Second)
}

// isNestedLocked reports whether an enclosing call still has a hold.
func (a *admission) isNestedLocked() bool {
	return a.sumEnclosingLocked(a.run.chain[0]) != amounts{}
}

// findEarlierWaiterLocked returns a queue in which an earlier call waits for something
// that this call needs. Nested calls and last attempts bypass the queues.
func (a *admission) findEarlierWaiterLocked() (queue waitqueue.Key, found bool) {
	w := a.getWaitState()
	if w.isLastAttempt || a.isNestedLocked() {
		return queue, false
	}
	if key := a.run.tree.getQueueKey(); a.getRunAmounts() != (amounts{}) && w.IsBehind(key) {
		return key, true
	}
	for _, b := range a.buckets.stores {
		for i := range b.specs {
			spec := &b.specs[i]
			if hold, spend := a.getMeterAmounts(spec); hold+spend > 0 && !spec.isShadow && w.IsBehind(spec.getQueueKey()) {
				return spec.getQueueKey(), true
			}
		}
	}
	return queue, false
}
