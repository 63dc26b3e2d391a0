package core

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/waitqueue"
)

// admission is the state of an attempt to make a reservation. It persists across errResize.
// Its owner must call leaveQueue.
type admission struct {
	*reservation
	minHold amounts // the smallest hold with which the call can be sent

	// These are spent at admission.
	fee         int64
	isModelCall bool
	chargesRun  bool

	replacesReserve bool        // wrapUpReserve replaces the run's current reserve
	wrapUpReserve   amounts     // reserved for a wrap-up call after this one
	wrapUpCause     *Stop       // if set, this is the wrap-up call
	wrapUp          *WrapUp     // set if the call became the wrap-up call
	originalInput   *inputBound // the input before it did

	resize    resizeOptions
	available amounts    // in the budgets, according to the stores' denials
	wait      *waitState // nil until the call meets a queue or waits
}

// newAdmission returns an admission that fills res, which must be zero. timeout is a
// field of Limits or ToolLimits.
func newAdmission(res *reservation, r *Run, b *bucketSet, enclosing *reservation, timeout time.Duration) *admission {
	res.run, res.buckets, res.enclosing, res.timeout = r, b, enclosing, time.Duration(resolveLimit(timeout, noLimit))
	return &admission{reservation: res, available: unlimitedAmounts}
}

// getRunAmounts returns what the call requests from a run's limits.
func (a *admission) getRunAmounts() amounts { return a.hold.add(amounts{cost: a.fee}) }

// sizeFunc sets the amounts that an admission requests, within its available amounts if
// possible, or returns the stop for a run limit that the call cannot meet. It runs with
// the tree's mutex held.
type sizeFunc func() *Stop

// resizeOptions lists the ways in which a caller can lower its request.
type resizeOptions struct{ canCountTokens, canChangeRoute bool }

// canAvoid reports whether resizing could avoid stop or, if stop is nil, a lower cap.
func (o resizeOptions) canAvoid(stop *Stop) bool {
	if stop != nil && stop.Unit != UnitCost && stop.Unit != UnitTokens {
		return false
	}
	return o.canCountTokens || stop != nil && stop.Unit == UnitCost && o.canChangeRoute
}

// errResize tells the caller of a model call's reserveLocked to apply one of its
// resizeOptions, or to adopt the reservation's new buckets, and to call it again.
var errResize = errors.New("hardcap: the request must be sized again")

// reserveLocked is the only admission loop, for model calls, tool calls and run starts.
// It waits while the call is blocked only by other calls' holds or by a budget with
// Wait. Like sync.Cond.Wait, it releases the mutex while it waits or calls a store.
//
// It returns a stop for the caller to apply to the run, or an error to pass on as it is.
func (a *admission) reserveLocked(ctx context.Context, size sizeFunc) (*Stop, error) {
	for {
		condition, stop, err := a.tryReserveLocked(ctx, size)
		if condition == nil {
			return stop, err
		}
		if a.isLastAttempt() {
			return condition.stop, nil
		}
		a.waitLocked(ctx, condition)
		a.available = unlimitedAmounts
		if !a.buckets.isCurrent(a.run) {
			if a.buckets = a.run.buildBuckets(a.buckets.keys, a.buckets.models); a.buckets.err != nil {
				return nil, a.buckets.err
			}
			if a.isModelCall {
				return nil, errResize
			}
		}
	}
}

// tryReserveLocked admits or refuses the call, or returns the condition to wait for.
func (a *admission) tryReserveLocked(ctx context.Context, size sizeFunc) (*waitCondition, *Stop, error) {
	r := a.run
	for {
		if err := r.status.getErrorLocked(); err != nil {
			return nil, nil, err
		}
		if ctx.Err() != nil {
			if stop := getDeadlineStop(ctx); stop != nil {
				return nil, stop, nil
			}
			return nil, nil, context.Cause(ctx)
		}
		now := r.tree.getElapsed()
		stop := a.applySizeLocked(size, now)
		if (stop != nil || a.capLowered) && a.resize.canAvoid(stop) {
			return nil, nil, errResize
		}
		if stop != nil {
			return nil, stop, nil
		}
		if stop = a.checkContentionLocked(); stop != nil {
			stop.Detail = contentionDetail
			return &waitCondition{queue: r.tree.getQueueKey(), stop: stop}, nil, nil //nolint:nilerr // stop applies only if the wait times out
		}

		// A call that is behind others in a queue only checks whether it would be refused.
		var queue waitqueue.Key
		dryRun := false
		if waitqueue.HasWaiters() {
			queue, dryRun = a.findEarlierWaiterLocked()
		}
		denied, err := a.holdLocked(ctx, now, dryRun)
		switch {
		case denied == nil && dryRun:
			return &waitCondition{queue: queue}, nil, nil
		case denied == nil:
			a.commitLocked(ctx)
			return nil, nil, nil
		case err != nil && ctx.Err() != nil:
			continue // the next iteration returns the cause
		case err == nil && denied.Outcome == store.Blocked:
			r.tree.runUnlocked(func() { stop = newKillStop(r.chain, denied.Blocker) })
			return nil, stop, nil
		case err != nil || denied.Outcome != store.Refused:
			return nil, newUnavailableStop(cmp.Or(err, errInvalidStoreResponse)), nil
		}

		switch d := a.classifyDenialLocked(denied, a.isLastAttempt()); {
		case d.kind != contended && a.resize.canAvoid(nil):
			return nil, nil, errResize
		case d.kind == exhausted && (a.resize.canAvoid(d.stop) || a.resize.canChangeRoute && d.spec.budget.isModelScoped()):
			a.available = unlimitedAmounts
			return nil, nil, errResize
		case d.kind == exhausted:
			r.tree.runUnlocked(func() { d.spec.alertExhausted(d.meter, denied.Now, d.stop.Asked) })
			return nil, d.stop, nil
		case d.kind == needsLowerCap:
			a.available = a.available.clampTo(d.available)
		default:
			return &d.waitCondition, nil, nil
		}
	}
}

// applySizeLocked checks the wall time, and sets the requested amounts and the deadline.
func (a *admission) applySizeLocked(size sizeFunc, now time.Duration) (stop *Stop) {
	r := a.run
	if a.deadline = r.getDeadlineLocked(false); a.deadline.at <= now {
		return a.deadline.newStop()
	}
	stop = size()
	if stop == nil && a.wrapUpCause == nil && (a.replacesReserve || r.progress.wrapUp.reserve.steps > 0) {
		if a.deadline = r.getDeadlineLocked(true); a.deadline.at <= now && !a.replacesReserve {
			return a.deadline.newStop()
		}
	}
	return stop
}

// checkContentionLocked returns a stop if the call fits its runs only once others have settled.
func (a *admission) checkContentionLocked() *Stop {
	if a.run.chain[0].usage.held == (amounts{}) {
		return nil
	}
	for name, n := range a.serverTools {
		if s := a.run.chain.checkToolCallsLocked(name, n, true); s != nil {
			return s
		}
	}
	return a.checkRunLimitsLocked(a.getRunAmounts().add(a.wrapUpReserve), a.replacesReserve, false, true)
}

// holdLocked holds the requested amounts in the runs and in every store, or in none.
// It returns the store hold that was not granted.
func (a *admission) holdLocked(ctx context.Context, now time.Duration, dryRun bool) (denied *storeHold, err error) {
	r := a.run
	if !dryRun {
		r.usage.addHeldLocked(a.getRunAmounts(), a.serverTools)
		if a.replacesReserve && a.wrapUpCause == nil {
			r.progress.setWrapUpReserveLocked(a.wrapUpReserve)
		}
	}
	denied, err = a.placeHoldsLocked(ctx, now, dryRun)
	if denied != nil && !dryRun {
		r.usage.releaseHeldLocked(a.getRunAmounts(), a.serverTools)
		waitqueue.NotifyFirst(r.tree.getQueueKey())
	}
	return denied, err
}

// placeHoldsLocked releases the mutex while it calls the stores.
func (a *admission) placeHoldsLocked(ctx context.Context, now time.Duration, dryRun bool) (denied *storeHold, err error) {
	a.run.tree.Unlock()
	defer a.run.tree.Lock()
	a.firstHold[0], a.holds = storeHold{}, a.firstHold[:]
	if storeCount := len(a.buckets.stores); storeCount != 1 {
		a.holds = make([]storeHold, storeCount)
	}
	for i := range a.holds {
		h := &a.holds[i]
		h.buckets = &a.buckets.stores[i]
		h.Unless, h.Peek = h.buckets.killKeys, dryRun
		if h.addMeters(a.getMeterAmounts) {
			h.Lease = a.getLeaseMicros(ctx, now)
		}
		if admitted, err := h.placeOrFailOpen(ctx); !admitted {
			if a.holds = a.holds[:i]; !dryRun {
				a.cancelHolds(ctx)
			}
			return h, err
		}
	}
	return nil, nil
}

// getMeterAmounts returns what the call holds and spends on one meter.
func (a *admission) getMeterAmounts(spec *meterSpec) (hold, spend int64) {
	switch spec.unit {
	case UnitCost:
		spend = a.fee
	case UnitCalls:
		if a.isModelCall {
			spend = 1
		}
	case UnitRuns:
		if a.chargesRun && !a.run.tree.chargedBuckets[spec.getQueueKey()] {
			spend = 1
		}
	}
	return a.hold.getByUnit(spec.unit), spend
}

// commitLocked completes an admission that the stores have granted: it spends the
// step and the fee, and reports the new budget levels.
func (a *admission) commitLocked(ctx context.Context) {
	r, known := a.run, amounts{steps: a.hold.steps, cost: a.fee}
	r.usage.releaseHeldLocked(known, nil)
	r.usage.addSpentLocked(known)
	if known.steps > 0 {
		waitqueue.NotifyFirst(r.tree.getQueueKey())
	}
	if a.isActive = a.isModelCall; a.isActive {
		r.usage.addInFlightLocked(1)
	}
	if a.wrapUpCause != nil {
		r.progress.markWrappedUpLocked(a.wrapUpCause)
	}
	for i := range a.holds {
		switch h := &a.holds[i]; {
		case h.failedOpen:
			r.tree.runUnlocked(h.enqueueMissedSpend)
		case h.buckets.needsLevelCheck:
			r.tree.runUnlocked(func() {
				a.recordShadowDenials(h)
				h.checkLevels(ctx)
			})
		}
	}
}
