package memstore

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
)

const minute = int64(time.Minute / time.Microsecond)

func newRollingHold(seq int, keys ...string) *store.Hold {
	h := &store.Hold{ID: store.ID{Origin: 1, Seq: uint64(seq)}, Lease: minute}
	for _, key := range keys {
		h.Meters = append(h.Meters, store.Meter{Key: key, Limit: store.MaxAmount, Span: 60 * minute, Hold: 10, Used: 3})
	}
	return h
}

func holdAndSettle(t testing.TB, s *Store, h *store.Hold) {
	if err := s.Hold(t.Context(), h); err != nil || h.Outcome != store.Granted {
		t.Fatalf("hold: outcome %d, %v", h.Outcome, err)
	}
	if h.Lease == 0 {
		return
	}
	if err := s.Settle(t.Context(), h); err != nil {
		t.Fatal(err)
	}
}

func TestFullStoreKeepsLiveKeys(t *testing.T) {
	now := time.Unix(1e9, 0)
	s := New(WithMaxKeys(2), WithClock(func() time.Time { return now }))
	holdAndSettle(t, s, newRollingHold(1, "a", "b"))
	if err := s.Hold(t.Context(), newRollingHold(2, "a", "c")); err == nil || !strings.Contains(err.Error(), "WithMaxKeys") {
		t.Fatalf("a third key: %v", err)
	}
	h := newRollingHold(3, "a")
	holdAndSettle(t, s, h)
	if l := h.Meters[0].Level; l.Spent != 6 || l.Held != 0 {
		t.Fatalf("level %+v, expected 6 spent", l)
	}
	now = now.Add(62 * time.Minute)
	holdAndSettle(t, s, newRollingHold(4, "c", "d"))
}

func TestExpiredKeysAndIDsAreDeleted(t *testing.T) {
	now := time.Unix(1e9, 0)
	s := New(WithClock(func() time.Time { return now }))
	for i := range 20000 {
		now = now.Add(time.Minute)
		holdAndSettle(t, s, newRollingHold(i, fmt.Sprint(i)))
	}
	if s.meters.size > 62 || len(s.pages) > 2 {
		t.Fatalf("%d meters and %d pages are left", s.meters.size, len(s.pages))
	}
}

func TestRetainedIDsUseLittleMemory(t *testing.T) {
	getHeapBytes := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	const runs = 200_000
	s, run, call := New(), newRollingHold(0, "runs"), newRollingHold(0, "cost")
	run.Lease, run.Meters[0].Hold, run.Meters[0].Spend = 0, 0, 1
	before := getHeapBytes()
	for i := range uint64(runs) {
		run.ID.Seq, call.ID.Seq = 2*i, 2*i+1
		holdAndSettle(t, s, run)
		holdAndSettle(t, s, call)
	}
	if growth := getHeapBytes() - before; growth > 4*runs {
		t.Errorf("the heap grew by %d bytes over %d runs", growth, runs)
	}
	if n := testing.AllocsPerRun(1000, func() { call.ID.Seq++; holdAndSettle(t, s, call) }); n > 0 {
		t.Errorf("%v allocations for a hold and its settle", n)
	}
}

func TestScanDoesNotBlockHolds(t *testing.T) {
	s, seq := New(), 0
	for ; seq < 1000; seq++ {
		holdAndSettle(t, s, newRollingHold(seq, fmt.Sprint("k", seq)))
	}
	seen := map[string]int{}
	err := s.Scan(t.Context(), "k", func(key string, _ *store.Level) bool {
		seen[key]++
		seq++
		holdAndSettle(t, s, newRollingHold(seq, key, fmt.Sprint("new", seq)))
		return true
	})
	if err != nil || len(seen) != 1000 || seq != 2000 {
		t.Fatalf("%d keys in %d calls, %v", len(seen), seq-1000, err)
	}
}

// Several goroutines request each key concurrently, while the index grows and the keys
// of past windows are removed from it.
func TestLimitHoldsWhileTheIndexChanges(t *testing.T) {
	const keys, goroutines = 3000, 4
	now := time.Unix(1e9, 0)
	s := New(WithClock(func() time.Time { return now }))
	for round := range 3 {
		var granted atomic.Int64
		var wg sync.WaitGroup
		for g := range goroutines {
			wg.Go(func() {
				for i := range keys {
					h := newRollingHold(round*keys+i, fmt.Sprint(i+round*keys/2))
					h.ID.Origin, h.Meters[0].Limit = uint64(g), 10
					if s.Hold(t.Context(), h) == nil && h.Outcome == store.Granted {
						granted.Add(1)
					}
				}
			})
		}
		wg.Wait()
		if n := granted.Load(); n != keys {
			t.Fatalf("round %d: %d holds granted on %d keys that allow one each", round, n, keys)
		}
		now = now.Add(2 * time.Hour)
	}
}

func BenchmarkHoldSettle(b *testing.B) {
	for _, c := range []struct{ keys, open int }{{1, 0}, {1, 10_000}, {1000, 0}, {100_000, 0}, {1_000_000, 0}} {
		b.Run(fmt.Sprintf("keys=%d/open=%d", c.keys, c.open), func(b *testing.B) {
			s, h, ctx := New(), newRollingHold(0, "all", "team", ""), b.Context()
			keys := make([]string, c.keys)
			for i := range keys {
				keys[i] = fmt.Sprint("user/", i)
				h.Meters[2].Key = keys[i]
				h.ID.Seq++
				holdAndSettle(b, s, h)
			}
			for i := 0; b.Loop(); i++ {
				h.Meters[2].Key = keys[i*7919%len(keys)]
				h.ID.Seq++
				_ = s.Hold(ctx, h)
				if i >= c.open {
					h.ID.Seq -= uint64(c.open)
					_ = s.Settle(ctx, h)
					h.ID.Seq += uint64(c.open)
				}
			}
		})
	}
}

func TestRefIsOnlyAHint(t *testing.T) {
	now := time.Unix(1e9, 0)
	s, otherStore := New(WithClock(func() time.Time { return now })), New()
	holdAndSettle(t, otherStore, newRollingHold(1, "a"))
	holdAndSettle(t, s, newRollingHold(1, "a"))
	deletedRef := s.FindRef("a")
	now = now.Add(62 * time.Minute)
	holdAndSettle(t, s, newRollingHold(2, "b"))

	for i, ref := range []any{s.FindRef("a"), deletedRef, s.FindRef("b"), otherStore.FindRef("a")} {
		h := newRollingHold(3+i, "a")
		h.Meters[0].Ref = ref
		holdAndSettle(t, s, h)
		if spent, expected := h.Meters[0].Level.Spent, int64(3*(i+1)); spent != expected {
			t.Errorf("ref %d: spent is %d, expected %d", i, spent, expected)
		}
	}
}
