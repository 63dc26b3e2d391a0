package core

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// treeClock gives the times within a tree of runs as durations since the root's start. They
// are monotonic, and cheaper to read and compare than a time.Time.
type treeClock struct{ start time.Time }

func (c *treeClock) getElapsed() time.Duration { return time.Since(c.start) }

func (c *treeClock) toTime(at time.Duration) time.Time { return c.start.Add(at) }

// getContextDeadline returns the deadline of ctx, or noLimit.
func (c *treeClock) getContextDeadline(ctx context.Context) time.Duration {
	if at, ok := ctx.Deadline(); ok {
		return max(at.Sub(c.start), 0)
	}
	return noLimit
}

// addDuration returns at + d, saturated at noLimit. at must not be negative.
func addDuration(at, d time.Duration) time.Duration { return at + min(d, noLimit-at) }

// limitDeadline is a deadline set by a limit. It is also the cause of the context that
// it ends.
type limitDeadline struct {
	run    *Run
	reason Reason
	name   string
	isTool bool
	limit  time.Duration
	at     time.Duration // on the clock of the run's tree; noLimit for none

	restored time.Duration // the wall time that was used before a checkpoint
}

func (e *limitDeadline) Error() string {
	return "hardcap: " + string(e.reason) + " limit of " + e.limit.String() + " reached"
}

func (e *limitDeadline) Unwrap() error { return context.DeadlineExceeded }

func (e *limitDeadline) newStop() *Stop {
	now := e.run.tree.getElapsed()
	s := &Stop{
		Reason: e.reason, Name: e.name, owner: e.run,
		Unit: UnitTime, Limit: int64(e.limit), Used: int64(e.limit + now - e.at),
	}
	switch {
	case e.reason == ReasonWallTime:
		s.Setting, s.Default = "Limits.Wall", e.run.limits.Wall == 0
		s.Used = int64(e.run.limits.wall.limit + e.restored + now - e.run.limits.wall.at)
	case e.isTool:
		s.Setting = formatToolSetting(e.name, "Timeout")
	default:
		s.Setting = "Limits.CallTimeout"
	}
	return s
}

// getDeadlineStop returns the stop for a context that one of the guard's deadlines ended.
func getDeadlineStop(ctx context.Context) *Stop {
	if ctx.Err() == nil {
		return nil
	}
	if e, ok := errors.AsType[*limitDeadline](context.Cause(ctx)); ok {
		return e.newStop()
	}
	return nil
}

// getDeadlineLocked returns when a call of r must end. A run with a wrap-up reserve
// withholds a quarter of its time, at most 30 seconds, from other calls. reservesWrapUp
// applies that to r itself.
func (r *Run) getDeadlineLocked(reservesWrapUp bool) *limitDeadline {
	hard, first := &noDeadline, &noDeadline
	for _, run := range r.chain {
		if wall := run.getWallLocked(); !run.policy.Shadow && wall.at < hard.at {
			hard = wall
		}
		e := hard
		if e.at != noLimit && (run == r && reservesWrapUp || run != r && run.progress.wrapUp.reserve.steps > 0) {
			e = new(*e)
			e.at -= min((e.at-run.start)/4, 30*time.Second)
		}
		if e.at < first.at {
			first = e
		}
	}
	return first
}

// getWallLocked returns the deadline of the run's own Wall limit.
func (r *Run) getWallLocked() *limitDeadline {
	return cmp.Or(r.progress.saved.checkpoint.wall, &r.limits.wall)
}

var noDeadline = limitDeadline{at: noLimit}

// withDeadline applies the earlier of the run's deadline and the call's timeout. The
// cancel function is nil if ctx already ends by then.
func (res *reservation) withDeadline(ctx context.Context, name string, tool bool) (context.Context, context.CancelFunc) {
	deadline, tree := res.deadline, res.run.tree
	if res.timeout != noLimit {
		if at := addDuration(tree.getElapsed(), res.timeout); at < deadline.at {
			deadline = &limitDeadline{res.run, ReasonTimeout, name, tool, res.timeout, at, 0}
		}
	}
	if deadline.at >= tree.getContextDeadline(ctx) {
		return ctx, nil
	}
	return context.WithDeadlineCause(ctx, tree.toTime(deadline.at), deadline)
}

// getEarliestDeadline returns the earlier of the run's deadline and that of ctx, or noLimit.
func (res *reservation) getEarliestDeadline(ctx context.Context) time.Duration {
	return min(res.deadline.at, res.run.tree.getContextDeadline(ctx))
}
