// Package recovery repairs a durable store after its database loses data.
//
// A [Store] wraps a [Backend] and remembers the results of its operations. When the
// backend's [Session] detects a loss, the Store suspends all operations and writes back
// what it remembers, with ordinary holds.
package recovery

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/batch"
)

var (
	// ErrUnrestored wraps the error of an operation that waited for a recovery which failed
	// or did not finish.
	ErrUnrestored = errors.New("restoring lost data")
	// ErrInProgress is the ErrUnrestored of a context that ended while the recovery was
	// making progress. The operation can be repeated.
	ErrInProgress = fmt.Errorf("%w, still in progress", ErrUnrestored)
)

// reportDuration is how long results carry Hold.LostAfter after a recovery.
const reportDuration = int64(24 * time.Hour / time.Microsecond)

// maxConsecutiveLosses is how many recoveries an operation waits for, if the database
// keeps losing what they write.
const maxConsecutiveLosses = 4

// Backend is a [store.Store] without Put, whose holds and settles check a [Session]. It
// records the ID of a hold that has a Then, and applies the settles of [batch.WithSettles].
type Backend interface {
	Hold(ctx context.Context, h *store.Hold) error
	Settle(ctx context.Context, h *store.Hold) error
	Scan(ctx context.Context, prefix string, yield func(key string, l *store.Level) bool) error
	Notes(ctx context.Context, prefix string) ([]store.Note, error)
	Append(ctx context.Context, log string, keep int, entries []string) error
	Tail(ctx context.Context, log string, n int) ([]string, error)
}

// Store is a [store.Store] that recovers from data loss.
type Store struct {
	backend      Backend
	session      *Session
	holdOrigin   uint64
	holdSequence atomic.Uint64
	operations   sync.WaitGroup // in the backend; none is added while isLost is set
	stepCount    atomic.Int64   // of completed steps of recoveries

	mu          sync.Mutex
	memory      memory // while isLost is set and operations is zero, only the attempt uses it
	isLost      bool
	lossCount   int      // since an operation last succeeded
	attempt     *attempt // nil unless a recovery is running
	lostAfter   int64    // see store.Hold.LostAfter
	recoveredAt int64
	clock       int64 // the store's time in the latest result
	clockReadAt time.Time

	// These describe the session whose loss is being repaired.
	lostSessionID  uint64 // 0 until the first attempt
	lastWriteAt    int64
	storedSequence int64
}

// attempt is one run of a recovery.
type attempt struct {
	done chan struct{}
	err  error
}

// New returns a store on backend, which must use session.
func New(backend Backend, session *Session) *Store {
	return &Store{backend: backend, session: session, holdOrigin: rand.Uint64(), memory: newMemory()}
}

func (s *Store) newHoldID() store.ID {
	return store.ID{Origin: s.holdOrigin, Seq: s.holdSequence.Add(1)}
}

// runOperation calls send, and repeats it after a recovery if it reports a loss. After a
// success it calls record, if not nil, with the mutex held.
func (s *Store) runOperation(ctx context.Context, send func() error, record func(start operationStart)) error {
	for hasWaited := false; ; {
		s.mu.Lock()
		if s.isLost {
			if lossCount := s.lossCount; hasWaited && lossCount > maxConsecutiveLosses {
				s.mu.Unlock()
				return fmt.Errorf("%w: the database has lost data %d times in a row", ErrUnrestored, lossCount)
			}
			if s.attempt == nil {
				s.attempt = &attempt{done: make(chan struct{})}
				go s.runAttempt(s.attempt)
			}
			current := s.attempt
			s.mu.Unlock()
			if err := s.waitForAttempt(ctx, current); err != nil {
				return err
			}
			hasWaited = true
			continue
		}
		s.operations.Add(1)
		start := operationStart{version: s.memory.version, sentAt: time.Now()}
		start.sessionID, start.sequence = s.session.GetPosition()
		s.mu.Unlock()

		err := send()
		loss, isLost := errors.AsType[LossError](err)
		s.mu.Lock()
		if isLost && !s.isLost {
			s.isLost, s.storedSequence = true, loss.StoredSequence
			s.lossCount++
		} else if err == nil {
			if s.lossCount = 0; record != nil {
				record(start)
			}
		}
		s.mu.Unlock()
		if s.operations.Done(); !isLost {
			return err
		}
	}
}

func (s *Store) waitForAttempt(ctx context.Context, a *attempt) error {
	stepCount := s.stepCount.Load()
	select {
	case <-a.done:
		if a.err != nil && !errors.As(a.err, new(LossError)) {
			return fmt.Errorf("%w: %w", ErrUnrestored, a.err)
		}
		return nil
	case <-ctx.Done():
		if s.stepCount.Load() > stepCount {
			return fmt.Errorf("%w: %w", ErrInProgress, ctx.Err())
		}
		return fmt.Errorf("%w: %w", ErrUnrestored, ctx.Err())
	}
}

// runAttempt restores the memory to the backend. If it fails, the next operation starts
// another attempt.
func (s *Store) runAttempt(a *attempt) {
	defer close(a.done)
	s.operations.Wait()
	if id, writtenAt := s.session.restart(); s.lostSessionID == 0 {
		s.lostSessionID, s.lastWriteAt = id, writtenAt
	}
	now, err := s.restoreMemory()

	s.mu.Lock()
	defer s.mu.Unlock()
	if a.err, s.attempt = err, nil; err != nil {
		if errors.As(err, new(LossError)) {
			s.lossCount++
		}
		return
	}
	if now < s.lastWriteAt+SessionRetention { // otherwise the session has only expired
		s.lostAfter, s.recoveredAt = s.lastWriteAt, now
	}
	s.isLost, s.lostSessionID = false, 0
}

// finishResultLocked reads the clock of the result h, and reports a recent loss in it.
func (s *Store) finishResultLocked(h *store.Hold) {
	s.clock, s.clockReadAt = h.Now, time.Now()
	if h.LostAfter = 0; h.Now < s.recoveredAt+reportDuration {
		h.LostAfter = s.lostAfter
	}
}

// Hold implements [store.Store].
func (s *Store) Hold(ctx context.Context, h *store.Hold) error {
	err := s.runHold(ctx, h)
	if err == nil && h.Then.Value != "" && h.Outcome == store.Granted && !h.Peek {
		// h.Now precedes the commit, and a read gives a time that follows it. h has its
		// result, so an error is not the caller's.
		_ = s.runHold(ctx, &store.Hold{Peek: true, Unless: []string{h.Then.Key}})
	}
	return err
}

func (s *Store) runHold(ctx context.Context, h *store.Hold) error {
	var unobserved []store.Note
	err := s.runOperation(ctx, func() error {
		if h.Then.Key != "" {
			return s.sendNoteWrite(ctx, h)
		}
		return s.backend.Hold(ctx, h)
	}, func(start operationStart) {
		unobserved = s.memory.recordHold(h, s.recordSettlesLocked(batch.GetSettles(ctx), start))
		s.finishResultLocked(h)
	})
	if len(unobserved) > 0 {
		s.writeObservations(batch.WithSettles(ctx, nil), unobserved, h.Now)
	}
	return err
}

// Settle implements [store.Store].
func (s *Store) Settle(ctx context.Context, h *store.Hold) error {
	return s.runOperation(ctx, func() error { return s.backend.Settle(ctx, h) }, func(start operationStart) {
		s.recordSettlesLocked(append(slices.Clip(batch.GetSettles(ctx)), h), start)
	})
}

// recordSettlesLocked records settles that one round trip applied in order, and returns
// the start of the operation that followed them.
func (s *Store) recordSettlesLocked(settles []*store.Hold, start operationStart) operationStart {
	isLatest := start.version == s.memory.version
	for _, h := range settles {
		s.memory.recordSettle(h, start)
		if s.finishResultLocked(h); isLatest {
			start.version = s.memory.version
		}
	}
	return start
}

// Put implements [store.Store]. The write has an ID, so a driver that resends it cannot
// overwrite a later one.
func (s *Store) Put(ctx context.Context, n store.Note) error {
	return s.runHold(ctx, &store.Hold{ID: s.newHoldID(), Then: n})
}

// Append implements [store.Store].
func (s *Store) Append(ctx context.Context, log string, keep int, entries []string) error {
	return s.runOperation(ctx, func() error { return s.backend.Append(ctx, log, keep, entries) }, nil)
}

// checkSession repairs any loss, so that a query does not report an emptied database.
func (s *Store) checkSession(ctx context.Context) error {
	return s.runOperation(ctx, func() error {
		if _, sequence := s.session.GetPosition(); sequence == 0 {
			return nil
		}
		return s.backend.Hold(ctx, &store.Hold{Peek: true})
	}, nil)
}

// Scan implements [store.Store].
func (s *Store) Scan(ctx context.Context, prefix string, yield func(string, *store.Level) bool) error {
	if err := s.checkSession(ctx); err != nil {
		return err
	}
	return s.backend.Scan(ctx, prefix, func(key string, l *store.Level) bool {
		return strings.HasPrefix(key, keyPrefix) || yield(key, l)
	})
}

// Notes implements [store.Store].
func (s *Store) Notes(ctx context.Context, prefix string) ([]store.Note, error) {
	if err := s.checkSession(ctx); err != nil {
		return nil, err
	}
	return s.backend.Notes(ctx, prefix)
}

// Tail implements [store.Store]. Logs are not restored.
func (s *Store) Tail(ctx context.Context, log string, n int) ([]string, error) {
	return s.backend.Tail(ctx, log, n)
}
