package einobudget

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"runtime/debug"
	"sync"
	"time"

	"github.com/cloudwego/eino/schema"

	"github.com/hardcap-go/hardcap/internal/async"
	"github.com/hardcap-go/hardcap/internal/streambuffer"
)

// streamWriter is the writing end of a stream that is buffered ahead of its reader.
type streamWriter[T any] struct {
	*streambuffer.Buffer[T]
	once   sync.Once
	opened chan error
}

// open lets the caller have the stream, or err in its place.
func (w *streamWriter[T]) open(err error) { w.once.Do(func() { w.opened <- err }) }

// relayStream runs produce in the background and returns its stream once produce has
// called open. The stream ends after produce returns, with its error. If the reader
// closes it before that, onClose is called at once.
func relayStream[T any](produce func(*streamWriter[T]) error, onClose func()) (*schema.StreamReader[T], error) {
	out := &streamWriter[T]{Buffer: streambuffer.New[T](streambuffer.MaxBacklogChunks), opened: make(chan error, 1)}
	go func() {
		err := recoverAsError(func() error { return produce(out) })
		out.Close(err)
		out.open(err)
	}()
	if err := <-out.opened; err != nil {
		return nil, err
	}
	// A pipe reports Close only to a blocked Send, so this one is always full of
	// ticks, and the reader trades each tick for the next chunk.
	const bufferedTicks = 16 // so that the reader does not wait for each
	ticks, tickWriter := schema.Pipe[struct{}](bufferedTicks)
	ticks.SetAutomaticClose() // which also makes a second Close harmless
	go func() {
		defer tickWriter.Close()
		for closed := false; !closed; {
			closed = tickWriter.Send(struct{}{}, nil)
		}
		onClose()
	}()
	var ended bool
	return schema.StreamReaderWithConvert(ticks, func(struct{}) (T, error) {
		chunk, ok, err := out.Next()
		if ok {
			return chunk, nil
		} else if ticks.Close(); ended {
			err = nil
		}
		ended = true
		return chunk, cmp.Or(err, io.EOF)
	}), nil
}

// forEachChunk passes a stream's chunks to fn until it fails or the stream ends, and closes the stream.
func forEachChunk[T any](stream *schema.StreamReader[T], fn func(T) error) error {
	defer stream.Close()
	for {
		if chunk, err := stream.Recv(); err == io.EOF { //nolint:errorlint // a wrapped EOF is a broken connection
			return nil
		} else if err != nil {
			return err
		} else if err = fn(chunk); err != nil {
			return err
		}
	}
}

// recoverAsError turns a panic into an error, as eino does for its own goroutines.
func recoverAsError(fn func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
	}()
	return fn()
}

// runWithDeadline returns the result of fn, or the cause soon after ctx ends.
func runWithDeadline[T any](ctx context.Context, fn func() (T, error)) (T, error) {
	return runWhileBusy(ctx, fn, func() bool { return false })
}

// runWhileBusy is runWithDeadline, with another grace period for as long as isBusy is true.
func runWhileBusy[T any](ctx context.Context, fn func() (T, error), isBusy func() bool) (zero T, _ error) {
	var value T
	task := async.Start(func() error {
		return recoverAsError(func() (err error) { value, err = fn(); return err })
	})
	for {
		if err, returned := task.Wait(ctx, 100*time.Millisecond); returned {
			return value, err
		} else if !isBusy() {
			return zero, context.Cause(ctx)
		}
	}
}
