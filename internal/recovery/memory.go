package recovery

import (
	"maps"
	"slices"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/storekey"
)

const (
	maxMeterBytes = 24 << 20
	maxClaimBytes = 4 << 20
	maxNoteBytes  = 4 << 20
	slotBytes     = 32

	maxClosedHolds = 1024
)

// memory is what a process last saw in its store.
type memory struct {
	// version counts observations. An operation that started at or after an entry's
	// version has seen at least what the entry has.
	version uint64

	meters cache[meterState]
	// claims has the meters with a limit of 1, such as used approvals. They are written
	// once, so busy meters must not evict them.
	claims cache[meterState]
	notes  cache[noteState]

	openHolds   map[store.ID]*grantedHold
	pruneAt     int            // the size of openHolds at which to delete abandoned holds
	closedHolds []*grantedHold // the latest, oldest first
}

// operationStart is the state of a Store when it sent an operation.
type operationStart struct {
	version   uint64 // of the memory
	sessionID uint64
	sequence  int64
	sentAt    time.Time
}

// grantedHold is a hold with a lease, and the levels that its grant returned.
type grantedHold struct {
	store.Hold
	start operationStart
}

func newMemory() memory {
	return memory{
		meters:    cache[meterState]{maxBytes: maxMeterBytes},
		claims:    cache[meterState]{maxBytes: maxClaimBytes},
		notes:     cache[noteState]{maxBytes: maxNoteBytes},
		openHolds: map[store.ID]*grantedHold{},
	}
}

// recordHold records the result of h, and returns what recordNotes does.
func (m *memory) recordHold(h *store.Hold, start operationStart) (unobserved []store.Note) {
	if h.Outcome == store.Closed {
		return nil
	}
	m.version++
	isApplied := h.Outcome == store.Granted && !h.Peek
	unobserved = m.recordNotes(h, start)
	if h.Outcome != store.Granted && h.Outcome != store.Refused {
		return unobserved
	}
	for i := range h.Meters {
		o := observation{Meter: &h.Meters[i], now: h.Now, isWrite: isApplied, startVersion: start.version}
		if isApplied {
			o.charged = o.Spend
		}
		m.observeMeter(o)
	}
	if isApplied && h.Lease > 0 {
		m.addOpenHold(h, start)
	}
	return unobserved
}

func (m *memory) recordSettle(h *store.Hold, start operationStart) {
	m.version++
	open := m.openHolds[h.ID]
	if open != nil {
		delete(m.openHolds, h.ID)
		open.Cancel = h.Cancel
		m.closedHolds = append(m.closedHolds[max(len(m.closedHolds)+1-maxClosedHolds, 0):], open)
	}
	for i := range h.Meters {
		o := observation{Meter: &h.Meters[i], now: h.Now, isWrite: true, startVersion: start.version}
		if open != nil && h.Cancel {
			o.charged = -o.Spend
		} else if open != nil {
			o.charged = o.Used
		}
		m.observeMeter(o)
	}
}

func (m *memory) addOpenHold(h *store.Hold, start operationStart) {
	if len(m.openHolds) >= m.pruneAt {
		maps.DeleteFunc(m.openHolds, func(_ store.ID, open *grantedHold) bool {
			return h.Now-open.Now-store.LateSettle.Microseconds() > open.Lease
		})
		m.pruneAt = 2*len(m.openHolds) + 1024
	}
	if m.openHolds[h.ID] == nil {
		m.openHolds[h.ID] = &grantedHold{store.Hold{ID: h.ID, Lease: h.Lease, Now: h.Now, Meters: slices.Clone(h.Meters)}, start}
	}
}

func (m *memory) listHolds() []*grantedHold {
	return slices.AppendSeq(slices.Clone(m.closedHolds), maps.Values(m.openHolds))
}

func (m *memory) observeMeter(o observation) {
	if storekey.IsTotal(o.Key) {
		return
	}
	owner := &m.meters
	state, isCurrent := owner.getEntry(o.Key)
	if state == nil {
		if state, isCurrent = m.claims.getEntry(o.Key); state != nil || o.Limit == 1 {
			owner = &m.claims
		}
	}
	if state == nil {
		if o.Level.Spent == 0 && o.Level.Held == 0 && o.Level.Extra == 0 {
			return
		}
		state = &meterState{limit: store.NoLimit}
	}
	oldCapacity := cap(state.slots)
	state.applyObservation(o, m.version)
	if isCurrent {
		owner.addBytes(slotBytes * (cap(state.slots) - oldCapacity))
	} else {
		owner.putEntry(o.Key, state, slotBytes*cap(state.slots))
	}
}
