package recovery

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/memstore"
)

const hour = int64(time.Hour / time.Microsecond)

// database is a memory store that can be emptied, slowed down and made to fail.
type database struct {
	mu        sync.Mutex
	data      store.Store
	sequences map[uint64]int64
	latency   time.Duration
	writeErr  error
	// interceptHold, if set, is called before each request. If it returns true, it has set the result.
	interceptHold func(*store.Hold) bool
}

func newDatabase() *database {
	d := new(database)
	d.loseData()
	return d
}

func (d *database) loseData() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.data, d.sequences = memstore.New(memstore.WithClock(time.Now)), map[uint64]int64{}
}

func (d *database) setWriteError(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.writeErr = err
}

func (d *database) openStore() *Store {
	c := &connection{database: d, session: NewSession()}
	return New(c, c.session)
}

// connection is a Backend that supports only Hold and Settle.
type connection struct {
	Backend
	*database
	session *Session
}

func (c *connection) Hold(ctx context.Context, h *store.Hold) error {
	return c.sendRequest(ctx, store.Store.Hold, h)
}

func (c *connection) Settle(ctx context.Context, h *store.Hold) error {
	return c.sendRequest(ctx, store.Store.Settle, h)
}

func (c *connection) sendRequest(ctx context.Context, method func(store.Store, context.Context, *store.Hold) error, h *store.Hold) error {
	if time.Sleep(c.latency); c.interceptHold != nil && c.interceptHold(h) {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	id, sequence := c.session.GetPosition()
	if c.sequences[id] < sequence {
		return LossError{c.sequences[id]}
	} else if c.writeErr != nil {
		return c.writeErr
	}
	if err := method(c.data, ctx, h); err != nil || h.Peek || h.Outcome > store.Granted {
		return err
	}
	c.sequences[id]++
	return c.session.RecordWrite(id, c.sequences[id], h.Now)
}

func newMeter(key string, limit, spend int64) store.Meter {
	return store.Meter{Key: key, Limit: limit, End: store.Never, Spend: spend}
}

func sendHold(t *testing.T, s *Store, lease int64, meters ...store.Meter) *store.Hold {
	t.Helper()
	h := &store.Hold{ID: s.newHoldID(), Lease: lease, Meters: meters}
	if err := s.Hold(t.Context(), h); err != nil {
		t.Fatal(err)
	}
	return h
}

func readLevel(t *testing.T, s *Store, key string) store.Level {
	t.Helper()
	h := &store.Hold{Peek: true, Meters: []store.Meter{newMeter(key, store.NoLimit, 0)}}
	if err := s.Hold(t.Context(), h); err != nil {
		t.Fatal(err)
	}
	return h.Meters[0].Level
}

func assertEqual[T comparable](t *testing.T, label string, got, expected T) {
	t.Helper()
	if got != expected {
		t.Fatalf("%s: got %v, expected %v", label, got, expected)
	}
}

// A process that saw every operation restores exactly what a store without losses has.
func TestRestoredLevelsEqualTheReference(t *testing.T) {
	for seed := range uint64(5) {
		synctest.Test(t, func(t *testing.T) {
			d, random := newDatabase(), rand.New(rand.NewPCG(seed, 0))
			stores := []*Store{d.openStore(), newDatabase().openStore()}
			for step := range 1000 {
				time.Sleep(time.Duration(random.IntN(300)) * time.Second)
				start := time.Now().Truncate(time.Hour).UnixMicro()
				m := []store.Meter{{Key: "rolling", Span: 5 * hour}, {Key: "fixed", Start: start, End: start + hour}, {Key: "forever", End: store.Never}}[random.IntN(3)]
				m.Limit, m.Spend, m.Hold, m.Used = 300, random.Int64N(3), 10, random.Int64N(12)
				isGrant, isCancelled, lossPoint := random.IntN(20) == 0, random.IntN(10) == 0, random.IntN(40)
				if isGrant {
					m.Limit, m.Extra, m.Spend, m.Hold, m.Used, isCancelled = store.NoLimit, 50, 0, 0, 0, false
				}
				var levels []string
				for _, s := range stores {
					if s == stores[0] && lossPoint == 0 {
						d.loseData()
					}
					h := sendHold(t, s, hour, m)
					if s == stores[0] && lossPoint == 1 {
						d.loseData()
					}
					if h.Cancel = isCancelled; h.Outcome == store.Granted {
						assertEqual(t, "error", s.Settle(t.Context(), h), nil)
					}
					levels = append(levels, fmt.Sprint(h.Outcome, h.Meters[0].Level.Spent, h.Meters[0].Level.Held, h.Meters[0].Level.Extra))
				}
				assertEqual(t, fmt.Sprintf("seed %d, step %d, %s", seed, step, m.Key), levels[0], levels[1])
			}
		})
	}
}

func TestConcurrentRestoresAgree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDatabase()
		d.latency = time.Millisecond
		stores := []*Store{d.openStore(), d.openStore(), d.openStore(), d.openStore()}
		for _, s := range stores {
			sendHold(t, s, 0, newMeter("shared", 100, 5))
			sendHold(t, s, 0, store.Meter{Key: "shared", Limit: store.NoLimit, End: store.Never, Extra: 3})
		}
		d.loseData()
		var wg sync.WaitGroup
		for _, s := range stores {
			wg.Go(func() { sendHold(t, s, 0, newMeter("shared", 100, 1)) })
		}
		wg.Wait()
		level := readLevel(t, stores[0], "shared")
		assertEqual(t, "spent and extra", [2]int64{level.Spent, level.Extra}, [2]int64{24, 12})
	})
}

func TestHoldsOfOtherProcessesAreReservedTemporarily(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDatabase()
		busy, other := d.openStore(), d.openStore()
		sendHold(t, busy, hour, store.Meter{Key: "a", Limit: 10, End: store.Never, Hold: 7})
		sendHold(t, other, 0, newMeter("a", 10, 2))
		d.loseData()
		assertEqual(t, "outcome", sendHold(t, other, 0, newMeter("a", 10, 2)).Outcome, store.Refused)
		time.Sleep(time.Minute)
		level := readLevel(t, other, "a")
		assertEqual(t, "spent and held", [2]int64{level.Spent, level.Held}, [2]int64{2, 0})
		assertEqual(t, "held after its process restores", readLevel(t, busy, "a").Held, 7)
	})
}

func TestInterruptedRecoveryIsRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDatabase()
		s := d.openStore()
		for i := range 4 * metersPerRestore {
			sendHold(t, s, 0, newMeter(fmt.Sprint(i), 10, 3))
		}
		d.loseData()
		d.writeErr = errors.New("read-only")
		assertEqual(t, "write error", errors.Is(s.Hold(t.Context(), &store.Hold{}), d.writeErr), true)

		d.writeErr, d.latency = nil, time.Second
		ctx, cancel := context.WithTimeout(t.Context(), 4500*time.Millisecond)
		defer cancel()
		assertEqual(t, "timeout", errors.Is(s.Hold(ctx, &store.Hold{}), ErrInProgress), true)
		d.loseData()
		for _, key := range []string{"0", fmt.Sprint(4*metersPerRestore - 1)} {
			assertEqual(t, key, readLevel(t, s, key).Spent, 3)
		}
	})
}

// Another process writes a note at each round trip of the recovery in turn.
func TestRecoveryKeepsAConcurrentNoteWrite(t *testing.T) {
	for delay := time.Duration(0); delay < 8*time.Millisecond; delay += 300 * time.Microsecond {
		synctest.Test(t, func(t *testing.T) {
			d := newDatabase()
			d.latency = time.Millisecond
			restorer, writer := d.openStore(), d.openStore()
			assertEqual(t, "error", restorer.Put(t.Context(), store.Note{Key: "kill", Value: "old"}), nil)
			d.loseData()
			var wg sync.WaitGroup
			wg.Go(func() {
				time.Sleep(max(delay-2*time.Millisecond, 0))
				assertEqual(t, "error", writer.Put(t.Context(), store.Note{Key: "kill", Value: "new"}), nil)
			})
			time.Sleep(max(2*time.Millisecond-delay, 0))
			readLevel(t, restorer, "a")
			wg.Wait()
			h := &store.Hold{Peek: true, Unless: []string{"kill"}}
			assertEqual(t, "error", writer.Hold(t.Context(), h), nil)
			assertEqual(t, fmt.Sprint("the note, with a delay of ", delay), h.Blocker.Value, "new")
		})
	}
}

func TestRecoveryFinishesDuringContinuousNoteWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDatabase()
		d.latency = time.Millisecond
		restorer, writer := d.openStore(), d.openStore()
		sendHold(t, restorer, 0, newMeter("a", 10, 3))
		assertEqual(t, "error", restorer.Put(t.Context(), store.Note{Key: "kill", Value: "set"}), nil)
		d.loseData()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		var wg sync.WaitGroup
		for i := range 8 {
			wg.Go(func() {
				for time.Sleep(time.Duration(i) * 300 * time.Microsecond); ctx.Err() == nil; {
					assertEqual(t, "error", writer.Put(t.Context(), store.Note{Key: "checkpoint", Value: "v"}), nil)
				}
			})
		}
		assertEqual(t, "spent", readLevel(t, restorer, "a").Spent, 3)
		assertEqual(t, "the writers' context", ctx.Err(), nil)
		cancel()
		wg.Wait()
	})
}

// sendUntilResult repeats a hold during a recovery, as a guard does, for at most an hour.
func sendUntilResult(t *testing.T, s *Store, timeout time.Duration) (err error) {
	for start := time.Now(); time.Since(start) < time.Hour; {
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		err = s.Hold(ctx, &store.Hold{Peek: true})
		if cancel(); !errors.Is(err, ErrInProgress) {
			break
		}
	}
	return err
}

func TestRecoveryWithoutProgressFails(t *testing.T) {
	for name, intercept := range map[string]func(d *database, h *store.Hold) bool{
		"a note's write is refused": func(_ *database, h *store.Hold) bool {
			h.Outcome = store.Refused
			return h.Then.Key != ""
		},
		"a meter's write is refused": func(_ *database, h *store.Hold) bool {
			h.Outcome = store.Refused
			return !h.Peek && len(h.Meters) > 1 && h.Then.Key == ""
		},
		"every restore is lost": func(d *database, h *store.Hold) bool {
			if len(h.Meters) == 0 && len(h.Unless) == 0 {
				d.loseData()
			}
			return false
		},
	} {
		for _, timeout := range []time.Duration{250 * time.Millisecond, time.Minute} {
			runWithDatabase(t, fmt.Sprint(name, ", ", timeout), func(t *testing.T, d *database) {
				s, requestCount, start := d.openStore(), new(atomic.Int64), time.Now()
				sendHold(t, s, 0, newMeter("a", 10, 3))
				writeSwitch(t, s, "abuse")
				d.loseData()
				d.latency = 100 * time.Millisecond
				d.interceptHold = func(h *store.Hold) bool {
					requestCount.Add(1)
					return time.Since(start) < time.Hour && intercept(d, h)
				}
				err := sendUntilResult(t, s, timeout)
				if time.Sleep(time.Minute); err == nil || errors.Is(err, ErrInProgress) || requestCount.Load() > 100 {
					t.Errorf("got %v after %d requests, expected a failed recovery", err, requestCount.Load())
				}
				time.Sleep(time.Hour)
				assertEqual(t, "spent", readLevel(t, s, "a").Spent, 3)
				assertEqual(t, "kill", readSwitch(t, s), "abuse")
			})
		}
	}
}

func TestRestoresOfDifferentKeysDoNotConflict(t *testing.T) {
	runWithDatabase(t, "", func(t *testing.T, d *database) {
		stores := []*Store{d.openStore(), d.openStore(), d.openStore()}
		for i := range 3 * 4 * metersPerRestore {
			sendHold(t, stores[i%3], 0, newMeter(fmt.Sprint(i), 10, 3))
		}
		d.loseData()
		var wg sync.WaitGroup
		start := time.Now()
		for _, s := range stores {
			wg.Go(func() { assertEqual(t, "error", sendUntilResult(t, s, time.Minute), nil) })
		}
		wg.Wait()
		assertEqual(t, "round trips", int(time.Since(start)/d.latency), 11)
	})
}

func TestExpiredSessionIsNotALoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDatabase()
		s := d.openStore()
		sendHold(t, s, 0, newMeter("a", 10, 3))
		time.Sleep(8 * 24 * time.Hour)
		clear(d.sequences)
		h := sendHold(t, s, 0, newMeter("a", 10, 3))
		assertEqual(t, "spent and LostAfter", [2]int64{h.Meters[0].Level.Spent, h.LostAfter}, [2]int64{6, 0})
	})
}

func TestMemoryIsBounded(t *testing.T) {
	getHeapBytes := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	m, before, padding := newMemory(), getHeapBytes(), strings.Repeat("x", 84)
	observeKey := func(key string, limit int64) {
		m.recordHold(&store.Hold{Outcome: store.Granted, Meters: []store.Meter{{Key: key, Limit: limit, End: store.Never, Level: store.Level{Spent: 1}}}}, operationStart{version: m.version})
	}
	observeKey("approval", 1)
	const keyCount = 400_000 // just before a generation is evicted
	for i := range keyCount {
		observeKey(fmt.Sprint(padding, i), 100)
	}
	if size := getHeapBytes() - before; size > 60<<20 {
		t.Errorf("the memory has %d MB", size>>20)
	}
	for i := range 5000 {
		observeKey(fmt.Sprint(padding, keyCount+i), 100)
	}
	oldest, _ := m.meters.getEntry(fmt.Sprint(padding, keyCount+5000-100_000))
	approval, _ := m.claims.getEntry("approval")
	assertEqual(t, "the last 100,000 keys and the approval are remembered", oldest != nil && approval != nil, true)
}
