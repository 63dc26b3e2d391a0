package storerace

import (
	"context"
	"encoding/binary"
	"os"
	"sync/atomic"
	"testing"

	"github.com/hardcap-go/hardcap/adapters/redisstore"
	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/testserver"
)

var durableKinds = []string{"sqlite", "redis", "postgres"}

// newCountedLocation returns an empty store, and a function that counts its round trips
// or, for SQLite, its commits.
func newCountedLocation(t *testing.T, kind string) (location storeLocation, countRoundTrips func() int) {
	switch location = newStoreLocation(t, kind); kind {
	case "redis":
		proxy := testserver.NewProxy(t, location.Addrs[0])
		location.Addrs = []string{proxy.Addr}
		return location, proxy.CountRoundTrips
	case "postgres":
		proxy := testserver.NewProxy(t, testserver.SharedPostgres(t).Addr)
		location.Name = proxy.URL(location.Name)
		return location, proxy.CountRoundTrips
	}
	return location, func() (commitCount int) {
		const headerSize, frameHeaderSize = 32, 24
		wal, err := os.ReadFile(location.Name + "-wal")
		requireNoError(t, err)
		for offset := headerSize; offset < len(wal); offset += frameHeaderSize + int(binary.BigEndian.Uint32(wal[8:])) {
			if databaseSize := binary.BigEndian.Uint32(wal[offset+4:]); databaseSize > 0 { // set only in a commit frame
				commitCount++
			}
		}
		return commitCount
	}
}

func newLargeBudgetGuard(t *testing.T, s core.Store) *core.Guard {
	g, err := core.New(core.Config{
		Store: s, Prices: prices, StoreTimeout: testTimeout, Budgets: []core.Budget{totalBudget(1000)},
		Limits: core.Limits{Cost: core.Unlimited, Steps: core.Unlimited},
	})
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, g.Flush(context.Background())) })
	return g
}

// runHooks makes a call that holds two cents and costs one. It calls onHeld in between.
func runHooks(ctx context.Context, run *core.Run, onHeld func()) error {
	_, call, err := run.BeforeModel(ctx, &core.Request{Model: "flat", InputTokens: 500, MaxOutput: 1500})
	if err != nil {
		return err
	}
	onHeld()
	return run.AfterModel(call, core.Response{Usage: core.Usage{Input: 500, Output: 500}})
}

// assertStoredLevel checks the budget through another Store value, which waits for no settle.
func assertStoredLevel(t *testing.T, location storeLocation, spentCents, heldCents int) {
	t.Helper()
	levels, err := newLargeBudgetGuard(t, location.openForTest(t, nil)).Status(t.Context())
	requireNoError(t, err)
	assertEqual(t, "spent", core.Money(levels[0].Spent), core.Money(spentCents)*cent)
	assertEqual(t, "held", core.Money(levels[0].Held), core.Money(heldCents)*cent)
}

func TestModelCallCostsOneRoundTrip(t *testing.T) {
	const callCount = 100
	for _, kind := range durableKinds {
		t.Run(kind, func(t *testing.T) {
			location, countRoundTrips := newCountedLocation(t, kind)
			g := newLargeBudgetGuard(t, location.openForTest(t, nil))
			ctx, run := g.Start(t.Context())
			requireNoError(t, runHooks(ctx, run, func() {}))
			requireNoError(t, g.Flush(ctx))

			startCount := countRoundTrips()
			for range callCount {
				requireNoError(t, runHooks(ctx, run, func() {}))
			}
			// The margin is for background writes, and for settles whose delay expires on a busy machine.
			if count := countRoundTrips() - startCount; count < callCount || count > callCount*5/4 {
				t.Errorf("%d calls took %d round trips", callCount, count)
			}
			requireNoError(t, run.End(nil))
			assertStoredLevel(t, location, 1+callCount, 0)
		})
	}
}

func TestSettleIsSentWithoutAnotherHold(t *testing.T) {
	location := newStoreLocation(t, "redis")
	ctx, run := newLargeBudgetGuard(t, location.openForTest(t, nil)).Start(t.Context())
	reader := newLargeBudgetGuard(t, location.openForTest(t, nil))
	for callCount := range core.Money(2) {
		requireNoError(t, runHooks(ctx, run, func() {}))
		waitUntil(t, "the settle is stored", func() bool {
			levels, err := reader.Status(t.Context())
			return err == nil && core.Money(levels[0].Spent) == (callCount+1)*cent
		})
	}
	requireNoError(t, run.End(nil))
}

func TestSettleThatJoinsAHoldSurvivesDataLoss(t *testing.T) {
	for _, kind := range durableKinds {
		t.Run(kind, func(t *testing.T) {
			lossy := newLossyStore(t, kind)
			ctx, run := newLargeBudgetGuard(t, lossy.openForTest(t, nil)).Start(t.Context())
			for range 3 {
				requireNoError(t, runHooks(ctx, run, func() {}))
				requireNoError(t, runHooks(ctx, run, lossy.faults[0].loseData))
			}
			requireNoError(t, runHooks(ctx, run, func() {}))
			requireNoError(t, run.End(nil))
			assertStoredLevel(t, lossy.storeLocation, 7, 0)
		})
	}
}

// settleCountingStore embeds a built-in store, and so has all of its methods.
type settleCountingStore struct {
	*redisstore.Store
	settleCount atomic.Int64
}

func (s *settleCountingStore) Settle(ctx context.Context, h *store.Hold) error {
	s.settleCount.Add(1)
	return s.Store.Settle(ctx, h)
}

func TestWrapperReceivesEverySettle(t *testing.T) {
	s := &settleCountingStore{Store: newStoreLocation(t, "redis").openForTest(t, nil).(*redisstore.Store)}
	ctx, run := newLargeBudgetGuard(t, s).Start(t.Context())
	for range 10 {
		requireNoError(t, runHooks(ctx, run, func() {}))
	}
	requireNoError(t, run.End(nil))
	assertEqual(t, "settles", s.settleCount.Load(), 10)
}
