package core

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hardcap-go/hardcap/internal/storekey"
	"github.com/hardcap-go/hardcap/internal/waitqueue"
)

const (
	defaultHistory       = 10_000
	historyRetryTimeout  = 2 * time.Second // of the write that a run's end or Flush starts
	historyFlushInterval = 5 * time.Second // while no run ends, or the store is down
	historyOutageTimeout = time.Hour       // after which only new activity retries a write

	// After a write, the next one waits this many times as long as it took, up to
	// maxHistoryDelay. Many runs then share one write, and leave the store to holds.
	historyDelayFactor = 20
	maxHistoryDelay    = 100 * time.Millisecond
)

// historyBuffer is the history that a guard has not yet written to its store.
type historyBuffer struct {
	mu         sync.Mutex
	records    []*Record
	totals     totalsBuffer
	isTimerSet bool
	writeNow   waitqueue.Signal // ends the delay of the queued write; nil if no write is waiting to start

	// Used only by the worker of the history queue.
	unsentHolds   []*totalsHold
	unsentRecords []string
	failingSince  time.Time
	nextWriteAt   time.Time
}

// recordHistory queues the record of a finished run.
func (r *Run) recordHistory(report *Report, stop *Stop, err error) {
	g := r.guard
	if !g.hasStore && !r.policy.hasObservers {
		return
	}
	r.tree.Lock()
	keys := cmp.Or(r.progress.childKeys, r.keys)
	if b := r.cachedBuckets.Load(); b != nil && len(b.keys.getValues()) > len(keys.getValues()) {
		keys = b.keys
	}
	stop = cmp.Or(stop, r.status.childStop)
	refusedModel := r.progress.refusedModel
	for _, run := range r.chain[:r.progress.depth] {
		if run.guard == g {
			run.progress.childKeys = cmp.Or(run.progress.childKeys, keys)
			r.tree.Unlock()
			return
		}
	}
	r.tree.Unlock()

	h := &g.history
	counts := hourlyCounts{totalRuns: 1}
	record := &Record{
		ID: report.ID, At: time.Now().UTC(), Steps: report.Steps, Tokens: report.Tokens, Cost: report.Cost,
		ToolCalls: report.ToolCalls, Duration: report.Duration, WrappedUp: report.WrappedUp, Failed: err != nil && stop == nil,
	}
	if stop != nil {
		counts[totalStops] = 1
		record.Reason, record.Name = stop.Reason, truncateName(stop.Name)
		record.Unit, record.Limit, record.Asked = stop.Unit, stop.Limit, stop.Asked
	}
	if maxRecords := int(resolveLimit(r.policy.History, defaultHistory)); g.hasStore && maxRecords > 0 {
		for _, model := range report.Models {
			record.Models = append(record.Models, truncateName(model))
		}
		if stop != nil && refusedModel != "" && !slices.Contains(report.Models, refusedModel) {
			record.Models = append(record.Models, truncateName(refusedModel))
		}
		for _, f := range report.Shadow {
			record.Shadow = append(record.Shadow, Finding{f.Action, f.Reason, truncateName(f.Name)})
		}
		record.Keys = boundRecordKeys(keys.getValues())
		h.mu.Lock()
		h.records = append(h.records[max(len(h.records)-maxRecords+1, 0):], record)
		h.mu.Unlock()
	}
	h.mu.Lock()
	h.totals.addCounts(g.client.clock.Load()/hourMicros, counts)
	h.mu.Unlock()
	g.scheduleHistoryFlush()
}

// boundRecordKeys returns values, or a copy that is within a record's bounds.
func boundRecordKeys(values map[string]string) map[string]string {
	const maxKeys = 16
	isBounded := len(values) <= maxKeys
	for name, value := range values {
		isBounded = isBounded && max(len(name), len(value)) <= storekey.MaxSegment
	}
	if isBounded {
		return values
	}
	bounded := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(values))[:min(len(values), maxKeys)] {
		bounded[truncateName(name)] = storekey.Abbreviate(values[name])
	}
	return bounded
}

func truncateName(s string) string {
	if len(s) <= storekey.MaxSegment {
		return s
	}
	return strings.ToValidUTF8(s[:storekey.MaxSegment], "") + "…"
}

// scheduleHistoryFlush writes the history in the background. Data that accumulates
// during one write goes into the next.
func (g *Guard) scheduleHistoryFlush() {
	h := &g.history
	h.mu.Lock()
	isQueued := h.writeNow != nil
	if !isQueued {
		h.writeNow = waitqueue.NewSignal()
	}
	h.mu.Unlock()
	if isQueued {
		return
	}
	isFirstAttempt := true
	g.client.enqueueWrite(&g.client.historyQueue, historyRetryTimeout, func(context.Context) error {
		if isFirstAttempt {
			isFirstAttempt = false
			h.waitForNextWrite()
		}
		return g.writeHistory()
	})
}

// setHistoryTimerLocked writes the history after historyFlushInterval. It needs the
// mutex of g.history.
func (g *Guard) setHistoryTimerLocked() {
	h := &g.history
	if h.isTimerSet {
		return
	}
	h.isTimerSet = true
	time.AfterFunc(historyFlushInterval, func() {
		g.client.enqueueWrite(&g.client.historyQueue, 0, func(context.Context) error {
			h.mu.Lock()
			h.isTimerSet = false
			h.mu.Unlock()
			_ = g.writeHistory() // a failure drops nothing, and sets the timer again
			return nil
		})
	})
}

// waitForNextWrite sleeps until nextWriteAt or cancelWriteDelay, unless there is nothing
// to write.
func (h *historyBuffer) waitForNextWrite() {
	h.mu.Lock()
	isEmpty, writeNow := h.totals.counts == nil && h.totals.spend == nil && h.records == nil, h.writeNow
	h.mu.Unlock()
	if !isEmpty {
		select {
		case <-time.After(time.Until(h.nextWriteAt)):
		case <-writeNow:
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.writeNow = nil
}

// cancelWriteDelay makes a queued write start without its delay.
func (h *historyBuffer) cancelWriteDelay() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.writeNow.Notify()
}

// writeHistory writes the totals and the records. After an error, what is unsent is kept
// for the next attempt.
func (g *Guard) writeHistory() error {
	h, maxRecords := &g.history, max(int(resolveLimit(g.policy.Load().History, defaultHistory)), 1)
	h.encodeRecords(maxRecords)
	start := time.Now() // encoding does not load the store, so it adds no delay
	err := g.writeTotals()
	if err == nil {
		err = g.writeRecords(maxRecords)
	}
	if err == nil {
		h.failingSince, h.nextWriteAt = time.Time{}, time.Now().Add(min(historyDelayFactor*time.Since(start), maxHistoryDelay))
	} else if h.failingSince = cmp.Or(h.failingSince, start); time.Since(h.failingSince) < historyOutageTimeout {
		h.mu.Lock()
		g.setHistoryTimerLocked()
		h.mu.Unlock()
	}
	return err
}

// writeTotals sends the holds that an earlier attempt left, and then the buffered totals.
func (g *Guard) writeTotals() error {
	h := &g.history
	if err := g.sendUnsentHolds(); err != nil {
		return err
	}
	h.mu.Lock()
	totals := h.totals
	h.totals = totalsBuffer{}
	h.mu.Unlock()
	h.unsentHolds = g.buildTotalsHolds(&totals)
	return g.sendUnsentHolds()
}

func (g *Guard) sendUnsentHolds() error {
	h := &g.history
	for len(h.unsentHolds) > 0 {
		next, err := g.sendTotalsHold(h.unsentHolds[0])
		if err != nil {
			return err
		}
		if h.unsentHolds[0] = next; next == nil {
			h.unsentHolds = h.unsentHolds[1:]
		}
	}
	return nil
}

// encodeRecords moves the buffered records to unsentRecords, and keeps the newest maxRecords.
func (h *historyBuffer) encodeRecords(maxRecords int) {
	h.mu.Lock()
	records := h.records
	h.records = nil
	h.mu.Unlock()
	for _, record := range records {
		h.unsentRecords = append(h.unsentRecords, encodeJSON(record))
	}
	h.unsentRecords = h.unsentRecords[max(len(h.unsentRecords)-maxRecords, 0):]
}

func (g *Guard) writeRecords(maxRecords int) error {
	h := &g.history
	if len(h.unsentRecords) == 0 {
		return nil
	}
	ctx, cancel := g.client.withTimeout(context.Background())
	defer cancel()
	err := g.client.Append(ctx, g.buildKey("runs"), maxRecords, h.unsentRecords)
	if err == nil {
		h.unsentRecords = nil
	}
	return err
}

// encodeJSON marshals a value of this package, which cannot fail.
func encodeJSON(v any) string {
	b, _ := json.Marshal(v)
	return string(b)
}
