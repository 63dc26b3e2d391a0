// Package memstore stores budgets in the memory of one process.
package memstore

import (
	"context"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/ledger"
	"github.com/hardcap-go/hardcap/internal/storekey"
)

// DefaultMaxKeys is the default maximum number of meters in a store.
const DefaultMaxKeys = 4_000_000

// Store is a [store.Store] in memory. It starts no goroutine: each operation deletes a
// few expired entries.
type Store struct {
	maxKeys int

	meters meterIndex

	mu            sync.Mutex
	clock         clock
	pages         map[store.ID]*ledger.Page
	pageID        store.ID // the latest operation's page, which the next often shares
	page          *ledger.Page
	meterExpiries expiryQueue[*meter]
	pageExpiries  expiryQueue[store.ID]
	notes         map[string]string
	logs          map[string][]string
}

var _ store.Store = (*Store)(nil)

// Option configures [New].
type Option func(*Store)

// WithClock replaces the clock that is used for windows and leases.
func WithClock(now func() time.Time) Option { return func(s *Store) { s.clock.custom = now } }

// WithMaxKeys bounds the number of meters. When that many are live, a hold
// that needs another fails.
func WithMaxKeys(n int) Option { return func(s *Store) { s.maxKeys = n } }

// New returns an empty store.
func New(opts ...Option) *Store {
	s := &Store{
		maxKeys: DefaultMaxKeys,
		clock:   clock{started: time.Now()},
		meters:  meterIndex{seed: maphash.MakeSeed()},
		pages:   map[store.ID]*ledger.Page{},
		notes:   map[string]string{},
		logs:    map[string][]string{},
	}
	for _, opt := range opts {
		opt(s)
	}
	return s
}

// inlineMeterCount is how many meters an operation can have without allocating.
const inlineMeterCount = 8

// FindRef returns a value for store.Meter.Ref with which Hold needs no lookup of key. It
// is only a hint: the meter may not exist yet, or may be deleted later.
func (s *Store) FindRef(key string) any { return s.meters.findMeter(key) }

// Hold implements [store.Store].
func (s *Store) Hold(ctx context.Context, h *store.Hold) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	t := s.clock.readMonotonic()
	s.meters.setRefs(h.Meters) // before locking, so that concurrent callers do so in parallel
	s.mu.Lock()
	err := s.holdLocked(h, s.clock.toUnixMicros(t))
	s.mu.Unlock()
	return err
}

func (s *Store) holdLocked(h *store.Hold, now int64) error {
	s.sweepLocked(now, len(h.Meters)+2)
	meters := slices.Grow(make([]*ledger.Meter, 0, inlineMeterCount), len(h.Meters))[:len(h.Meters)]
	missingCount := s.resolveMetersLocked(h.Meters, meters)
	for s.exceedsMaxKeysLocked(h, missingCount) && s.meterExpiries.isDue(now) {
		s.sweepLocked(now, missingCount)
		missingCount = s.resolveMetersLocked(h.Meters, meters)
	}
	if !ledger.CheckHold(h, now, s.findPageLocked(h.ID), meters, s.notes) {
		return nil
	}
	if s.exceedsMaxKeysLocked(h, missingCount) {
		h.Outcome = 0
		return fmt.Errorf("hardcap: the memory store is full of live keys (at most %d): raise WithMaxKeys, or use a database store", s.maxKeys)
	}
	for i := 0; missingCount > 0; i++ {
		if request := &h.Meters[i]; meters[i] == nil {
			m := s.meters.addLocked(strings.Clone(request.Key))
			s.meterExpiries.pushKey(request.Expiry(now), m)
			request.Ref, meters[i], missingCount = m, &m.Meter, missingCount-1
		}
	}
	if s.page == nil {
		s.addPageLocked(now)
	}
	ledger.ApplyHold(h, s.page, meters)
	if h.Then.Key != "" {
		s.putNoteLocked(h.Then)
	}
	return nil
}

// exceedsMaxKeysLocked reports whether the store has no room for h's missing meters.
func (s *Store) exceedsMaxKeysLocked(h *store.Hold, missingCount int) bool {
	return missingCount > 0 && s.meters.size+missingCount > s.maxKeys && !storekey.IsTotal(h.Meters[0].Key)
}

// Settle implements [store.Store].
func (s *Store) Settle(ctx context.Context, h *store.Hold) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	t := s.clock.readMonotonic()
	s.mu.Lock()
	now := s.clock.toUnixMicros(t)
	s.sweepLocked(now, 2)
	meters := slices.Grow(make([]*ledger.Meter, 0, inlineMeterCount), len(h.Meters))[:len(h.Meters)]
	s.resolveMetersLocked(h.Meters, meters)
	if s.findPageLocked(h.ID) == nil {
		s.addPageLocked(now)
	}
	ledger.SettleHold(h, now, s.page, meters)
	s.mu.Unlock()
	return nil
}

// resolveMetersLocked sets meters to the current meter for each of requests, or nil if it
// does not exist, and counts the nils.
func (s *Store) resolveMetersLocked(requests []store.Meter, meters []*ledger.Meter) (missingCount int) {
	for i := range requests {
		request := &requests[i]
		m, _ := request.Ref.(*meter)
		if m == nil || m.owner != &s.meters { // not found, removed, or from another store
			m = s.meters.findMeter(request.Key)
		}
		if m == nil {
			meters[i], missingCount = nil, missingCount+1
		} else {
			meters[i] = &m.Meter
		}
	}
	return missingCount
}

// findPageLocked sets s.page to the page of id, or nil, and returns it.
func (s *Store) findPageLocked(id store.ID) *ledger.Page {
	if id = ledger.GetPageID(id); s.page == nil || id != s.pageID {
		s.pageID, s.page = id, s.pages[id]
	}
	return s.page
}

func (s *Store) addPageLocked(now int64) {
	s.page = new(ledger.Page)
	s.pages[s.pageID] = s.page
	s.pageExpiries.pushKey(now+ledger.Retention, s.pageID)
}

// Scan implements [store.Store]. It locks the mutex only to copy one shard at a time.
func (s *Store) Scan(ctx context.Context, prefix string, yield func(string, *store.Level) bool) error {
	type entry struct {
		key   string
		level store.Level
	}
	var entries []entry
	for shard := range uint64(shardCount) {
		if s.meters.buckets[shard].Load() == nil {
			continue
		}
		n := 0
		err := s.runWithLock(ctx, func() {
			now, size := s.clock.toUnixMicros(s.clock.readMonotonic()), s.meters.sizes[shard]
			entries = slices.Grow(entries[:0], size)[:size]
			for m := range s.meters.iterateShardLocked(shard) {
				if strings.HasPrefix(m.key, prefix) && m.ReadSnapshot(now, &entries[n].level) {
					entries[n].key = m.key
					n++
				}
			}
		})
		if err != nil {
			return err
		}
		for i := range entries[:n] {
			if !yield(entries[i].key, &entries[i].level) {
				return nil
			}
		}
	}
	return ctx.Err()
}
