package recovery

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"

	"github.com/hardcap-go/hardcap/core/store"
)

// The meters that recoveries use. They are stored data: a change needs a migration.
const (
	keyPrefix = "~recovery|"
	// markerKey counts recoveries.
	markerKey = keyPrefix + "marker"
	// baselinePrefix and a meter's key: see planMeter.
	baselinePrefix    = keyPrefix + "b|"
	baselineRetention = int64(time.Hour / time.Microsecond)
)

const (
	roundTripTimeout = 15 * time.Second
	maxConcurrency   = 128
	maxStepTries     = 20
)

func computeDigest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

func buildBaselineKey(meterKey string) string {
	if len(baselinePrefix)+len(meterKey) > store.MaxKey {
		meterKey = computeDigest(meterKey)
	}
	return baselinePrefix + meterKey
}

// newCounter returns a meter that adds 1 to key, or reads it in a Peek.
func newCounter(key string) store.Meter {
	return store.Meter{Key: key, Limit: store.NoLimit, End: store.Never, Spend: 1}
}

func getLastSlot(l store.Level) store.Slot {
	if len(l.Slots) == 0 {
		return store.Slot{}
	}
	return l.Slots[len(l.Slots)-1]
}

// sendRestore makes one round trip of a recovery. No caller's context applies, because
// all operations wait for the same recovery.
func (s *Store) sendRestore(method func(context.Context, *store.Hold) error, h *store.Hold) error {
	ctx, cancel := context.WithTimeout(context.Background(), roundTripTimeout)
	defer cancel()
	if h.ID == (store.ID{}) {
		h.ID = s.newHoldID()
	}
	return method(ctx, h)
}

// runStep calls try until it reports that its write was applied, or was not needed. Only
// that counts as progress.
func (s *Store) runStep(try func() (isDone bool, err error)) error {
	delays := backoff.ExponentialBackOff{InitialInterval: time.Millisecond, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: 200 * time.Millisecond}
	for range maxStepTries {
		isDone, err := try()
		if err != nil {
			return err
		} else if isDone {
			s.stepCount.Add(1)
			return nil
		}
		time.Sleep(delays.NextBackOff())
	}
	return fmt.Errorf("a write conflicted with other processes %d times", maxStepTries)
}

// restoreMemory writes the memory to the backend, and returns the store's time. It is
// idempotent.
func (s *Store) restoreMemory() (now int64, err error) {
	// The new session needs a write to detect another loss.
	marker := &store.Hold{Meters: []store.Meter{newCounter(markerKey)}}
	if err := s.runStep(func() (bool, error) { return true, s.sendRestore(s.backend.Hold, marker) }); err != nil {
		return 0, err
	}
	// The kill switch comes first: other processes may be admitting calls.
	for key, state := range s.memory.notes.iterateEntries() {
		if err := s.runStep(func() (bool, error) { return s.restoreNote(key, state) }); err != nil {
			return 0, err
		}
	}
	if err := s.restoreHolds(marker.Now); err != nil {
		return 0, err
	}
	return marker.Now, s.restoreMeters()
}

// restoreHolds places the open holds again, so that their settles count, and closes the
// settled holds that a stale copy of the database has open. Neither changes a hold that
// survived. The remembered levels include what these holds have spent, so they spend
// nothing here.
func (s *Store) restoreHolds(now int64) error {
	group, failure := errgroup.WithContext(context.Background())
	group.SetLimit(maxConcurrency)
	for _, original := range s.memory.listHolds() {
		h := &store.Hold{ID: original.ID, Meters: slices.Clone(original.Meters), Cancel: original.Cancel}
		if failure.Err() != nil {
			break
		} else if s.memory.openHolds[h.ID] == original {
			h.Lease = max(original.Lease-(now-original.Now), 1)
			group.Go(func() error { return s.reopenHold(h, original.Now, now) })
			continue
		}
		for i := range h.Meters {
			h.Meters[i].Used = 0
		}
		group.Go(func() error {
			return s.runStep(func() (bool, error) { return true, s.sendRestore(s.backend.Settle, h) })
		})
	}
	return group.Wait()
}

func (s *Store) reopenHold(h *store.Hold, grantedAt, now int64) error {
	for i := range h.Meters {
		m := &h.Meters[i]
		m.Limit, m.Start, m.Spend, m.Extra = store.NoLimit, 0, 0, 0
	}
	return s.runStep(func() (bool, error) {
		h.Meters = slices.DeleteFunc(h.Meters, func(m store.Meter) bool { return m.Expiry(grantedAt) <= max(now, h.Now) })
		err := s.sendRestore(s.backend.Hold, h)
		return h.Outcome != store.Stale, err
	})
}
