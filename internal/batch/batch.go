// Package batch groups concurrent store operations, so that they share one round trip
// or one commit.
package batch

import (
	"cmp"
	"context"
	"runtime"
	"sync"
	"time"
)

// Group runs operations in batches, in order of arrival. If the group is idle, a caller's
// operations run immediately on its goroutine. Operations that arrive meanwhile form the
// next batch, which runs on a goroutine that exits when the queue is empty.
//
// Set the fields before the first call of [Group.Do].
type Group[T Operation[T]] struct {
	// Run performs ops and sets errs[i] for each that failed. It must return soon after
	// ctx is cancelled, which happens when the contexts of all the batch's callers are
	// done.
	Run func(ctx context.Context, ops []T, errs []error)
	// MaxSize is the number of operations at which a batch is full. Zero means 256.
	MaxSize int
	// MaxConcurrent is how many batches may run at once. Zero means 1.
	MaxConcurrent int

	mu      sync.Mutex
	running int
	queue   []*waiter[T]
}

// Operation is an operation of a [Group]. A queued one runs as a clone, so that its caller
// can return early.
type Operation[T any] interface {
	Clone() T
	CopyResult(clone T)
}

type waiter[T any] struct {
	ctx   context.Context
	ops   []T
	done  chan error
	batch *batch // set under Group.mu when the waiter leaves the queue
}

type batch struct {
	callerCount int // guarded by Group.mu
	cancel      context.CancelFunc
}

// Do runs ops in one batch, and returns their first error. If ctx is done first, Do returns
// ctx.Err() immediately, and ops may still be applied.
func (g *Group[T]) Do(ctx context.Context, ops ...T) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	g.mu.Lock()
	if g.running < max(g.MaxConcurrent, 1) {
		g.running++
		g.mu.Unlock()
		return g.runInline(ctx, ops)
	}
	w := &waiter[T]{ctx: ctx, ops: make([]T, len(ops)), done: make(chan error, 1)}
	for i, op := range ops {
		w.ops[i] = op.Clone()
	}
	g.queue = append(g.queue, w)
	g.mu.Unlock()

	select {
	case err := <-w.done:
		for i := 0; i < len(ops) && err == nil; i++ {
			ops[i].CopyResult(w.ops[i])
		}
		return err
	case <-ctx.Done():
		g.removeWaiter(w)
		return ctx.Err()
	}
}

func (g *Group[T]) runInline(ctx context.Context, ops []T) error {
	defer func() {
		if ctx, waiters := g.takeNextBatch(); waiters != nil {
			go g.drainQueue(ctx, waiters)
		}
	}()
	errs := make([]error, len(ops))
	g.Run(ctx, ops, errs)
	return cmp.Or(errs...)
}

func (g *Group[T]) removeWaiter(w *waiter[T]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if b := w.batch; b != nil {
		if b.callerCount--; b.callerCount == 0 {
			b.cancel()
		}
	}
	// Callers usually time out in order, so this bounds the queue while a batch is
	// stalled.
	for len(g.queue) > 0 && g.queue[0].ctx.Err() != nil {
		g.queue[0], g.queue = nil, g.queue[1:]
	}
}

// takeNextBatch dequeues the next batch, without the waiters whose context is done. If
// there is none, it decrements g.running and returns nil.
func (g *Group[T]) takeNextBatch() (ctx context.Context, waiters []*waiter[T]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for size := 0; len(g.queue) > 0 && size < cmp.Or(g.MaxSize, 256); g.queue[0], g.queue = nil, g.queue[1:] {
		if w := g.queue[0]; w.ctx.Err() == nil {
			waiters, size = append(waiters, w), size+len(w.ops)
		}
	}
	if waiters == nil {
		g.running--
		return nil, nil
	}
	b := &batch{callerCount: len(waiters)}
	for _, w := range waiters {
		w.batch = b
	}
	ctx, b.cancel = newBatchContext(waiters)
	return ctx, waiters
}

// newBatchContext returns a context with the latest deadline of waiters, if all have one.
// A driver can apply that to its socket, instead of watching for a cancellation.
func newBatchContext[T any](waiters []*waiter[T]) (context.Context, context.CancelFunc) {
	var latest time.Time
	for _, w := range waiters {
		if deadline, hasDeadline := w.ctx.Deadline(); !hasDeadline {
			return context.WithCancel(context.Background())
		} else if deadline.After(latest) {
			latest = deadline
		}
	}
	return context.WithDeadline(context.Background(), latest)
}

func (g *Group[T]) drainQueue(ctx context.Context, waiters []*waiter[T]) {
	for ; waiters != nil; ctx, waiters = g.takeNextBatch() {
		ops := make([]T, 0, 2*len(waiters))
		for _, w := range waiters {
			ops = append(ops, w.ops...)
		}
		errs := make([]error, len(ops))
		g.Run(ctx, ops, errs)
		for _, w := range waiters {
			w.done <- cmp.Or(errs[:len(w.ops)]...)
			errs = errs[len(w.ops):]
		}
		waiters[0].batch.cancel()
		runtime.Gosched() // let the callers that just returned join the next batch
	}
}
