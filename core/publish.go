package core

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/workqueue"
)

// A guard that is in use keeps its policy published in the store, for [Inspect]. It
// rewrites one that another process has replaced, so the policy of a process that has
// exited does not remain. On the same schedule it reads its kill switch, so that a kill or
// a loss of data is noticed between calls.

const (
	minPublishInterval  = time.Second     // while runs start
	idlePublishInterval = 5 * time.Second // while none does
	idlePublishTimeout  = time.Hour       // after the last run
)

// publishedPolicy is the part of a policy that a guard writes to its store.
type publishedPolicy struct {
	Name    string   `json:"name"`
	Limits  Limits   `json:"limits"`
	Budgets []Budget `json:"budgets,omitempty"`
	Shadow  bool     `json:"shadow,omitempty"`
}

// publisher schedules a guard's calls of pollSwitch and writePolicy.
type publisher struct {
	isEnabled bool        // the guard has a store, and is not from Inspect
	isPending atomic.Bool // a write is scheduled that is not yet queued
	isQueued  atomic.Bool // a write is queued that has not started

	mu        sync.Mutex
	timer     *time.Timer // nil if none is set
	queuedAt  time.Time   // of the latest write
	idleUntil time.Time   // when writes without runs end
}

// publishPolicy schedules a write of the policy, for a guard that is in use.
func (g *Guard) publishPolicy() {
	s := &g.publisher
	if !s.isEnabled || s.isPending.Load() || s.isPending.Swap(true) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idleUntil = time.Now().Add(idlePublishTimeout)
	if delay := minPublishInterval - time.Since(s.queuedAt); delay > 0 {
		g.setPublishTimerLocked(delay)
	} else {
		g.enqueuePublishLocked(true)
	}
}

// publishUpdate publishes a new policy at once, unless the guard has never had a run.
func (g *Guard) publishUpdate() {
	s := &g.publisher
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.queuedAt.IsZero() {
		g.enqueuePublishLocked(true)
	}
}

// flushPublisher queues a pending write, and ends further writes until the next run.
func (g *Guard) flushPublisher() {
	s := &g.publisher
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.idleUntil = (time.Time{}); s.isPending.Load() {
		g.enqueuePublishLocked(true)
	}
	s.stopTimerLocked()
}

func (s *publisher) stopTimerLocked() {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
}

func (g *Guard) setPublishTimerLocked(delay time.Duration) {
	s := &g.publisher
	s.stopTimerLocked()
	var timer *time.Timer
	timer = time.AfterFunc(delay, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.timer == timer {
			g.enqueuePublishLocked(false) // the application may have closed the store
		}
	})
	s.timer = timer
}

func (g *Guard) enqueuePublishLocked(reportsError bool) {
	s := &g.publisher
	s.isPending.Store(false)
	if s.queuedAt = time.Now(); s.queuedAt.Before(s.idleUntil) {
		g.setPublishTimerLocked(idlePublishInterval)
	}
	if s.isQueued.Swap(true) {
		return
	}
	g.client.historyQueue.Add(workqueue.Job{OnFailure: func(error) { s.isQueued.Store(false) }, Run: func() error {
		s.isQueued.Store(false)
		err := g.pollSwitch()
		if err == nil {
			err = g.writePolicy()
		}
		if err == nil {
			g.sweepCheckpoints()
		} else if reportsError {
			g.emitStoreError(err)
		}
		return nil
	}})
}

// pollSwitch reads the kill switch, and raises the alert if it is set. A store can restore
// only a state that it has read, and reports a loss of data in the result of any hold.
func (g *Guard) pollSwitch() error {
	note, err := g.readKillNote(context.Background())
	if note != nil {
		g.alertKillSwitch(note.Value)
	}
	return err
}

// writePolicy writes the guard's policy and its budgets' definitions, unless the store has
// them. A budget whose definition conflicts with the stored one is marked instead.
func (g *Guard) writePolicy() error {
	p, key := g.policy.Load(), g.buildKey("policy")
	notes, err := g.client.readNotes(key)
	if err != nil || p.isPublished.Load() && notes[key] == p.publishedJSON {
		return err
	}
	check, err := g.checkStoredDefinitions(p)
	if err != nil {
		return err
	}
	p.isPublished.Store(false)
	hasConflict := false
	for i, changeErr := range check.conflicts {
		var conflict *error
		if changeErr != nil {
			conflict, hasConflict = new(fmt.Errorf("hardcap: another process has stored a different definition: %w", changeErr)), true
		}
		p.budgets[i].conflict.Store(conflict)
	}
	if notes[key] != p.publishedJSON {
		check.changes = append(check.changes, store.Note{Key: key, Value: p.publishedJSON})
	}
	if err := g.client.putNotes(check.changes); err != nil {
		return err
	}
	p.isPublished.Store(!hasConflict)
	return nil
}
