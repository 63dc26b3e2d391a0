// Package streambuffer buffers a stream ahead of its reader, so that a model call
// settles even if the reader is blocked. The output cap bounds the buffer's size.
package streambuffer

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// MaxBacklogChunks is the backlog for a stream of decoded chunks.
const MaxBacklogChunks = 4096

// catchUpTimeout is how long a reader may take to halve a full backlog.
const catchUpTimeout = 250 * time.Millisecond

// Buffer is a queue with one reader. It applies backpressure for as long as the reader
// keeps up, and is unbounded after that. Make one with [New].
type Buffer[T any] struct {
	maxBacklog int
	hasStarted atomic.Bool

	mu           sync.Mutex
	changed      sync.Cond
	items        []T
	readIndex    int
	isReaderSlow bool
	closed       bool
	err          error
}

// New returns an empty buffer whose backpressure starts at maxBacklog unread items.
func New[T any](maxBacklog int) *Buffer[T] {
	b := &Buffer[T]{maxBacklog: maxBacklog}
	b.changed.L = &b.mu
	return b
}

// Push adds an item. It blocks for at most catchUpTimeout, and reports false once the
// buffer is closed.
func (b *Buffer[T]) Push(item T) bool {
	if !b.hasStarted.Swap(true) {
		defer runtime.Gosched() // or the reader gets the first item only after all that have arrived
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.getBacklogLocked() >= b.maxBacklog && !b.isReaderSlow {
		b.waitForReaderLocked()
	}
	if b.closed {
		return false
	}
	if b.readIndex >= b.getBacklogLocked() {
		b.items, b.readIndex = slices.Delete(b.items, 0, b.readIndex), 0
	}
	b.items = append(b.items, item)
	b.changed.Broadcast()
	return true
}

func (b *Buffer[T]) getBacklogLocked() int { return len(b.items) - b.readIndex }

func (b *Buffer[T]) waitForReaderLocked() {
	defer time.AfterFunc(catchUpTimeout, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.isReaderSlow = true
		b.changed.Broadcast()
	}).Stop()
	for b.getBacklogLocked() > b.maxBacklog/2 && !b.isReaderSlow && !b.closed {
		b.changed.Wait()
	}
}

// Close ends the stream with err, which the reader receives after the buffered items.
// Later calls have no effect.
func (b *Buffer[T]) Close(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed {
		b.closed, b.err = true, err
		b.changed.Broadcast()
	}
}

// Next waits for the next item. At the end it returns false and Close's error.
func (b *Buffer[T]) Next() (item T, ok bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.getBacklogLocked() == 0 {
		if b.closed {
			return item, false, b.err
		}
		b.changed.Wait()
	}
	item, b.items[b.readIndex] = b.items[b.readIndex], item
	if b.readIndex++; b.getBacklogLocked() == b.maxBacklog/2 {
		b.changed.Broadcast()
	}
	return item, true, nil
}
