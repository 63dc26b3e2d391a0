package core

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/batch"
	"github.com/hardcap-go/hardcap/internal/waitqueue"
)

// A settle that no decision depends on is off the call's path. It shares the round trip
// of the guard's next hold, or is sent without one after maxSettleDelay.

const (
	maxSettleDelay     = 5 * time.Millisecond
	maxSettlesPerGroup = 64
)

// deferredSettle is a settle of a run in tree. ctx is for its observers.
type deferredSettle struct {
	*storeHold
	ctx  context.Context
	tree *runTree
}

// settleGroup is deferred settles that share a round trip.
type settleGroup struct {
	settles  []deferredSettle
	written  chan struct{}  // closed once the store has answered, or retries are queued
	finished sync.WaitGroup // done once observers have been told too
}

// deferredSettles are the unfinished settles of one store client.
type deferredSettles struct {
	client       *storeClient
	maxGroupSize int // 1 if the store cannot combine operations

	mu     sync.Mutex
	groups map[*settleGroup]struct{}
	unsent *settleGroup // one of groups, or nil
	timer  *time.Timer  // sends unsent
}

func (d *deferredSettles) initSettles(c *storeClient) {
	d.client, d.maxGroupSize, d.groups = c, 1, map[*settleGroup]struct{}{}
	if batch.AcceptsSettles(c.Store) {
		d.maxGroupSize = maxSettlesPerGroup
	}
}

// canDeferSettle reports whether every meter is within its hold, and so far below its
// limit and thresholds that no admission, alert or kill switch is waiting for the result.
func (h *storeHold) canDeferSettle() bool {
	if h.buckets.client.isInMemory || waitqueue.HasWaiters() {
		return false
	}
	for m, spec := range h.iterateMeters() {
		share := 0.5
		for _, threshold := range [...]float64{spec.killAt, spec.alertAt} {
			if threshold > 0 {
				share = min(share, threshold)
			}
		}
		if m.Used > m.Hold || spec.limit != noLimit && float64(m.Level.Spent+m.Level.Held) >= share*float64(spec.limit) {
			return false
		}
	}
	return true
}

// deferSettle settles a hold of a run in tree, in the background.
func (h *storeHold) deferSettle(ctx context.Context, tree *runTree) {
	d := &h.buckets.client.deferred
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.unsent == nil {
		d.unsent = &settleGroup{written: make(chan struct{})}
		d.unsent.finished.Add(1)
		d.groups[d.unsent] = struct{}{}
	}
	d.unsent.settles = append(d.unsent.settles, deferredSettle{h, ctx, tree})
	switch settleCount := len(d.unsent.settles); {
	case settleCount == d.maxGroupSize:
		go d.sendGroup(d.unsent)
		d.unsent = nil
	case d.timer == nil:
		d.timer = time.AfterFunc(maxSettleDelay, func() { d.sendGroup(d.takeUnsent()) })
	case settleCount == 1:
		d.timer.Reset(maxSettleDelay)
	}
}

// takeUnsent returns the unsent group, which the caller must send, or nil.
func (d *deferredSettles) takeUnsent() (g *settleGroup) {
	d.mu.Lock()
	defer d.mu.Unlock()
	g, d.unsent = d.unsent, nil
	return g
}

func (g *settleGroup) listHolds() []*store.Hold {
	holds := make([]*store.Hold, len(g.settles))
	for i, s := range g.settles {
		holds[i] = &s.Hold
	}
	return holds
}

// sendHoldWithSettles sends h, and the unsent settles in the same round trip.
func (c *storeClient) sendHoldWithSettles(ctx context.Context, h *store.Hold) error {
	if c.isInMemory {
		return c.Hold(ctx, h)
	}
	timed, cancel := c.withTimeout(ctx)
	defer cancel()
	d := &c.deferred
	var g *settleGroup
	// A read would have to wait for a commit, and a note write takes several round trips.
	if d.maxGroupSize > 1 && !h.Peek && len(h.Meters) > 0 && h.Then.Key == "" {
		g = d.takeUnsent()
	}
	if g == nil {
		return c.Hold(timed, h)
	}
	err := c.Hold(batch.WithSettles(timed, g.listHolds()), h)
	switch {
	case err != nil && ctx.Err() != nil: // the store has not failed
		go d.sendGroup(g)
	case slices.ContainsFunc(g.settles, func(s deferredSettle) bool { return s.buckets.needsLevelCheck }):
		go d.finishGroup(g, err) // observers must not delay h
	default:
		d.finishGroup(g, err)
	}
	return err
}

// sendGroup sends g, unless it is nil, without a hold.
func (d *deferredSettles) sendGroup(g *settleGroup) {
	if g == nil {
		return
	}
	ctx, cancel := d.client.withTimeout(context.WithoutCancel(g.settles[0].ctx))
	defer cancel()
	holds := g.listHolds()
	last := len(holds) - 1
	d.finishGroup(g, d.client.Settle(batch.WithSettles(ctx, holds[:last]), holds[last]))
}

// finishGroup reports the results of g or, if err is not nil, queues its retries.
func (d *deferredSettles) finishGroup(g *settleGroup, err error) {
	if err != nil {
		for _, s := range g.settles {
			s.enqueueSettle()
		}
	}
	if close(g.written); err == nil {
		for _, s := range g.settles {
			s.reportSettle(context.WithoutCancel(s.ctx))
		}
	}
	d.mu.Lock()
	delete(d.groups, g)
	d.mu.Unlock()
	g.finished.Done()
}

// sendPending sends the settles of tree, or all if it is nil, and returns their groups.
func (d *deferredSettles) sendPending(tree *runTree) (groups []*settleGroup) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for g := range d.groups {
		if tree != nil && !slices.ContainsFunc(g.settles, func(s deferredSettle) bool { return s.tree == tree }) {
			continue
		}
		if groups = append(groups, g); g == d.unsent {
			go d.sendGroup(g)
			d.unsent = nil
		}
	}
	return groups
}

// waitUntilWritten lets a query read this process's settles. An observer may call it.
// It returns how many were unwritten when ctx ended.
func (d *deferredSettles) waitUntilWritten(ctx context.Context) (unwrittenCount int) {
	for _, g := range d.sendPending(nil) {
		if !waitUntilClosed(ctx, g.written) {
			unwrittenCount += len(g.settles)
		}
	}
	return unwrittenCount
}

// waitForSettles waits for the deferred settles of r's tree, for at most twice the store's timeout.
func (r *Run) waitForSettles() {
	for _, run := range r.chain {
		if client := run.guard.client; !client.isInMemory {
			for _, g := range client.deferred.sendPending(r.tree) {
				g.finished.Wait()
			}
		}
	}
}
