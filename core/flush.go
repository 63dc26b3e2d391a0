package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/recovery"
	"github.com/hardcap-go/hardcap/internal/workqueue"
)

// flushTimeout bounds a Flush whose context has no deadline. It is below the 30 seconds
// that Kubernetes allows after SIGTERM by default.
const flushTimeout = 25 * time.Second

// Flush waits for the usage of cancelled calls, and until settles, alerts and history that
// are written in the background have reached the store. Call it before closing the store,
// with a context that is not cancelled. It does not wait for calls that are still running.
//
// If ctx has no deadline, the timeout is 25 seconds. The error says what is unwritten.
func (g *Guard) Flush(ctx context.Context) error {
	if _, hasDeadline := ctx.Deadline(); !hasDeadline {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, flushTimeout)
		defer cancel()
	}
	var unwritten []string
	var storeErr error
	flushQueue := func(queue *workqueue.Queue, label string) {
		if jobCount, err := queue.Flush(ctx); jobCount > 0 {
			unwritten, storeErr = append(unwritten, fmt.Sprintf("%s (%d)", label, jobCount)), cmp.Or(storeErr, err)
		}
	}
	if callCount := g.openCalls.waitForCancelled(ctx, time.Duration(g.client.timeout.Load())); callCount > 0 {
		unwritten = append(unwritten, fmt.Sprintf("the usage of cancelled calls (%d)", callCount))
	}
	if settleCount := g.client.deferred.waitUntilWritten(ctx); settleCount > 0 {
		unwritten = append(unwritten, fmt.Sprintf("settlements in flight (%d)", settleCount))
	}
	flushQueue(&g.client.settleQueue, "settlements")
	g.flushPublisher()
	if isWritten, err := g.flushHistory(ctx); !isWritten {
		unwritten, storeErr = append(unwritten, "run history and spend totals"), cmp.Or(storeErr, err)
	}
	if len(unwritten) == 0 && !g.client.isInMemory {
		// Any operation repairs a loss of data, which only this process may be able to do.
		// After any other error there is nothing known to be unwritten.
		if err := g.client.sendHold(ctx, &store.Hold{Peek: true}); errors.Is(err, recovery.ErrUnrestored) {
			unwritten, storeErr = append(unwritten, "data that the store has lost"), err
		}
	}
	flushQueue(&g.client.alertQueue, "alerts")
	if len(unwritten) == 0 {
		return nil
	}
	err := fmt.Errorf("hardcap: Flush of guard %q left unwritten: %s", g.name, strings.Join(unwritten, ", "))
	for _, cause := range []error{context.Cause(ctx), storeErr} {
		if cause != nil {
			err = fmt.Errorf("%w: %w", err, cause)
		}
	}
	return err
}

// flushHistory writes the buffered history. If it fails, err is the store's error, if any.
func (g *Guard) flushHistory(ctx context.Context) (isWritten bool, err error) {
	var succeeded atomic.Bool
	g.history.cancelWriteDelay()
	queue := &g.client.historyQueue
	queue.Add(workqueue.Job{Deadline: time.Now().Add(historyRetryTimeout), OnFailure: g.client.onError, Run: func() error {
		err := g.writeHistory()
		succeeded.Store(err == nil)
		return err
	}})
	_, err = queue.Flush(ctx)
	return succeeded.Load(), err
}

// openCalls is the set of a guard's unsettled model calls that Flush may wait for.
type openCalls struct {
	mu        sync.Mutex
	calls     map[*Call]*openCall
	pruneSize int // of calls
}

type openCall struct {
	ctx         context.Context // the caller's
	settled     chan struct{}
	isAbandoned atomic.Bool // its response is being read in the background
}

// registerCall adds c to the open calls of each guard that it is charged to. A call that
// is not abandoned is added only for a store that outlives the process.
func (c *Call) registerCall(ctx context.Context, isAbandoned bool) {
	for _, run := range c.run.chain {
		if g := run.guard; isAbandoned || !g.client.isInMemory {
			c.isRegistered = true
			g.openCalls.addCall(ctx, c, isAbandoned)
		}
	}
}

// unregisterCall reverses registerCall, once the call's writes are made or queued.
func (c *Call) unregisterCall() {
	if c.isRegistered {
		for _, run := range c.run.chain {
			run.guard.openCalls.removeCall(c)
		}
	}
}

func (o *openCalls) addCall(ctx context.Context, c *Call, isAbandoned bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.calls == nil {
		o.calls = map[*Call]*openCall{}
	}
	if len(o.calls) >= o.pruneSize { // removes calls for which AfterModel was never called
		maps.DeleteFunc(o.calls, func(c *Call, _ *openCall) bool {
			return c.run.tree.getElapsed()-c.start > store.LateSettle
		})
		o.pruneSize = 2*len(o.calls) + 1024
	}
	if o.calls[c] == nil {
		o.calls[c] = &openCall{ctx: ctx, settled: make(chan struct{})}
	}
	o.calls[c].isAbandoned.Store(isAbandoned)
}

func (o *openCalls) removeCall(c *Call) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if call := o.calls[c]; call != nil {
		close(call.settled)
		delete(o.calls, c)
	}
}

// waitForCancelled waits until the open calls that are cancelled or abandoned have settled,
// and returns the number that had not when ctx ended.
func (o *openCalls) waitForCancelled(ctx context.Context, storeTimeout time.Duration) (unsettledCount int) {
	o.mu.Lock()
	calls := slices.Collect(maps.Values(o.calls))
	o.mu.Unlock()
	// The layer that made a cancelled call settles or abandons it within this time. If it
	// does neither, the call is treated as still running.
	settleCtx, cancel := context.WithTimeout(ctx, settleCountTimeout+storeTimeout+time.Second)
	defer cancel()
	// A context's cancellation reaches its descendants one at a time, so repeat the search.
	for previousCount := -1; len(calls) != previousCount; {
		previousCount = len(calls)
		calls = slices.DeleteFunc(calls, func(call *openCall) bool {
			if call.ctx.Err() == nil && !call.isAbandoned.Load() {
				return false
			}
			if !waitUntilClosed(settleCtx, call.settled) && (call.isAbandoned.Load() || ctx.Err() != nil) && !waitUntilClosed(ctx, call.settled) {
				unsettledCount++
			}
			return true
		})
	}
	return unsettledCount
}

// waitUntilClosed reports whether done is closed, at the latest when ctx ends.
func waitUntilClosed(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
	case <-ctx.Done():
	}
	select {
	case <-done:
		return true
	default:
		return false
	}
}
