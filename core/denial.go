package core

import (
	"errors"
	"fmt"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/waitqueue"
)

// denialKind classifies a store's refusal. A higher value takes precedence.
type denialKind uint8

const (
	contended     denialKind = iota + 1 // it fits once other calls have settled
	needsLowerCap                       // it fits with a smaller cap
	rateLimited                         // it fits later, and the budget has Wait
	exhausted                           // it does not fit
)

type denial struct {
	kind denialKind
	waitCondition
	available amounts // what remains in the budgets
	spec      *meterSpec
	meter     *store.Meter
}

// classifyDenialLocked interprets a hold that a store refused. Only settled spend
// lowers a cap or refuses a call.
func (a *admission) classifyDenialLocked(h *storeHold, isLastAttempt bool) denial {
	d := denial{available: unlimitedAmounts}
	var retry time.Duration // until the call fits every budget; noLimit for never
	for m, spec := range h.iterateMeters() {
		if m.Limit == store.NoLimit {
			continue
		}
		need, minNeed := m.Hold+m.Spend, min(a.minHold.getByUnit(spec.unit), m.Hold)+m.Spend
		enclosingHeld := a.sumEnclosingMeterLocked(spec.getQueueKey())
		remaining := spec.getGrantedLimit(&m.Level) - m.Level.Spent - enclosingHeld
		var kind denialKind
		var after time.Duration
		switch {
		case need+m.Level.Spent+m.Level.Held <= spec.getGrantedLimit(&m.Level):
			continue
		case need <= remaining:
			kind = contended
		case spec.budget.Wait && !isLastAttempt && getDelayUntilFit(m, need+enclosingHeld, h.Now) != noLimit:
			kind, after = rateLimited, getDelayUntilFit(m, need+enclosingHeld, h.Now)
		case minNeed <= remaining:
			kind = needsLowerCap
		default:
			kind, after = exhausted, getDelayUntilFit(m, minNeed+enclosingHeld, h.Now)
			if retry = max(retry, after); spec.budget.Wait && !isLastAttempt && after != noLimit {
				kind = rateLimited
			}
		}
		switch spec.unit {
		case UnitCost:
			d.available.cost = min(d.available.cost, remaining-m.Spend)
		case UnitTokens:
			d.available.tokens = min(d.available.tokens, remaining)
		}
		if kind > d.kind || kind == d.kind && after > d.delay {
			d.kind, d.delay, d.queue, d.spec, d.meter = kind, after, spec.getQueueKey(), spec, m
			d.stop = &Stop{
				Reason: ReasonBudget, Name: spec.budget.Name, Setting: fmt.Sprintf("Budgets[%q]", spec.budget.Name),
				Unit: spec.unit, Limit: spec.getGrantedLimit(&m.Level), Used: m.Level.Spent, Asked: minNeed,
			}
		}
	}
	switch {
	case d.kind == 0:
		d.kind, d.queue, d.stop = contended, waitqueue.Key{Scope: a.reservation}, newUnavailableStop(errInvalidStoreResponse)
	case d.kind == contended:
		d.stop.Detail, d.stop.RetryAfter = contentionDetail, time.Second
	case retry != noLimit:
		d.stop.RetryAfter = retry
	}
	return d
}

// getDelayUntilFit returns the time until need plus the meter's settled spend is within
// its limit, or noLimit.
func getDelayUntilFit(m *store.Meter, need, now int64) time.Duration {
	used := m.Level.Spent - m.Level.Extra
	for _, s := range m.Level.Slots {
		if used -= s.Spent - s.Extra; used+need <= m.Limit && s.Expires != store.Never {
			return time.Duration(s.Expires-now) * time.Microsecond
		}
	}
	return noLimit
}

// sumEnclosingMeterLocked returns what enclosing calls hold of the meter with this key.
func (res *reservation) sumEnclosingMeterLocked(key waitqueue.Key) (held int64) {
	for outer := res.enclosing; outer != nil; outer = outer.enclosing {
		if !outer.isActive {
			continue
		}
		for i := range outer.holds {
			for m, spec := range outer.holds[i].iterateMeters() {
				if spec.getQueueKey() == key {
					held += m.Hold
				}
			}
		}
	}
	return held
}

var errInvalidStoreResponse = errors.New("the store returned an invalid response")

func newUnavailableStop(err error) *Stop {
	return &Stop{Reason: ReasonStoreUnavailable, Cause: err, Setting: "Config.Store, StoreTimeout or FailOpen"}
}
