package core

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/memstore"
)

// Guard enforces one subsystem's policy. It is safe for concurrent use, and needs no
// closing. Most callers use [Guard.Do] or an adapter.
type Guard struct {
	name     string
	killKey  string
	idPrefix string // of its runs
	policy   atomic.Pointer[policy]

	client    *storeClient
	hasStore  bool // Config.Store is set
	history   historyBuffer
	dedup     dedupCache
	publisher publisher
	updateMu  sync.Mutex // serializes Update

	openCalls openCalls

	values      sync.Map    // provider behavior learned from responses
	hasUpgrades atomic.Bool // values has a modelTier key
}

// New returns a guard, or an error that names each invalid field. If there are
// budgets it records their definitions in the store, and rejects a change to one that
// would reset or misread its count; see [Guard.Update]. An unavailable store is not an error.
func New(c Config) (*Guard, error) {
	g, err := newGuard(c)
	if err != nil {
		return nil, err
	}
	definitions, err := g.checkStoreIfAvailable(g.policy.Load())
	if err != nil {
		return nil, err
	}
	_ = g.client.putNotes(definitions) // writePolicy repeats it
	g.publisher.isEnabled = g.hasStore
	return g, nil
}

func newGuard(c Config) (*Guard, error) {
	p, err := newPolicy(c)
	if err != nil {
		return nil, err
	}
	g := &Guard{name: p.Name, idPrefix: randomHex(), hasStore: c.Store != nil}
	if !g.hasStore {
		c.Store = memstore.New() // for the kill switch
	} else if v := reflect.ValueOf(c.Store); v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, fmt.Errorf("hardcap: Store is a nil %T; check the error of the call that opened it", c.Store)
	}
	g.client = newStoreClient(c.Store, g.emitStoreError, g.reportDataLoss)
	g.killKey = g.buildKey("kill")
	g.setPolicy(p)
	return g, nil
}

// Name returns the guard's name.
func (g *Guard) Name() string { return g.name }

// Update replaces the policy and keeps the counts. Budgets change at once, and
// the rest from the next run. The name cannot change, and c.Store is ignored.
// After an error the old policy stays in force.
//
// It rejects a change to a budget's Window, Per or Shared, and a replacement of its
// Models: rename the budget to start a new count.
func (g *Guard) Update(c Config) error {
	g.updateMu.Lock()
	defer g.updateMu.Unlock()
	p, definitions, err := g.prepareUpdate(c)
	if err != nil {
		return err
	}
	_ = g.client.putNotes(definitions) // writePolicy repeats it
	g.setPolicy(p)
	g.publishUpdate()
	return nil
}

// CheckUpdate returns the error that [Guard.Update] would, and changes nothing. Use it to
// update several guards together or not at all.
func (g *Guard) CheckUpdate(c Config) error {
	_, _, err := g.prepareUpdate(c)
	return err
}

func (g *Guard) prepareUpdate(c Config) (p *policy, definitions []store.Note, err error) {
	if c.Store = nil; g.hasStore {
		c.Store = g.client.Store
	}
	if p, err = newPolicy(c); err != nil {
		return nil, nil, err
	}
	if p.Name != g.name {
		return nil, nil, fmt.Errorf("hardcap: Name cannot change from %q to %q", g.name, p.Name)
	}
	definitions, err = g.checkChange(p)
	return p, definitions, err
}

// Do calls fn in a run and returns the run's report. The error is the run's
// [*Stop] if it has one, whatever fn returned.
func (g *Guard) Do(ctx context.Context, fn func(ctx context.Context) error) (report Report, err error) {
	ctx, r := g.Start(ctx)
	err = errPanicked
	defer func() { report, err = r.endRun(err) }()
	if refusal := r.Err(); refusal != nil {
		return report, refusal
	}
	return report, fn(ctx)
}

var errPanicked = errors.New("hardcap: the call panicked")

func (g *Guard) setPolicy(p *policy) {
	g.client.timeout.Store(int64(p.StoreTimeout))
	g.policy.Store(p)
}
