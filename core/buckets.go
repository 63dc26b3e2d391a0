package core

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/memstore"
	"github.com/hardcap-go/hardcap/internal/storekey"
	"github.com/hardcap-go/hardcap/internal/waitqueue"
)

// The layout of keys in a store. It is stored data: a change
// needs a migration.
//
//	b|guard|budget|window|unit|key=value|...   a bucket (guard is * when shared)
//	m|guard|what|...                           a dedup key
//	h|guard|...  k|...                         totals; see totals.go
//	kill|guard  policy|guard                   notes
//	budget|guard|budget                        a note: a definition (also with guard * when shared)
//	checkpoint|guard|id                        a note: expiry|counts
//	runs|guard  switch|guard                   logs

// buildKey returns the key of one of the guard's notes or logs, or the prefix of its
// dedup keys.
func (g *Guard) buildKey(kind string) string { return kind + "|" + storekey.Encode(g.name) }

func buildMeterPrefix(guard string, b *Budget) string {
	owner := storekey.Encode(guard)
	if b.Shared {
		owner = "*"
	}
	return "b|" + owner + "|" + storekey.Encode(b.Name) + "|" + b.Window.kind + "|"
}

// findMissingKey returns the first Per key that has no value, or "".
func (b *budgetState) findMissingKey(keys map[string]string) string {
	for _, name := range b.Per {
		if keys[name] == "" {
			return name
		}
	}
	return ""
}

// bucketSet lists the buckets that a run's calls count against, for one set of keys. It
// is cached until the keys or a policy change.
type bucketSet struct {
	keys     *keySet
	models   []candidateModel // that may serve the call; nil if no budget depends on them, or outside a model call
	policies []*policy        // one for each run of the chain
	stores   []storeBuckets
	err      error // a key is missing, or a budget has a conflict

	limitsCost, limitsTokens bool // an enforced budget counts these
	countsRuns               bool // a budget counts runs
	countsModelRuns          bool // a budget counts the runs that call a model
	usesModel                bool // a budget depends on a call's model
	runsCharged              atomic.Bool
}

// storeBuckets is the part of a bucketSet that is in one store.
type storeBuckets struct {
	client          *storeClient
	killKeys        []string
	specs           []meterSpec
	failOpen        bool
	needsLevelCheck bool // some meter has an alert, KillAt, an observer or shadow mode
}

// meterSpec describes the store meter for one unit of one bucket.
type meterSpec struct {
	guard    *Guard
	client   *storeClient // that holds the meter: an enclosing guard's, if it has the same database
	budget   *budgetState
	unit     Unit
	key      string
	ref      any   // for store.Meter.Ref, if the store is in memory
	limit    int64 // noLimit if it only counts
	isShadow bool
	// Fractions of the limit, or 0.
	killAt, alertAt float64
	emitsLevel      bool // its level is emitted as a BudgetUse event
}

// isCurrent reports whether no policy of r's chain has changed since b was made.
func (b *bucketSet) isCurrent(r *Run) bool {
	for i, run := range r.chain {
		if b.policies[i] != run.guard.policy.Load() {
			return false
		}
	}
	return true
}

func (r *Run) getBuckets(keys *keySet) *bucketSet {
	b := r.cachedBuckets.Load()
	if b != nil && b.keys == keys && b.isCurrent(r) {
		return b
	}
	b = r.buildBuckets(keys, nil)
	r.cachedBuckets.Store(b)
	return b
}

func (r *Run) buildBuckets(keys *keySet, models []candidateModel) *bucketSet {
	b := &bucketSet{keys: keys, models: models, policies: make([]*policy, len(r.chain))}
	for i, run := range r.chain {
		p := run.guard.policy.Load()
		b.policies[i] = p
		if !slices.ContainsFunc(r.chain[:i], func(o *Run) bool { return o.guard == run.guard }) {
			b.addGuard(run.guard, p)
		}
	}
	return b
}

func (b *bucketSet) addGuard(g *Guard, p *policy) {
	i := slices.IndexFunc(b.stores, func(s storeBuckets) bool { return g.client.hasSameDatabase(s.client) })
	if i < 0 {
		i, b.stores = len(b.stores), append(b.stores, storeBuckets{client: g.client, failOpen: true})
	}
	s := &b.stores[i]
	s.killKeys, s.specs = append(s.killKeys, g.killKey), slices.Grow(s.specs, len(p.budgets))
	s.failOpen = s.failOpen && (p.FailOpen || p.Shadow)
	if b.usesModel = b.usesModel || p.usesModel; b.models == nil {
		b.addBudgets(s, g, p, p.newScope(b.keys.getValues(), nil))
	}
	for i := range b.models {
		b.addBudgets(s, g, p, p.newScope(b.keys.getValues(), &b.models[i]))
	}
}

func (b *bucketSet) addBudgets(s *storeBuckets, g *Guard, p *policy, scope budgetScope) {
	var buffer [len(budgetUnits)]meterSpec
	for _, budget := range p.budgets {
		if p.usesModel && !scope.includesBudget(&budget.Budget) {
			continue
		}
		specs, err := g.appendMeterSpecs(buffer[:0], p, budget, scope.keys)
		if conflict := budget.conflict.Load(); conflict != nil && len(specs) > 0 {
			specs, err = nil, *conflict
		}
		if b.err == nil && !p.Shadow && !budget.Shadow {
			b.err = err
		}
		for i := range specs {
			spec := &specs[i]
			s.addSpec(spec)
			s.needsLevelCheck = s.needsLevelCheck || spec.isShadow || spec.emitsLevel || spec.killAt > 0 || spec.alertAt > 0
			enforced := !spec.isShadow && spec.limit != noLimit
			b.limitsCost = b.limitsCost || enforced && spec.unit == UnitCost
			b.limitsTokens = b.limitsTokens || enforced && spec.unit == UnitTokens
			b.countsRuns = b.countsRuns || spec.unit == UnitRuns
			b.countsModelRuns = b.countsModelRuns || spec.unit == UnitRuns && budget.isModelScoped()
		}
	}
}

// addSpec adds a meter once, with the strictest limit of the guards that declare it.
func (b *storeBuckets) addSpec(spec *meterSpec) {
	spec.client = b.client
	if memory, ok := b.client.Store.(*memstore.Store); ok {
		spec.ref = memory.FindRef(spec.key)
	}
	i := slices.IndexFunc(b.specs, func(o meterSpec) bool { return o.key == spec.key })
	if i < 0 {
		b.specs = append(b.specs, *spec)
	} else if o := &b.specs[i]; !spec.isShadow && (o.isShadow || spec.limit < o.limit) {
		*o = *spec
	}
}

// appendMeterSpecs appends the meters of one budget for calls with these keys.
func (g *Guard) appendMeterSpecs(specs []meterSpec, p *policy, b *budgetState, keys map[string]string) ([]meterSpec, error) {
	missing := b.findMissingKey(keys)
	if missing != "" && b.Missing == Exempt {
		return specs, nil
	}
	if missing != "" && b.Missing != Pooled {
		return specs, fmt.Errorf("%w %q, which budget %q needs: set it with core.WithKey, or set the budget's Missing", ErrNoKey, missing, b.Name)
	}
	pairs := storekey.AppendPairs(make([]byte, 0, storekey.MaxSegment), b.Per, keys)
	for _, u := range b.units {
		spec := meterSpec{guard: g, client: g.client, budget: b, unit: u, key: b.prefix + string(u) + string(pairs), limit: b.getLimit(u, keys), isShadow: p.Shadow || b.Shadow}
		if !spec.isShadow {
			spec.killAt = b.KillAt
		}
		if p.hasObservers {
			spec.alertAt, spec.emitsLevel = b.getAlertThreshold(u), len(b.Per) == 0
		}
		specs = append(specs, spec)
	}
	return specs, nil
}

// getGrantedLimit returns the meter's limit plus any grants.
func (spec *meterSpec) getGrantedLimit(level *store.Level) int64 {
	return min(spec.limit, maxAmount) + level.Extra
}

func (spec *meterSpec) getQueueKey() waitqueue.Key {
	return waitqueue.Key{Scope: spec.client.id, Name: spec.key}
}

// budgetState is a validated Budget with its current period.
type budgetState struct {
	Budget
	prefix string // of its meters' keys
	units  []Unit // that have an amount
	period atomic.Pointer[period]

	conflict atomic.Pointer[error] // set while the store has a definition that this one cannot continue
}

func newBudget(guard string, b Budget) *budgetState {
	b.Per, b.Models, b.Amounts = slices.Sorted(slices.Values(b.Per)), slices.Clone(b.Models), maps.Clone(b.Amounts)
	out := &budgetState{Budget: b, prefix: buildMeterPrefix(guard, &b)}
	for _, u := range budgetUnits {
		if b.getAmount().getByUnit(u) != 0 {
			out.units = append(out.units, u)
		}
	}
	out.advancePeriod(time.Now().UnixMicro())
	return out
}

// advancePeriod moves the budget to the period that contains now. The period is cached
// until the store, whose clock is authoritative, reports it as stale.
func (b *budgetState) advancePeriod(now int64) {
	p := b.Window.getPeriodAt(now)
	b.period.Store(&p)
}

// getLimit returns the budget's amount of u for calls with these keys.
func (b *budgetState) getLimit(u Unit, keys map[string]string) int64 {
	limit := resolveLimit(b.getAmount().getByUnit(u), 0)
	if len(b.Amounts) == 0 {
		return limit
	}
	return resolveLimit(b.Amounts[keys[b.By]].getByUnit(u), limit)
}

// getAlertThreshold returns the fraction at which u raises an alert, or 0.
func (b *budgetState) getAlertThreshold(u Unit) float64 {
	if b.AlertAt == 0 && len(b.Per) == 0 && (u == UnitCost || u == UnitTokens) {
		return 0.8
	}
	return max(b.AlertAt, 0)
}

func (b *Budget) getAmount() Amount { return Amount{b.Cost, b.Tokens, b.Calls, b.Runs} }

func (a Amount) getByUnit(u Unit) int64 {
	switch u {
	case UnitCost:
		return int64(a.Cost)
	case UnitTokens:
		return int64(a.Tokens)
	case UnitCalls:
		return int64(a.Calls)
	}
	return int64(a.Runs)
}

// period is one instance of a window, in the store's representation.
type period struct{ start, end, span int64 }

func (p period) newMeter(key string, limit int64) store.Meter {
	return store.Meter{Key: key, Limit: limit, Start: p.start, End: p.end, Span: p.span}
}
