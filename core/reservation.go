package core

import (
	"context"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/waitqueue"
)

// reservation is the amounts that one call holds in a chain of runs and in their stores.
type reservation struct {
	run       *Run
	buckets   *bucketSet
	enclosing *reservation   // of the nearest enclosing model call, or nil
	timeout   time.Duration  // of the call, or noLimit
	deadline  *limitDeadline // the run's deadline for this call

	hold        amounts        // the worst case, held until the call settles
	serverTools map[string]int // held uses of server-side tools that have a limit
	capLowered  bool           // the output cap was lowered to fit
	isActive    bool           // admitted, and not yet released or transferred

	holds     []storeHold  // one for each store
	firstHold [1]storeHold // inline storage that saves most reservations an allocation
}

// getUnsettled returns the part of the hold that stays held after admission.
func (res *reservation) getUnsettled() amounts {
	return amounts{tokens: res.hold.tokens, cost: res.hold.cost}
}

// getRemainingLocked returns what remains of run's limits for this call, ignoring
// concurrent holds. The hold of an enclosing call cannot be waited for, so it counts as
// spent.
func (res *reservation) getRemainingLocked(run *Run, replacesReserve bool) amounts {
	used := run.usage.spent.add(run.progress.wrapUp.totalReserve).add(res.sumEnclosingLocked(run))
	if replacesReserve {
		used = used.sub(res.run.progress.wrapUp.reserve)
	}
	return run.limits.max.sub(used)
}

// sumEnclosingLocked returns what enclosing model calls hold in run.
func (res *reservation) sumEnclosingLocked(run *Run) (held amounts) {
	for outer := res.enclosing; outer != nil; outer = outer.enclosing {
		if outer.isActive && len(outer.run.chain) >= len(run.chain) {
			held = held.add(outer.getUnsettled())
		}
	}
	return held
}

// getMinRemainingLocked returns the minimum of getRemainingLocked over the chain of
// runs.
func (res *reservation) getMinRemainingLocked(replacesReserve, includeShadow bool) amounts {
	available := unlimitedAmounts
	for _, run := range res.run.chain {
		if includeShadow || !run.policy.Shadow {
			available = available.clampTo(res.getRemainingLocked(run, replacesReserve))
		}
	}
	return available
}

// checkRunLimitsLocked returns the stop for the first limit that need exceeds, or nil.
// With includeHeld, the holds of concurrent calls count as used.
func (res *reservation) checkRunLimitsLocked(need amounts, replacesReserve, includeShadow, includeHeld bool) *Stop {
	for _, limit := range [...]struct {
		unit    Unit
		setting string
	}{{UnitSteps, "Limits.Steps"}, {UnitTokens, "Limits.Tokens"}, {UnitCost, "Limits.Cost"}} {
		u := limit.unit
		for _, run := range res.run.chain {
			remaining := res.getRemainingLocked(run, replacesReserve)
			if includeHeld {
				remaining = remaining.sub(run.usage.held).add(res.sumEnclosingLocked(run))
			}
			if run.policy.Shadow && !includeShadow || need.getByUnit(u) <= max(remaining.getByUnit(u), 0) {
				continue
			}
			return &Stop{
				Reason: Reason(u), Unit: u, Limit: run.limits.max.getByUnit(u), Used: run.limits.max.getByUnit(u) - remaining.getByUnit(u), Asked: need.getByUnit(u),
				Default: u == UnitSteps && run.limits.Steps == 0 || u == UnitCost && run.limits.Cost == 0,
				Setting: limit.setting, owner: run,
			}
		}
	}
	return nil
}

// getLeaseMicros returns how long the stores keep the hold.
func (res *reservation) getLeaseMicros(ctx context.Context, now time.Duration) int64 {
	lease := res.timeout
	if end := res.getEarliestDeadline(ctx); end != noLimit {
		lease = min(lease, end-now)
	} else if lease == noLimit {
		lease = 15 * time.Minute // a longer call counts as spent until it settles
	}
	return max(lease.Microseconds(), 0) + res.run.policy.Grace.Microseconds()
}

// transferLocked moves the admission to a new reservation for an inner layer. Calls
// that res encloses no longer count it as enclosing, and can wait for it.
func (res *reservation) transferLocked() *reservation {
	moved := *res
	res.isActive = false
	return &moved
}

// releaseLocked releases a model call's amounts in its runs, and refunds its step if
// refundStep is set. settleHolds or cancelHolds must follow.
func (res *reservation) releaseLocked(refundStep bool) {
	usage := &res.run.usage
	res.isActive = false
	usage.releaseHeldLocked(res.getUnsettled(), res.serverTools)
	usage.addInFlightLocked(-1)
	if refundStep {
		usage.addSpentLocked(amounts{steps: -res.hold.steps})
	}
}

// settleHolds replaces the holds in the stores with used, which servedModel billed.
func (res *reservation) settleHolds(ctx context.Context, used amounts, servedModel string) {
	served := res.findServedBuckets(servedModel)
	getUsed := func(spec *meterSpec) int64 {
		if served != nil && !served.hasMeter(spec.key) {
			return 0
		}
		return used.getByUnit(spec.unit)
	}
	for i := range res.holds {
		h := &res.holds[i]
		settled := !h.failedOpen && h.Lease > 0
		if settled {
			for m, spec := range h.iterateMeters() {
				m.Used = min(getUsed(spec), store.MaxAmount)
			}
			if h.canDeferSettle() {
				h.deferSettle(ctx, res.run.tree)
			} else {
				h.settleHold(ctx)
			}
		}
		if !settled && used != (amounts{}) || res.hold.cost == 0 && used.cost > 0 {
			h.buckets.enqueueSpend(func(spec *meterSpec) int64 {
				if settled && res.hold.getByUnit(spec.unit) > 0 {
					return 0
				}
				return getUsed(spec)
			})
		}
	}
}

// cancelReservation reverts an admission whose request was never sent.
func (res *reservation) cancelReservation(ctx context.Context) {
	tree := res.run.tree
	tree.Lock()
	res.releaseLocked(true)
	tree.Unlock()
	res.cancelHolds(ctx)
	waitqueue.NotifyFirst(tree.getQueueKey())
}

// cancelHolds reverts the holds in the stores.
func (res *reservation) cancelHolds(ctx context.Context) {
	for i := range res.holds {
		if h := &res.holds[i]; !h.failedOpen && len(h.Meters) > 0 {
			h.Cancel = true
			h.settleHold(ctx)
		}
	}
}
