package core

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hardcap-go/hardcap/internal/waitqueue"
)

// Run is one request to an agent. It is safe for concurrent use: parallel
// branches hold against it as they do against budgets.
type Run struct {
	id          string
	guard       *Guard
	policy      *policy // the guard's policy when the run started
	parent      *Run
	chain       runChain
	tree        *runTree
	keys        *keySet
	start       time.Duration // on the tree's clock
	ctx         context.Context
	cancel      context.CancelFunc
	limits      runLimits    // immutable after Start
	limitSource *limitSource // of limits; nil if they are the policy's

	// Caches of the most recently used values.
	cachedBuckets      atomic.Pointer[bucketSet]
	cachedModelBuckets [4]atomic.Pointer[bucketSet] // newest first
	cachedPrices       atomic.Pointer[priceSet]

	// Guarded by the tree's mutex.
	usage    runUsage
	progress runProgress
	status   runStatus
}

// runChain is a run and its ancestors, root first.
type runChain []*Run

// runTree is the state that a root run shares with its descendants. Its mutex guards
// the mutable state of those runs and of their calls and reservations.
type runTree struct {
	sync.Mutex
	treeClock
	chargeSemaphore chan struct{}          // semaphore for charging Runs buckets; acquired before the mutex
	chargedBuckets  map[waitqueue.Key]bool // guarded by chargeSemaphore
}

// runUnlocked calls fn with the mutex released. The caller must hold the mutex.
func (t *runTree) runUnlocked(fn func()) {
	t.Unlock()
	defer t.Lock()
	fn()
}

// getQueueKey identifies the queue of calls that wait for the tree's run limits.
func (t *runTree) getQueueKey() waitqueue.Key { return waitqueue.Key{Scope: t} }

// Start begins a run, and returns a context that carries it and its deadline. A
// run started inside another is its child. If the run is refused immediately,
// [Run.Err] and every hook return the error. The caller must call [Run.End].
func (g *Guard) Start(ctx context.Context) (context.Context, *Run) {
	f := getFrame(ctx)
	r := newRun(g, f)
	f.run, f.next = r, nil
	ctx = &frameContext{ctx, f}
	if r.policy.hasObservers {
		ctx = r.emitEvent(ctx, r.keys, &Event{Kind: RunStart, Child: r.parent != nil})
	}
	switch wall := &r.limits.wall; {
	case r.policy.Shadow: // shadow mode never cancels the context
		r.ctx, r.cancel = ctx, func() {}
	case wall.at == noLimit:
		r.ctx, r.cancel = context.WithCancel(ctx)
	default:
		r.ctx, r.cancel = context.WithDeadlineCause(ctx, r.tree.toTime(wall.at), wall)
	}
	if r.status.startErr == nil {
		r.admitRun(f)
	}
	return r.ctx, r
}

func newRun(g *Guard, f frame) *Run {
	p, parent := g.policy.Load(), f.run
	r := &Run{id: g.idPrefix + randomHex(), guard: g, policy: p, parent: parent, keys: f.keys}
	r.limits.Limits, r.status.isShadow = p.Limits, p.Shadow
	r.progress.report = Report{ID: r.id, Guard: g.name}
	if parent == nil {
		r.tree, r.chain = &runTree{treeClock: treeClock{time.Now()}}, runChain{r}
	} else {
		r.tree, r.chain, r.start = parent.tree, append(slices.Clip(parent.chain), r), parent.tree.getElapsed()
		r.limits.parent, r.usage.parent, r.progress.parent, r.status.parent = &parent.limits, &parent.usage, &parent.progress, &parent.status
		r.progress.depth, r.progress.inTool = len(parent.chain), f.tool != nil && f.tool.run == parent
		if parent.progress.saved.resumed && parent.guard == g && !r.progress.inTool {
			r.limits.Limits, r.limitSource = parent.limits.Limits, parent.limitSource // includes the grant
		}
	}
	if f.next != nil {
		r.status.startErr = r.applyOptions(f.next)
	}
	r.limits.resolveDefaults(p)
	wall := time.Duration(resolveLimit(r.limits.Wall, int64(defaultWall)))
	if r.limits.wall = (limitDeadline{run: r, reason: ReasonWallTime, limit: wall, at: noLimit}); wall != noLimit {
		r.limits.wall.at = addDuration(r.start, wall-r.progress.report.Duration)
	}
	return r
}

// getNow reads only the monotonic clock, at half the cost of time.Now.
func (r *Run) getNow() time.Time { return r.tree.toTime(r.tree.getElapsed()) }

func randomHex() string { return strconv.FormatUint(rand.Uint64()|1<<63, 16) }

func (r *Run) applyOptions(next *nextRunOptions) error {
	if next.resume != nil {
		if err := r.restoreSaved(next.resume); err != nil {
			return err
		}
	}
	if next.limits != nil {
		var errs fieldErrors
		if errs.checkLimits(next.limits); errs != nil {
			return fmt.Errorf("hardcap: WithLimits: %w", errors.Join(errs...))
		}
		source := r.getLimitSourceLocked()
		source.addOverrides(next.limits)
		r.limits.Limits, r.limitSource = source.getLimits(), &source
	}
	return nil
}

// admitRun admits a run at its start. A missing key is not an error yet, because a
// hook's context may add it.
func (r *Run) admitRun(f frame) {
	r.guard.publishPolicy()
	r.findStoreAliases()
	var err error
	if b := r.getBuckets(f.keys); b.countsRuns || r.parent == nil || r.parent.guard != r.guard {
		err = r.chargeRuns(r.ctx, b, false)
	}
	if err == nil && r.progress.saved.approval != nil {
		err = r.claimApproval()
	}
	if err != nil && !errors.Is(err, ErrStopped) {
		r.tree.Lock()
		r.status.startErr = err
		r.tree.Unlock()
	}
}

// enterBuckets returns the error of b, if any, and otherwise charges the run to the
// buckets that count runs.
func (r *Run) enterBuckets(ctx context.Context, b *bucketSet, canChangeRoute bool) error {
	if b.err != nil {
		r.tree.Lock()
		defer r.tree.Unlock()
		if err := r.status.getErrorLocked(); err != nil {
			return err
		}
		r.status.bucketErr = b.err
		return b.err
	}
	if b.countsRuns && !b.runsCharged.Load() {
		return r.chargeRuns(ctx, b, canChangeRoute)
	}
	return nil
}

// chargeRuns checks the kill switch, and charges the Runs buckets that no run of the
// tree has charged yet. With canChangeRoute, it returns errResize if a model's own budget
// refuses the run.
func (r *Run) chargeRuns(ctx context.Context, b *bucketSet, canChangeRoute bool) error {
	tree := r.tree
	tree.Lock()
	defer tree.Unlock()
	if b.countsRuns {
		if tree.chargeSemaphore == nil {
			tree.chargeSemaphore, tree.chargedBuckets = make(chan struct{}, 1), map[waitqueue.Key]bool{}
		}
		acquired := false
		tree.runUnlocked(func() {
			select {
			case tree.chargeSemaphore <- struct{}{}:
				acquired = true
			case <-ctx.Done(): // reserveLocked returns the cause
			}
		})
		if acquired {
			defer func() { <-tree.chargeSemaphore }()
		}
	}
	a := newAdmission(new(reservation), r, b, nil, Unlimited)
	a.chargesRun, a.resize.canChangeRoute = true, canChangeRoute
	defer a.leaveQueue()
	stop, err := a.reserveLocked(ctx, func() *Stop { return nil })
	if stop != nil {
		return r.stopRunLocked(stop)
	}
	if err == nil && b.countsRuns {
		for i := range a.holds {
			for _, spec := range a.holds[i].iterateMeters() {
				tree.chargedBuckets[spec.getQueueKey()] = true
			}
		}
		b.runsCharged.Store(true)
	}
	return err
}

// End closes the run and cancels its context. It returns the run's [*Stop] if it has
// one, even if a framework replaced that error, and otherwise err.
func (r *Run) End(err error) error {
	_, err = r.endRun(err)
	return err
}

func (r *Run) endRun(err error) (Report, error) {
	r.tree.Lock()
	if hooks := r.status.endHooks; hooks != nil {
		r.status.endHooks, r.status.hasFailed = nil, err != nil
		r.tree.Unlock()
		for _, hook := range hooks {
			hook()
		}
		r.tree.Lock()
	}
	first := !r.status.ended
	if first {
		r.markEndedLocked(err)
	}
	report := r.buildReportLocked()
	stop, err := r.resolveErrorLocked(&report, err)
	if first && stop != nil {
		for _, run := range r.chain[:r.progress.depth] {
			run.status.childStop = stop
		}
	}
	unusedApproval := r.getUnusedApprovalLocked()
	r.tree.Unlock()

	if first {
		r.waitForSettles()
		if r.cancel(); err != nil && unusedApproval != nil {
			r.releaseApproval(unusedApproval)
		}
		if stop == nil {
			stop, _ = errors.AsType[*Stop](err) // a child's
		}
		if r.policy.hasObservers {
			r.emitEvent(r.ctx, r.keys, &Event{Kind: RunEnd, Report: new(report), Stop: stop, Err: err,
				Cost: report.Cost, Duration: report.Duration, Child: r.parent != nil})
		}
		r.recordHistory(&report, stop, err)
	}
	return report, err
}

// resolveErrorLocked returns the error for a caller whose work ended with err. If that
// is the run's stop, it adds the saved state to report, and report to the stop.
func (r *Run) resolveErrorLocked(report *Report, err error) (stop *Stop, _ error) {
	switch stop, _ = errors.AsType[*Stop](r.status.getErrorLocked()); {
	case stop != nil:
		stop = new(*stop)
		report.Saved = r.buildSavedLocked()
		stop.Report, stop.ToolAnswer = *report, ""
		err = stop
	case r.status.startErr != nil:
		err = r.status.startErr
	case err != nil && r.status.bucketErr != nil && !errors.Is(err, r.status.bucketErr) && !errors.Is(err, ErrNoKey):
		err = errors.Join(r.status.bucketErr, err)
	}
	return stop, err
}

// recordFinalStopLocked stops the run if a limit caused its work to end with err.
func (r *Run) recordFinalStopLocked(err error) {
	r.progress.setWrapUpReserveLocked(amounts{})
	if r.progress.wrapUp.due != nil { // the wrap-up call was never made
		_ = r.stopRunLocked(new(*r.progress.wrapUp.due))
	}
	if s := getDeadlineStop(r.ctx); err != nil && s != nil {
		_ = r.stopRunLocked(s)
	}
}

// markEndedLocked records any final stop, and marks the run as ended.
func (r *Run) markEndedLocked(err error) {
	r.recordFinalStopLocked(err)
	now := r.tree.getElapsed()
	if wall := r.getWallLocked(); r.policy.Shadow && wall.at <= now {
		r.progress.recordShadowStopLocked(wall.newStop())
	}
	r.progress.report.Duration += now - r.start
	r.status.ended, r.progress.previousRequests = true, nil
	r.status.notifyWaitersLocked()
}
