package recovery

import (
	"cmp"
	"slices"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
)

const (
	metersPerRestore = 500

	// Other processes place their open holds again when they next use the store. Until
	// then, for heldPlaceholderDuration, a placeholder holds what they were seen to hold
	// within the last maxHeldAge.
	heldPlaceholderDuration = int64(15 * time.Second / time.Microsecond)
	maxHeldAge              = int64(3 * time.Minute / time.Microsecond)
)

type pendingMeter struct {
	key string
	*meterState
	maxSurviving int64 // an upper bound of the spend that survived the loss
}

// findMaxSurviving returns, by key, the least spend that a lost hold found. Any more in the
// store was added after the loss, by processes that have not noticed it.
func (s *Store) findMaxSurviving() map[string]int64 {
	bounds := map[string]int64{}
	for _, h := range s.memory.listHolds() {
		if h.start.sessionID != s.lostSessionID || h.start.sequence < s.storedSequence {
			continue
		}
		for _, m := range h.Meters {
			spent := max(m.Level.Spent-m.Spend, 0)
			if bound, exists := bounds[m.Key]; !exists || spent < bound {
				bounds[m.Key] = spent
			}
		}
	}
	return bounds
}

// restoreMeters raises every remembered meter to its remembered level. The most recently
// used come first. The others follow in order of key, which suits a B-tree.
func (s *Store) restoreMeters() error {
	var pending []pendingMeter
	bounds := s.findMaxSurviving()
	for _, meters := range []*cache[meterState]{&s.memory.claims, &s.memory.meters} {
		for key, state := range meters.iterateEntries() {
			bound, exists := bounds[key]
			if !exists {
				bound = store.MaxAmount
			}
			pending = append(pending, pendingMeter{key, state, bound})
		}
	}
	slices.SortFunc(pending, func(a, b pendingMeter) int { return cmp.Compare(b.version, a.version) })
	slices.SortFunc(pending[min(len(pending), metersPerRestore):], func(a, b pendingMeter) int { return cmp.Compare(a.key, b.key) })
	for chunk := range slices.Chunk(pending, metersPerRestore) {
		for len(chunk) > 0 {
			if err := s.runStep(func() (isApplied bool, err error) {
				chunk, isApplied, err = s.raiseMeters(chunk)
				return isApplied, err
			}); err != nil {
				return err
			}
		}
	}
	return nil
}

// raiseMeters reads the meters of chunk and raises one slot of each. It returns those
// that need another write, which is all of them unless this one was applied.
func (s *Store) raiseMeters(chunk []pendingMeter) (remaining []pendingMeter, isApplied bool, err error) {
	read := &store.Hold{Peek: true}
	for _, m := range chunk {
		read.Meters = append(read.Meters, newCounter(m.key), newCounter(buildBaselineKey(m.key)))
	}
	if err := s.sendRestore(s.backend.Hold, read); err != nil {
		return chunk, false, err
	}
	write := new(store.Hold)
	for i, m := range chunk {
		if isComplete := m.planMeter(write, read.Meters[2*i].Level, read.Meters[2*i+1], read.Now); !isComplete {
			remaining = append(remaining, m)
		}
	}
	if len(write.Meters) == 0 {
		return nil, true, nil
	}
	if err := s.sendRestore(s.backend.Hold, write); err != nil || write.Outcome != store.Granted {
		return chunk, false, err
	}
	return remaining, true, nil
}

// planMeter adds to write the next charge that raises the stored level to the remembered
// one, and reports whether it is the last.
//
// Processes remember different levels, and the store must end with their maximum plus
// what has been spent since the first of them restored. So the first records a baseline:
// a slot whose expiry gives its time, and whose amount is 1 plus the maximum so far. A
// process that saw the meter before that time adds what it saw above the baseline.
// Each restore adds to the sum of the baseline's slots, so a limit on that sum makes the
// write a compare-and-swap.
func (m pendingMeter) planMeter(write *store.Hold, stored store.Level, baseline store.Meter, now int64) (isComplete bool) {
	m.removeExpired(now)
	spent := sumSlots(m.slots, getSpent)
	isHeld := m.held > 0 && now-m.observedAt < maxHeldAge
	if len(m.slots) == 0 && !isHeld {
		return true
	}
	restored := stored.Spent
	if slot := getLastSlot(baseline.Level); slot.Expires-baselineRetention > m.observedAt {
		restored, baseline.End, baseline.Spend = slot.Spent-1, slot.Expires, 0
	} else {
		// The bound does not apply if another process may have restored already.
		if slot.Expires-baselineRetention < m.observedAt && now < m.observedAt+baselineRetention {
			restored = min(restored, m.maxSurviving)
		}
		baseline.End, baseline.Spend = max(now+baselineRetention, slot.Expires+1), restored+1
	}
	missingSpent := spent - min(restored, stored.Spent)
	missingExtra := sumSlots(m.slots, getExtra) - stored.Extra
	missingHeld := spent + m.held - stored.Spent - stored.Held
	if !isHeld || restored > spent { // a process that saw more has restored
		missingHeld = 0
	}

	charge := store.Meter{Key: m.key, Limit: m.limit}
	switch {
	case missingSpent > 0:
		charge.End, charge.Spend = m.findShortfall(getSpent, stored.Slots, missingSpent)
	case missingExtra > 0:
		charge.End, charge.Extra = m.findShortfall(getExtra, stored.Slots, missingExtra)
	case missingHeld > 0: // the slot expires before the lease, so the amount is never spent
		charge.End, charge.Hold, write.Lease = now+heldPlaceholderDuration, min(missingHeld, store.MaxAmount), 2*heldPlaceholderDuration
	}
	if stored.Spent+stored.Held+charge.Spend+charge.Hold > charge.Limit+stored.Extra {
		charge.Limit = store.NoLimit // the limit is passed only so that Scan reports it
	}
	if baseline.Spend = min(baseline.Spend+charge.Spend, store.MaxAmount); charge.End != 0 {
		write.Meters = append(write.Meters, charge)
		if baseline.Spend == 0 { // an earlier slot changes the version, and not the maximum
			baseline.End, baseline.Spend = baseline.End-1, 1
		}
	}
	if baseline.Spend > 0 {
		if version := baseline.Level.Spent + baseline.Spend; version <= store.MaxAmount {
			baseline.Limit = version
		}
		baseline.Level = store.Level{}
		write.Meters = append(write.Meters, baseline)
	}
	isSaturated := stored.Spent+charge.Spend >= store.MaxAmount
	return isSaturated || missingSpent <= charge.Spend && missingExtra <= charge.Extra && missingHeld <= charge.Spend+charge.Hold
}

// findShortfall returns the expiry of the latest remembered slot that has more than its
// stored counterpart, and how much of missing belongs in it.
func (m pendingMeter) findShortfall(getAmount func(*store.Slot) *int64, stored []store.Slot, missing int64) (expires, amount int64) {
	for i := len(m.slots) - 1; i >= 0; i-- {
		slot := &m.slots[i]
		amount = *getAmount(slot)
		if j, exists := findSlot(stored, slot.Expires); exists {
			amount -= *getAmount(&stored[j])
		}
		if amount > 0 {
			return slot.Expires, min(amount, missing)
		}
	}
	return m.slots[len(m.slots)-1].Expires, missing
}
