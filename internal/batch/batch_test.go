package batch

import (
	"context"
	"errors"
	"reflect"
	"testing"
	"testing/synctest"
)

// fixture is a Group that doubles numbers and fails on 3. It runs one batch for each
// value sent to step.
type fixture struct {
	Group[*number]
	step    chan struct{}
	batches [][]int
}

type number int

func (n *number) Clone() *number           { return new(*n) }
func (n *number) CopyResult(clone *number) { *n = *clone }

var errThree = errors.New("three")

func newFixture() *fixture {
	f := &fixture{step: make(chan struct{})}
	f.MaxSize = 3
	f.Run = func(ctx context.Context, ops []*number, errs []error) {
		select {
		case <-f.step:
		case <-ctx.Done():
			return
		}
		var batch []int
		for i, n := range ops {
			if batch = append(batch, int(*n)); *n == 3 {
				errs[i] = errThree
			}
			*n *= 2
		}
		f.batches = append(f.batches, batch)
	}
	return f
}

type call struct {
	value  number // the argument, and then the result
	err    error
	cancel func()
}

func (f *fixture) startCall(n int) *call {
	ctx, cancel := context.WithCancel(context.Background())
	c := &call{value: number(n), cancel: cancel}
	go func() { c.err = f.Do(ctx, &c.value) }()
	synctest.Wait()
	return c
}

func (f *fixture) runBatches(batches int) {
	for range batches {
		f.step <- struct{}{}
		synctest.Wait()
	}
}

func TestWaitersShareBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture()
		calls := []*call{f.startCall(1), f.startCall(2), f.startCall(3), f.startCall(4), f.startCall(5)}
		f.runBatches(3)
		if expected := [][]int{{1}, {2, 3, 4}, {5}}; !reflect.DeepEqual(f.batches, expected) {
			t.Errorf("batches %v, expected %v", f.batches, expected)
		}
		for i, c := range calls {
			if errors.Is(c.err, errThree) != (i == 2) || i != 2 && int(c.value) != 2*(i+1) {
				t.Errorf("call %d got %d, %v", i+1, c.value, c.err)
			}
		}
	})
}

func TestOperationsOfOneCallerShareABatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture()
		f.startCall(1)
		first := f.startCall(2)
		var err error
		go func() { err = f.Do(t.Context(), new(number(4)), new(number(3)), new(number(5))) }()
		synctest.Wait()
		last := f.startCall(6)
		f.runBatches(3)
		if expected := [][]int{{1}, {2, 4, 3, 5}, {6}}; !reflect.DeepEqual(f.batches, expected) {
			t.Errorf("batches %v, expected %v", f.batches, expected)
		}
		if first.err != nil || !errors.Is(err, errThree) || last.err != nil {
			t.Errorf("errors %v, %v and %v", first.err, err, last.err)
		}
	})
}

func TestCallersCancel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture()
		f.startCall(1)
		running, queued, remaining := f.startCall(2), f.startCall(4), f.startCall(5)
		queued.cancel()
		f.runBatches(1)
		running.cancel()
		synctest.Wait()
		if !errors.Is(running.err, context.Canceled) || !errors.Is(queued.err, context.Canceled) {
			t.Errorf("errors %v and %v", running.err, queued.err)
		}
		f.runBatches(1)
		if expected := [][]int{{1}, {2, 5}}; !reflect.DeepEqual(f.batches, expected) || running.value != 2 || remaining.value != 10 {
			t.Errorf("batches %v, argument %d, result %d", f.batches, running.value, remaining.value)
		}
	})
}

func TestBatchWithoutCallersIsCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture()
		f.startCall(1)
		only := f.startCall(2)
		f.runBatches(1)
		only.cancel()
		synctest.Wait()
		if f.running != 0 {
			t.Error("the batch is still running")
		}
	})
}
