package core

import (
	"context"
	"errors"
	"iter"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/memstore"
	"github.com/hardcap-go/hardcap/internal/recovery"
	"github.com/hardcap-go/hardcap/internal/waitqueue"
	"github.com/hardcap-go/hardcap/internal/workqueue"
)

// storeClient is a guard's access to its store: it applies the timeout, tracks the
// store's clock, and retries writes in the background.
type storeClient struct {
	Store
	id         any          // equal for clients of one store
	isInMemory bool         // the store is in memory, and needs no timeout
	timeout    atomic.Int64 // Config.StoreTimeout
	clock      atomic.Int64 // the store's time at its last response, accurate to a second
	onError    func(error)  // called for a dropped write, and when a call fails open
	onDataLoss func(lostAfter int64)
	lostAfter  atomic.Int64 // of the latest loss that was passed to onDataLoss
	aliases    sync.Map     // by the id of another client, whether it has the same database

	deferred                              deferredSettles
	settleQueue, alertQueue, historyQueue workqueue.Queue
}

func newStoreClient(s Store, onError func(error), onDataLoss func(lostAfter int64)) *storeClient {
	c := &storeClient{Store: s, id: s, onError: onError, onDataLoss: onDataLoss}
	if !reflect.ValueOf(s).Comparable() {
		c.id = c
	}
	c.settleQueue.Target, c.alertQueue.Target, c.historyQueue.Target = c.id, c.id, c.id
	_, c.isInMemory = s.(*memstore.Store)
	c.clock.Store(time.Now().UnixMicro())
	c.deferred.initSettles(c)
	return c
}

func (c *storeClient) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if c.isInMemory {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, time.Duration(c.timeout.Load()))
}

// sendHold makes one round trip to the store, and updates the clock.
func (c *storeClient) sendHold(ctx context.Context, h *store.Hold) error {
	for {
		err := c.sendHoldWithSettles(ctx, h)
		if err == nil {
			break
		}
		// The timeout is for one round trip, and a recovery can take many.
		if !errors.Is(err, recovery.ErrInProgress) || ctx.Err() != nil {
			return err
		}
	}
	c.checkDataLoss(h)
	if drift := h.Now - c.clock.Load(); drift > 1e6 || drift < -1e6 {
		c.clock.Store(h.Now)
	}
	return nil
}

// enqueueWrite calls write in the background, with the store's timeout, until it
// succeeds or retryFor has passed.
func (c *storeClient) enqueueWrite(queue *workqueue.Queue, retryFor time.Duration, write func(context.Context) error) {
	queue.Add(workqueue.Job{Deadline: time.Now().Add(retryFor), OnFailure: c.onError, Run: func() error {
		ctx, cancel := c.withTimeout(context.Background())
		defer cancel()
		return write(ctx)
	}})
}

// writeOrEnqueue calls write, even if ctx has ended. If that fails, it retries in the
// background for retryFor.
func (c *storeClient) writeOrEnqueue(ctx context.Context, retryFor time.Duration, write func(context.Context) error) {
	ctx, cancel := c.withTimeout(context.WithoutCancel(ctx))
	defer cancel()
	if write(ctx) != nil {
		c.enqueueWrite(&c.settleQueue, retryFor, write)
	}
}

// readNotes returns the values of the notes whose keys have the prefix.
func (c *storeClient) readNotes(prefix string) (map[string]string, error) {
	ctx, cancel := c.withTimeout(context.Background())
	defer cancel()
	notes, err := c.Notes(ctx, prefix)
	values := make(map[string]string, len(notes))
	for _, note := range notes {
		values[note.Key] = note.Value
	}
	return values, err
}

// putNote writes a note within the store's timeout, even if ctx has ended.
func (c *storeClient) putNote(ctx context.Context, note store.Note) error {
	ctx, cancel := c.withTimeout(context.WithoutCancel(ctx))
	defer cancel()
	return c.Put(ctx, note)
}

// putNotes writes notes in order, until one fails.
func (c *storeClient) putNotes(notes []store.Note) error {
	for _, note := range notes {
		if err := c.putNote(context.Background(), note); err != nil {
			return err
		}
	}
	return nil
}

var (
	holdIDOrigin   = rand.Uint64()
	holdIDSequence atomic.Uint64
)

func newHoldID() store.ID { return store.ID{Origin: holdIDOrigin, Seq: holdIDSequence.Add(1)} }

// storeHold is one call's hold in one store.
type storeHold struct {
	store.Hold
	buckets    *storeBuckets
	failedOpen bool // the store failed, and the call was admitted anyway
}

// iterateMeters yields each meter with its spec. The meters are in the order of the
// specs.
func (h *storeHold) iterateMeters() iter.Seq2[*store.Meter, *meterSpec] {
	return func(yield func(*store.Meter, *meterSpec) bool) {
		next, skips := 0, len(h.buckets.specs) > len(h.Meters)
		for i := range h.Meters {
			for skips && h.buckets.specs[next].key != h.Meters[i].Key {
				next++
			}
			if !yield(&h.Meters[i], &h.buckets.specs[next]) {
				return
			}
			next++
		}
	}
}

// addMeters adds a meter for each spec with a nonzero amount, and reports whether any
// amount is held.
func (h *storeHold) addMeters(amount func(*meterSpec) (hold, spend int64)) (holds bool) {
	for i := range h.buckets.specs {
		spec := &h.buckets.specs[i]
		if hold, spend := amount(spec); hold > 0 || spend > 0 {
			if h.Meters == nil {
				h.Meters = make([]store.Meter, 0, len(h.buckets.specs)-i)
			}
			h.Meters, holds = h.Meters[:len(h.Meters)+1], holds || hold > 0
			m, p := &h.Meters[len(h.Meters)-1], spec.budget.period.Load()
			m.Key, m.Limit, m.Start, m.End, m.Span = spec.key, spec.limit, p.start, p.end, p.span
			m.Hold, m.Spend, m.Ref = min(hold, store.MaxAmount), min(spend, store.MaxAmount), spec.ref
			if spec.isShadow || spec.limit == noLimit {
				m.Limit = store.NoLimit
			}
		}
	}
	if len(h.Meters) > 0 {
		h.ID = newHoldID()
	}
	return holds
}

// placeOrFailOpen places the hold, and reports whether the call may proceed: the store
// granted it, or the store failed and the policy is to fail open.
func (h *storeHold) placeOrFailOpen(ctx context.Context) (admitted bool, err error) {
	if err = h.placeHold(ctx); err == nil {
		return h.Outcome == store.Granted, nil
	}
	if !h.Peek && len(h.Meters) > 0 {
		h.Cancel = true // the store may have applied it
		h.enqueueSettle()
	}
	if h.failedOpen = h.buckets.failOpen && ctx.Err() == nil; h.failedOpen {
		h.buckets.client.onError(err)
	}
	return h.failedOpen, err
}

// placeHold sends the hold, and resends it with new periods if the store reports them
// as stale.
func (h *storeHold) placeHold(ctx context.Context) error {
	for range 4 {
		if err := h.buckets.client.sendHold(ctx, &h.Hold); err != nil || h.Outcome != store.Stale {
			return err
		}
		for m, spec := range h.iterateMeters() {
			spec.budget.advancePeriod(h.Now)
			p := spec.budget.period.Load()
			m.Start, m.End = p.start, p.end
		}
	}
	return errors.New("the store reported the budget's window as stale 4 times; check its clock")
}

// settleHold closes the hold, even if ctx has ended. If the store fails, it retries in the
// background, so that the caller still gets its response.
func (h *storeHold) settleHold(ctx context.Context) {
	if client := h.buckets.client; client.isInMemory {
		ctx = context.Background()
	} else {
		var cancel context.CancelFunc
		ctx, cancel = client.withTimeout(context.WithoutCancel(ctx))
		defer cancel()
	}
	if h.trySettle(ctx) != nil {
		h.enqueueSettle()
	}
}

func (h *storeHold) trySettle(ctx context.Context) error {
	if err := h.buckets.client.Settle(ctx, &h.Hold); err != nil {
		return err
	}
	h.reportSettle(ctx)
	return nil
}

// reportSettle passes the result of a settle to observers and waiting callers.
func (h *storeHold) reportSettle(ctx context.Context) {
	h.buckets.client.checkDataLoss(&h.Hold)
	if h.buckets.needsLevelCheck {
		h.checkLevels(ctx)
	}
	if waitqueue.HasWaiters() {
		for _, spec := range h.iterateMeters() {
			waitqueue.NotifyFirst(spec.getQueueKey())
		}
	}
}

func (h *storeHold) enqueueSettle() {
	again := *h
	again.Meters = slices.Clone(h.Meters)
	retryFor := store.Memory
	if h.Lease > 0 {
		retryFor = time.Duration(h.Lease)*time.Microsecond + store.LateSettle
	}
	h.buckets.client.enqueueWrite(&h.buckets.client.settleQueue, retryFor, again.trySettle)
}

// enqueueSpend records amounts that were used with no hold in the store.
func (b *storeBuckets) enqueueSpend(amount func(*meterSpec) int64) {
	h := &storeHold{buckets: b}
	if h.addMeters(func(spec *meterSpec) (_, spend int64) { return 0, amount(spec) }); len(h.Meters) == 0 {
		return
	}
	for i := range h.Meters {
		h.Meters[i].Limit = store.NoLimit
	}
	b.client.enqueueWrite(&b.client.settleQueue, store.LateSettle, func(ctx context.Context) error {
		err := h.placeHold(ctx)
		if err == nil {
			h.checkLevels(ctx)
		}
		return err
	})
}

// enqueueMissedSpend records what a hold that failed open would have spent at admission.
func (h *storeHold) enqueueMissedSpend() {
	spend := map[string]int64{}
	for _, m := range h.Meters {
		spend[m.Key] = m.Spend
	}
	h.buckets.enqueueSpend(func(spec *meterSpec) int64 { return spend[spec.key] })
}
