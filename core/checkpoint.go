package core

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/storekey"
)

// A framework can interrupt a run and resume it from a checkpoint of its own. Only
// adapters call the methods here, which carry the run's counts across that.

// Counts is what a run had used when it was interrupted. It encodes as JSON.
type Counts struct {
	Report Report     `json:"report"` // without Progress
	Tools  toolCounts `json:"tools"`
	// Source is set if the run has a [Grant].
	Source *limitSource `json:"source,omitempty"`
}

// checkpointState is what a run has restored from checkpoints.
type checkpointState struct {
	restored      map[string]Counts // by the ID of the interrupted run
	source        *limitSource      // replaces the run's
	isInterrupted bool              // the run's counts have been taken for a checkpoint
	wall          *limitDeadline    // replaces the run's wall deadline
	hasSaved      bool              // the run has saved a checkpoint
}

// GetCounts returns the run's counts, for [Run.RestoreCounts].
func (r *Run) GetCounts() Counts {
	r.tree.Lock()
	defer r.tree.Unlock()
	c := Counts{Report: r.buildReportLocked(), Tools: r.usage.tools.clone()}
	if source := r.getLimitSourceLocked(); r.progress.saved.resumed || source.Grant != (Grant{}) {
		c.Source = &source
	}
	c.Report.Progress, r.progress.saved.checkpoint.isInterrupted = nil, true
	return c
}

// RestoreCounts adds the counts of an interrupted run to r, and deducts its duration from
// r's wall time. Budgets are not charged again, and counts that r already has are not added.
func (r *Run) RestoreCounts(c Counts) {
	r.tree.Lock()
	defer r.tree.Unlock()
	state, to := &r.progress.saved.checkpoint, c.Report
	previous := state.restored[to.ID]
	from := previous.Report
	if to.ID == r.id || r.progress.saved.resumed || to.Duration <= from.Duration {
		return
	}
	if state.restored == nil {
		state.restored = map[string]Counts{}
	}
	state.restored[to.ID] = c
	r.usage.spent = r.usage.spent.add(amounts{int64(to.Steps - from.Steps), int64(to.Tokens - from.Tokens), int64(to.Cost - from.Cost)})
	r.progress.report.addDifference(&to, &from)
	if tools := &r.usage.tools; len(tools.Calls) == 0 && tools.held == nil {
		*tools = c.Tools.clone()
	} else {
		for name, count := range c.Tools.Calls {
			tools.addCalls(name, count-previous.Tools.Calls[name])
		}
		tools.NewCalls += c.Tools.NewCalls - previous.Tools.NewCalls
		if repeats := maps.Clone(c.Tools.Repeats); repeats != nil {
			maps.Copy(repeats, tools.Repeats)
			tools.Repeats = repeats
		}
	}
	wall := r.limits.wall
	if c.Source != nil {
		source := c.Source.withPolicy(r.policy.Limits)
		source.Overrides = r.getLimitSourceLocked().Overrides.withDefaults(source.Overrides)
		l := source.getLimits()
		state.source = &source
		r.limits.max = amounts{resolveLimit(l.Steps, defaultSteps), resolveLimit(l.Tokens, noLimit), resolveLimit(l.Cost, defaultCost)}
		wall.limit = max(wall.limit, l.Wall)
	}
	if wall.restored = r.progress.report.Duration; wall.at != noLimit && wall.limit-wall.restored < r.limits.wall.limit {
		wall.at = addDuration(r.start, wall.limit-wall.restored)
		r.setWallLocked(&wall)
	}
}

// addDifference adds to rep's counters what to has more than from.
func (rep *Report) addDifference(to, from *Report) {
	rep.OutputTokens += to.OutputTokens - from.OutputTokens
	rep.ToolCalls += to.ToolCalls - from.ToolCalls
	rep.Duration += to.Duration - from.Duration
	rep.Estimated += to.Estimated - from.Estimated
	rep.Unpriced += to.Unpriced - from.Unpriced
	rep.Overruns += to.Overruns - from.Overruns
	rep.Shrunk += to.Shrunk - from.Shrunk
	rep.Clipped += to.Clipped - from.Clipped
	for _, model := range to.Models {
		if !slices.Contains(rep.Models, model) {
			rep.Models = append(rep.Models, model)
		}
	}
}

// setWallLocked brings the wall deadline forward. The deadline of the run's context
// cannot change, so a timer stops the run and cancels that context.
func (r *Run) setWallLocked(wall *limitDeadline) {
	if r.progress.saved.checkpoint.wall = wall; r.policy.Shadow {
		return
	}
	timer := time.AfterFunc(wall.at-r.tree.getElapsed(), func() {
		r.tree.Lock()
		_ = r.stopRunLocked(wall.newStop())
		r.tree.Unlock()
		r.cancel()
	})
	r.status.endHooks = append(r.status.endHooks, func() { timer.Stop() })
}

func (r *Run) buildCheckpointKey(id string) string {
	return r.guard.buildKey("checkpoint") + "|" + storekey.Encode(id)
}

// SaveCheckpoint writes text to the guard's store under id, where [Run.LoadCheckpoint]
// finds it for 90 days. If that fails, it stops the run, unless the guard has FailOpen.
func (r *Run) SaveCheckpoint(ctx context.Context, id, text string) {
	client := r.guard.client
	text = strconv.FormatInt(client.clock.Load()+resumeValidity.Microseconds(), 10) + "|" + text
	if err := client.putNote(ctx, store.Note{Key: r.buildCheckpointKey(id), Value: text}); err != nil {
		_ = r.handleCheckpointError(err)
		return
	}
	if !r.guard.hasStore { // otherwise the publisher does
		r.guard.sweepCheckpoints()
	}
	r.tree.Lock()
	defer r.tree.Unlock()
	r.progress.saved.checkpoint.hasSaved = true
}

// LoadCheckpoint returns the text that was saved under id, or "". That is deleted when
// the run ends, unless it fails before it saves another checkpoint.
func (r *Run) LoadCheckpoint(ctx context.Context, id string) (string, error) {
	client, key := r.guard.client, r.buildCheckpointKey(id)
	h := &store.Hold{ID: newHoldID(), Unless: []string{key}, Peek: true} // reads one note without a scan
	if err := client.sendHold(ctx, h); err != nil {
		return "", r.handleCheckpointError(err)
	}
	r.BeforeEnd(func() {
		r.tree.Lock()
		isObsolete := r.progress.saved.checkpoint.hasSaved || !r.status.hasFailed && r.status.getErrorLocked() == nil
		r.tree.Unlock()
		if isObsolete && h.Outcome == store.Blocked {
			_ = client.putNote(ctx, store.Note{Key: key}) // a note that remains expires
		}
	})
	_, text, _ := strings.Cut(h.Blocker.Value, "|")
	return text, nil
}

// sweepCheckpoints deletes the guard's expired checkpoints, at most once a day.
func (g *Guard) sweepCheckpoints() {
	prefix, now := g.buildKey("checkpoint")+"|", g.client.clock.Load()
	if !g.dedup.tryClaim(prefix, now) {
		return
	}
	notes, err := g.client.readNotes(prefix)
	for key, value := range notes {
		expiry, _, _ := strings.Cut(value, "|")
		if expiresAt, _ := strconv.ParseInt(expiry, 10, 64); err == nil && expiresAt < now {
			err = g.client.putNote(context.Background(), store.Note{Key: key})
		}
	}
	if err == nil {
		g.dedup.setExpiry(prefix, now+24*hourMicros)
	}
}

// handleCheckpointError stops the run for a store error, unless the guard fails open.
func (r *Run) handleCheckpointError(err error) error {
	if r.guard.emitStoreError(err); r.policy.FailOpen || r.policy.Shadow {
		return nil
	}
	return r.Halt(*newUnavailableStop(err))
}
