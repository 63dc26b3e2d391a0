package recovery

import (
	"context"
	"slices"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
)

// Two kinds of meter order the states that processes remember of a note. Each slot
// expires a fixed retention after the time that it records.
const (
	// timestampPrefix and a note's digest: the last slot has the time of the latest write,
	// or when the state that was restored last had been seen.
	timestampPrefix    = keyPrefix + "n|"
	timestampRetention = int64(90 * 24 * time.Hour / time.Microsecond)
	// observationPrefix and the digest of a note with its value: the first slot has a time
	// by which that value had been written.
	observationPrefix    = keyPrefix + "o|"
	observationRetention = SessionRetention

	maxReplacedValues = 8
)

func newTimestampMeter(noteKey string, at int64) store.Meter {
	m := newCounter(timestampPrefix + computeDigest(noteKey))
	m.End = at + timestampRetention
	return m
}

func newObservationMeter(n store.Note, at int64) store.Meter {
	m := newCounter(observationPrefix + computeDigest(n.Key+"\x00"+n.Value))
	m.End = at + observationRetention
	return m
}

// noteState is the last seen state of a note.
type noteState struct {
	value    string   // empty if absent
	replaced []string // the digests of the latest earlier values
	// seenAt is when value was last seen. It errs early for an absent note and late for a
	// present one, so that a read that was concurrent with a kill cannot outrank it.
	seenAt int64
	// needsObservation is set until the store has an observation of value. That write also
	// lets the session detect the loss of a note that it has only read.
	needsObservation bool
	version          uint64
}

// recordNotes records the notes that h read or wrote. It returns those that it read whose
// observation is unwritten.
func (m *memory) recordNotes(h *store.Hold, start operationStart) (unobserved []store.Note) {
	isWritten := h.Outcome == store.Granted && !h.Peek && h.Then.Key != ""
	for _, key := range h.Unless {
		seen, seenAt := store.Note{Key: key}, h.Now-time.Since(start.sentAt).Microseconds()
		if key == h.Blocker.Key {
			seen, seenAt = h.Blocker, h.Now
		}
		if (!isWritten || key != h.Then.Key) && m.observeNote(seen, seenAt, start.version) {
			unobserved = append(unobserved, seen)
		}
		if key == h.Blocker.Key {
			break
		}
	}
	if isWritten {
		m.setNote(h.Then, h.Now)
	}
	return unobserved
}

// observeNote records a note that an operation read, and reports whether it needs an observation.
func (m *memory) observeNote(n store.Note, seenAt int64, startVersion uint64) bool {
	state, isCurrent := m.notes.getEntry(n.Key)
	if state == nil || state.value != n.Value && startVersion >= state.version {
		return m.setNote(n, seenAt).needsObservation
	}
	if !isCurrent {
		m.notes.putEntry(n.Key, state, len(state.value))
	}
	if state.value != n.Value { // the read may be older than state
		return false
	}
	state.seenAt = max(state.seenAt, seenAt)
	return state.needsObservation
}

func (m *memory) setNote(n store.Note, seenAt int64) *noteState {
	state := &noteState{value: n.Value, seenAt: seenAt, needsObservation: n.Value != "", version: m.version}
	if old, _ := m.notes.getEntry(n.Key); old != nil {
		if state.replaced = old.replaced; old.value != "" {
			state.replaced = append(old.replaced[max(len(old.replaced)+1-maxReplacedValues, 0):], computeDigest(old.value))
			state.needsObservation = true
		}
	}
	m.notes.putEntry(n.Key, state, len(n.Value))
	return state
}

// writeObservations records in the store that notes were read at the time at. After an
// error, the next read of each note repeats it.
func (s *Store) writeObservations(ctx context.Context, notes []store.Note, at int64) {
	h := &store.Hold{ID: s.newHoldID()}
	for _, n := range notes {
		h.Meters = append(h.Meters, newObservationMeter(n, at))
	}
	_ = s.runOperation(ctx, func() error { return s.backend.Hold(ctx, h) }, func(operationStart) {
		for _, n := range notes {
			if state, _ := s.memory.notes.getEntry(n.Key); state != nil && state.value == n.Value {
				state.needsObservation = false
			}
		}
	})
}

// sendNoteWrite sends a hold that writes a note, together with the note's timestamp, so
// that no recovery can overwrite it with an earlier state.
func (s *Store) sendNoteWrite(ctx context.Context, h *store.Hold) error {
	meters := h.Meters
	defer func() { h.Meters = meters }()
	now, resolution := s.estimateStoreTime(), s.getTimestampResolution(h.Then)
	for ; ; now = h.Now {
		timestamp := newTimestampMeter(h.Then.Key, now-now%resolution)
		h.Meters = append(slices.Clip(meters), timestamp)
		err := s.backend.Hold(ctx, h)
		if copy(meters, h.Meters); err != nil || h.Outcome != store.Stale || timestamp.End > h.Now {
			return err
		}
	}
}

// estimateStoreTime returns a lower bound of the store's time. Without a recent reading it
// returns 0, for which the store reports a timestamp as stale, with its time.
func (s *Store) estimateStoreTime() int64 {
	const maxAge = time.Minute // bounds the drift between the clocks
	s.mu.Lock()
	defer s.mu.Unlock()
	if age := time.Since(s.clockReadAt); age < maxAge {
		return s.clock + age.Microseconds()
	}
	return 0
}

// getTimestampResolution returns a day if this process is writing the same value again, as
// guards with different policies do every second. Each distinct timestamp adds a slot.
func (s *Store) getTimestampResolution(n store.Note) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if state, _ := s.memory.notes.getEntry(n.Key); state != nil && n.Value != "" && state.value == n.Value {
		return (24 * time.Hour).Microseconds()
	}
	return 1
}

// restoreNote writes state, unless some process has written or seen another state later.
// It reports false if a concurrent write requires another try.
func (s *Store) restoreNote(key string, state *noteState) (isDone bool, err error) {
	// The timestamp is the version of a compare-and-swap, so it is read first. A blocked
	// hold has no levels, so the note takes a read of its own.
	timestamp := newTimestampMeter(key, state.seenAt)
	level, err := s.readLevel(timestamp.Key)
	if err != nil || getLastSlot(level).Expires > timestamp.End {
		return true, err
	}
	stored := &store.Hold{Peek: true, Unless: []string{key}}
	if err := s.sendRestore(s.backend.Hold, stored); err != nil {
		return false, err
	}
	timestamp.Limit, timestamp.End = level.Spent+1, max(timestamp.End, stored.Now+baselineRetention) // a meter cannot end in the past
	write := &store.Hold{Meters: []store.Meter{timestamp}, Then: store.Note{Key: key, Value: state.value}}
	if state.value != "" {
		if observation := newObservationMeter(write.Then, state.seenAt); observation.End > stored.Now {
			write.Meters = append(write.Meters, observation)
		}
	} else if isObsolete, err := s.isObsolete(stored.Blocker, state); err != nil {
		return false, err
	} else if !isObsolete {
		write.Then = store.Note{}
	}
	err = s.sendRestore(s.backend.Hold, write)
	return write.Outcome == store.Granted, err
}

// isObsolete reports whether stored is known to have been written before its note was seen
// to be absent. A timestamp cannot prove that: it is a lower bound, and older releases
// write none.
func (s *Store) isObsolete(stored store.Note, absent *noteState) (bool, error) {
	if stored.Value == "" || slices.Contains(absent.replaced, computeDigest(stored.Value)) {
		return stored.Value != "", nil
	}
	observation := newObservationMeter(stored, absent.seenAt)
	level, err := s.readLevel(observation.Key)
	return len(level.Slots) > 0 && level.Slots[0].Expires < observation.End, err
}

func (s *Store) readLevel(key string) (store.Level, error) {
	h := &store.Hold{Peek: true, Meters: []store.Meter{newCounter(key)}}
	err := s.sendRestore(s.backend.Hold, h)
	return h.Meters[0].Level, err
}
