package core_test

import (
	"context"
	"errors"
	"log"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/recovery"
)

var errOutage = errors.New("connection refused")

// outageStore fails its writes while isDown is set: at once, or with hangs at their timeout.
type outageStore struct {
	core.Store
	isDown atomic.Bool
	hangs  bool
}

func (s *outageStore) runUnlessDown(ctx context.Context, write func() error) error {
	if !s.isDown.Load() {
		return write()
	}
	if s.hangs {
		<-ctx.Done()
	}
	return errOutage
}

func (s *outageStore) Hold(ctx context.Context, h *store.Hold) error {
	return s.runUnlessDown(ctx, func() error { return s.Store.Hold(ctx, h) })
}

func (s *outageStore) Settle(ctx context.Context, h *store.Hold) error {
	return s.runUnlessDown(ctx, func() error { return s.Store.Settle(ctx, h) })
}

var dailyDollar = []core.Budget{{Name: "daily", Window: core.Rolling(24 * time.Hour), Cost: core.USD(1)}}

func TestFlushReportsUnwrittenData(t *testing.T) {
	for name, c := range map[string]struct {
		hangs, isSettled bool
		expected         string
	}{
		"down":         {false, false, "settlements (1), run history"},
		"hung":         {true, false, "settlements (1), run history"},
		"history only": {false, true, "unwritten: run history"},
	} {
		runSynctest(t, name, func(t *testing.T) {
			s := &outageStore{Store: core.NewMemoryStore(), hangs: c.hangs}
			g := newGuard(t, core.Config{Store: s, Budgets: dailyDollar})
			_, err := g.Do(t.Context(), func(ctx context.Context) error {
				_, call, err := core.RunFrom(ctx).BeforeModel(ctx, newFixedRequest(10))
				requireNoError(t, err)
				s.isDown.Store(!c.isSettled)
				requireNoError(t, core.RunFrom(ctx).AfterModel(call, newResponse(1)))
				if c.isSettled {
					getFirstStatus(ctx, t, g) // waits for the settlement
				}
				s.isDown.Store(true) // before the run's end starts to write its history
				return nil
			})
			requireNoError(t, err)
			start := time.Now()
			err = g.Flush(context.Background())
			if !errors.Is(err, errOutage) || !strings.Contains(err.Error(), c.expected) || time.Since(start) >= 30*time.Second {
				t.Errorf("after %v: got %v, expected %s", time.Since(start), err, c.expected)
			}
			s.isDown.Store(false)
			requireNoError(t, g.Flush(context.Background()))
			assertEqual(t, "spent", getFirstStatus(t.Context(), t, g).Spent, int64(core.USD(0.01)))
		})
	}
}

// readOnlyBackend reports a loss of data and then rejects the restore, while isLost is set.
type readOnlyBackend struct {
	core.Store
	isLost, isReported atomic.Bool
}

func (b *readOnlyBackend) Hold(ctx context.Context, h *store.Hold) error {
	if !b.isLost.Load() {
		return b.Store.Hold(ctx, h)
	} else if !b.isReported.Swap(true) {
		return recovery.LossError{}
	}
	return errOutage
}

func TestFlushReportsAFailedRestore(t *testing.T) {
	backend := &readOnlyBackend{Store: core.NewMemoryStore()}
	g := newGuard(t, core.Config{Store: recovery.New(backend, recovery.NewSession()), Budgets: dailyDollar})
	requireNoError(t, g.Kill(t.Context(), "incident"))
	requireNoError(t, g.Flush(t.Context()))
	backend.isLost.Store(true)
	if err := g.Flush(t.Context()); !errors.Is(err, errOutage) || !strings.Contains(err.Error(), "data that the store has lost") {
		t.Errorf("got %v, expected the error of the restore", err)
	}
	backend.isLost.Store(false)
	requireNoError(t, g.Flush(t.Context()))
}

func TestFlushWaitsOnlyForCancelledCalls(t *testing.T) {
	runSynctest(t, "in a child run of another guard", func(t *testing.T) {
		g := newGuard(t, core.Config{Store: &outageStore{Store: core.NewMemoryStore()}, Budgets: dailyDollar})
		ctx, parent := g.Start(t.Context())
		defer func() { _ = parent.End(nil) }()
		ctx, cancel := context.WithCancel(ctx)
		ctx, run := newGuard(t, core.Config{}).Start(ctx)
		ctx, call, err := run.BeforeModel(ctx, newFixedRequest(10))
		requireNoError(t, err)
		call.Watch(ctx)
		requireNoError(t, g.Flush(t.Context()))

		cancel()
		time.AfterFunc(time.Second, func() { _ = call.Abandon(core.Response{Err: context.Canceled}) })
		time.AfterFunc(40*time.Second, func() { _ = run.AfterModel(call, newResponse(1)) })
		if err := g.Flush(t.Context()); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "cancelled calls (1)") {
			t.Errorf("got %v", err)
		}
		requireNoError(t, g.Flush(t.Context()))
		assertEqual(t, "spent", getFirstStatus(t.Context(), t, g).Spent, int64(core.USD(0.01)))
	})
}

type panickingObserver struct{}

func (panickingObserver) Observe(context.Context, *core.Event) context.Context { panic("observer bug") }

func TestObserverPanicChangesNoAccounting(t *testing.T) {
	var logged strings.Builder
	log.SetOutput(&logged) // the output of the default slog handler
	defer log.SetOutput(os.Stderr)
	runSynctest(t, "every event", func(t *testing.T) {
		s, recorder := &outageStore{Store: core.NewMemoryStore()}, new(eventRecorder)
		g := newGuard(t, core.Config{Store: s, Budgets: dailyDollar, Observers: []core.Observer{panickingObserver{}, recorder}})
		_, err := g.Do(t.Context(), func(ctx context.Context) error {
			ctx, endAgent := core.RunFrom(ctx).StartAgent(ctx, "agent")
			defer endAgent(nil)
			_, err := callTool(ctx, "search", "{}", "result")
			return errors.Join(err, callModel(ctx, newFixedRequest(1), 0, newResponse(2)))
		})
		requireNoError(t, err)
		requireNoError(t, g.Flush(t.Context()))
		status := getFirstStatus(t.Context(), t, g)
		assertEqual(t, "spent and held", [2]int64{status.Spent, status.Held}, [2]int64{int64(core.USD(0.02)), 0})
		s.isDown.Store(true)
		_ = requireStop(t, spendInNewRun(t.Context(), g, 1), core.ReasonStoreUnavailable)
		time.Sleep(3 * time.Second)
		s.isDown.Store(false)
		requireNoError(t, g.Flush(t.Context()))
		for _, kind := range []core.EventKind{core.RunStart, core.RunEnd, core.ModelStart, core.ModelEnd, core.ToolStart, core.ToolEnd,
			core.AgentStart, core.AgentEnd, core.Overrun, core.BudgetUse, core.Alerted, core.StoreError} {
			if len(recorder.getEvents(kind)) == 0 || !strings.Contains(logged.String(), "event="+string(kind)+` observer=core_test.panickingObserver panic="observer bug"`) {
				t.Errorf("%s was not logged, or did not reach the next observer", kind)
			}
		}
	})
}

// slowLogStore takes appendDuration to append to a log.
type slowLogStore struct{ core.Store }

const appendDuration = 10 * time.Millisecond

func (s slowLogStore) Append(ctx context.Context, log string, keep int, entries []string) error {
	time.Sleep(appendDuration)
	return s.Store.Append(ctx, log, keep, entries)
}

func TestFlushSkipsHistoryDelay(t *testing.T) {
	runSynctest(t, "consecutive runs", func(t *testing.T) {
		g := newGuard(t, core.Config{Store: slowLogStore{core.NewMemoryStore()}})
		for i := range 3 {
			requireNoError(t, spendInNewRun(t.Context(), g, 1))
			start := time.Now()
			requireNoError(t, g.Flush(t.Context()))
			assertEqual(t, "duration of Flush", time.Since(start), appendDuration)
			records, err := g.Records(t.Context(), 10)
			requireNoError(t, err)
			assertEqual(t, "record count", len(records), i+1)
		}
	})
}
