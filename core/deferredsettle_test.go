package core_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/batch"
)

// slowSettleStore takes 100 ms for each settle.
type slowSettleStore struct {
	core.Store
	settleCount atomic.Int32
}

func (s *slowSettleStore) Settle(ctx context.Context, h *store.Hold) error {
	time.Sleep(100 * time.Millisecond)
	defer s.settleCount.Add(1)
	return s.Store.Settle(ctx, h)
}

func TestSettleIsDeferredUnlessADecisionDependsOnIt(t *testing.T) {
	for name, c := range map[string]struct {
		budget     core.Budget
		isDeferred bool
	}{
		"far below the limit": {core.Budget{Tokens: 10_000}, true},
		"near the limit":      {core.Budget{Tokens: 500}, false},
		"near KillAt":         {core.Budget{Tokens: 10_000, KillAt: 0.02}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &slowSettleStore{Store: core.NewMemoryStore()}
			c.budget.Name, c.budget.Window = "tokens", core.Forever
			guard, err := core.New(core.Config{Store: s, Budgets: []core.Budget{c.budget}})
			if err != nil {
				t.Fatal(err)
			}
			ctx, run := guard.Start(t.Context())
			for callCount := int32(1); callCount <= 2; callCount++ {
				_, call, err := run.BeforeModel(ctx, &core.Request{Model: "gpt-4o", InputTokens: 10, MaxOutput: 290})
				if err == nil {
					err = run.AfterModel(call, core.Response{Usage: core.Usage{Input: 10, Output: 20}})
				}
				if isDeferred := s.settleCount.Load() < callCount; err != nil || isDeferred != c.isDeferred {
					t.Errorf("%s: error %v, deferred %t", name, err, isDeferred)
				}
				if callCount == 1 {
					if status, err := guard.Status(ctx); err != nil || status[0].Spent != 30 || status[0].Held != 0 {
						t.Errorf("%s: status %+v, error %v", name, status, err)
					}
				}
			}
			if err := run.End(nil); err != nil || s.settleCount.Load() != 2 {
				t.Errorf("%s: End returned %v after %d settles", name, err, s.settleCount.Load())
			}
			if err := guard.Flush(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
}

// blockingObserver blocks on each BudgetUse event while isBlocking is set, until unblocked closes.
type blockingObserver struct {
	isBlocking atomic.Bool
	unblocked  chan struct{}
}

func (o *blockingObserver) Observe(ctx context.Context, e *core.Event) context.Context {
	if e.Kind == core.BudgetUse && o.isBlocking.Load() {
		<-o.unblocked
	}
	return ctx
}

func TestFlushDoesNotReportWrittenSettles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		observer := &blockingObserver{unblocked: make(chan struct{})}
		g := newGuard(t, core.Config{Store: &slowSettleStore{Store: core.NewMemoryStore()}, Budgets: dailyDollar, Observers: []core.Observer{observer}})
		ctx, run := g.Start(t.Context())
		requireNoError(t, spendCents(ctx, 1))
		observer.isBlocking.Store(true)
		time.Sleep(time.Second)
		cancelledCtx, cancel := context.WithCancel(t.Context())
		cancel()
		for range 30 {
			if err := g.Flush(cancelledCtx); err != nil && strings.Contains(err.Error(), "settlements") {
				t.Errorf("got %v for a written settlement", err)
				break
			}
		}
		close(observer.unblocked)
		requireNoError(t, errors.Join(run.End(nil), g.Flush(t.Context())))
	})
}

// combiningStore accepts settles with a hold, but applies none: such a hold waits for its
// context. Settle applies them, in 100 ms each.
type combiningStore struct{ slowSettleStore }

func init() { batch.RegisterStore[*combiningStore]() }

func (s *combiningStore) Hold(ctx context.Context, h *store.Hold) error {
	if len(batch.GetSettles(ctx)) == 0 {
		return s.Store.Hold(ctx, h)
	}
	<-ctx.Done()
	return ctx.Err()
}

func (s *combiningStore) Settle(ctx context.Context, h *store.Hold) (err error) {
	for _, settle := range batch.GetSettles(ctx) {
		err = errors.Join(err, s.slowSettleStore.Settle(ctx, settle))
	}
	return errors.Join(err, s.slowSettleStore.Settle(ctx, h))
}

func TestSettleSurvivesTheFailureOfTheHoldThatItJoined(t *testing.T) {
	for name, callerTimeout := range map[string]time.Duration{"the caller's timeout": time.Second, "the store's timeout": time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			s := &combiningStore{slowSettleStore{Store: core.NewMemoryStore()}}
			g := newGuard(t, core.Config{Store: s, Budgets: dailyDollar, StoreTimeout: 2 * time.Second})
			ctx, run := g.Start(t.Context())
			failingCtx, failingRun := g.Start(t.Context())
			failingCtx, cancel := context.WithTimeout(failingCtx, callerTimeout)
			defer cancel()
			requireNoError(t, spendCents(ctx, 1))
			if failingRun.End(spendCents(failingCtx, 1)) == nil {
				t.Errorf("%s: the hold did not join the settle", name)
			}
			requireNoError(t, run.End(nil))
			if callerTimeout == time.Second && s.settleCount.Load() == 0 {
				t.Errorf("%s: End returned before the settle", name)
			}
			requireNoError(t, g.Flush(t.Context()))
			if status, err := g.Status(t.Context()); err != nil || status[0].Spent != int64(core.USD(0.01)) || status[0].Held != 0 {
				t.Errorf("%s: status %+v, error %v", name, status, err)
			}
		})
	}
}
