package core

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/storekey"
)

// ErrResumed is the error of a run that resumes a stop for the second time.
var ErrResumed = errors.New("hardcap: this stop has been resumed before; one approval works once")

const resumeValidity = 90 * 24 * time.Hour

// approval is the permission to resume a stop once. In the store it is a meter with a
// limit of 1. A run spends 1 at its start and, if it fails without progress, adds 1 to
// the limit. Both amounts only grow, so a store can restore them after a data loss.
type approval struct {
	id        string
	savedAt   time.Time
	isClaimed bool

	// The run's state at its start.
	progressCount, tokens, estimated int
}

func (r *Run) newApprovalLocked(stopped *Report) *approval {
	return &approval{
		id: cmp.Or(stopped.Saved.Approval, stopped.ID), savedAt: stopped.Saved.At,
		progressCount: r.countProgressLocked(), tokens: stopped.Tokens, estimated: stopped.Estimated,
	}
}

func (a *approval) newHold(g *Guard) *store.Hold {
	return newDedupHold(g.buildKey("m")+"|resumed|"+storekey.Encode(a.id), period{end: a.savedAt.Add(resumeValidity).UnixMicro()})
}

// claimApproval marks the resumed stop as used in the store.
func (r *Run) claimApproval() error {
	a, client := r.progress.saved.approval, r.guard.client
	h := a.newHold(r.guard)
	switch err := client.sendHold(r.ctx, h); {
	case err != nil:
		h.Cancel = true // the store may have applied it
		client.writeOrEnqueue(r.ctx, store.Memory, func(ctx context.Context) error { return client.Settle(ctx, h) })
		return r.Halt(*newUnavailableStop(err))
	case h.Outcome == store.Stale:
		return errors.New("hardcap: the saved run is more than 90 days old")
	case h.Outcome != store.Granted:
		return ErrResumed
	}
	r.tree.Lock()
	defer r.tree.Unlock()
	a.isClaimed = true
	return nil
}

// countProgressLocked returns a number that increases with each complete reply, and when
// a tool call starts or finishes.
func (r *Run) countProgressLocked() int {
	count := r.progress.report.ToolCalls
	for _, turn := range r.progress.turns {
		if !turn.Cut {
			count++
		}
		for _, use := range turn.Tools {
			if use.State != ToolNotRun && use.State != ToolUnfinished {
				count++
			}
		}
	}
	return count
}

// getUnusedApprovalLocked returns the approval that the run has claimed, if the run has
// made no progress, and otherwise nil. The estimated charge of a failed call is no progress.
func (r *Run) getUnusedApprovalLocked() *approval {
	a := r.progress.saved.approval
	if a == nil || !a.isClaimed || r.countProgressLocked() != a.progressCount ||
		r.usage.spent.tokens != int64(a.tokens) && r.progress.report.Estimated == a.estimated ||
		r.progress.saved.checkpoint.isInterrupted && r.status.stop == nil { // the checkpoint has the grant
		return nil
	}
	return a
}

// releaseApproval allows one more resume with a.
func (r *Run) releaseApproval(a *approval) {
	client, h := r.guard.client, a.newHold(r.guard)
	m := &h.Meters[0]
	m.Limit, m.Spend, m.Extra = store.NoLimit, 0, 1
	client.writeOrEnqueue(r.ctx, store.Memory, func(ctx context.Context) error { return client.sendHold(ctx, h) })
}
