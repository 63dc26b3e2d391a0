package sqlstore

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/batch"
	"github.com/hardcap-go/hardcap/internal/ledger"
	"github.com/hardcap-go/hardcap/internal/recovery"
)

const (
	// batchTimeout bounds a batch, so that a caller without a deadline cannot block the
	// queue on a dead connection.
	batchTimeout = 15 * time.Second
	// scanPageSize is the number of rows that a scan reads per query.
	scanPageSize = 1000
)

// backend is a [recovery.Backend] on a [DB].
type backend struct {
	session       *recovery.Session
	name          string
	db            DB
	clock         func() time.Time
	reads, writes batch.Group[operation]

	// Only the running write batch accesses these fields.
	cache   rowCache
	sweeper sweeper
}

// New returns a store whose errors begin with name. If clock is nil, the store uses the
// database's clock.
func New(name string, db DB, clock func() time.Time) store.Store {
	s := &backend{session: recovery.NewSession(), name: name, db: db, clock: clock}
	s.cache.db, _ = db.(Swapper)
	s.reads.Run, s.writes.Run = s.withBatchTimeout(s.runReadBatch), s.withBatchTimeout(s.runWriteBatch)
	return recovery.New(s, s.session)
}

// withBatchTimeout adapts run to batch.Group.Run. It applies batchTimeout, and reports
// an error of run for every operation.
func (s *backend) withBatchTimeout(run func(context.Context, *operationBatch) error) func(context.Context, []operation, []error) {
	return func(ctx context.Context, ops []operation, errs []error) {
		ctx, cancel := context.WithTimeout(ctx, batchTimeout)
		defer cancel()
		if err := run(ctx, newOperationBatch(ops, errs, s.session)); err != nil {
			for i := range errs {
				errs[i] = err
			}
		}
	}
}

func (s *backend) getTime(databaseTime int64) int64 {
	if s.clock != nil {
		return s.clock().UnixMicro()
	}
	return databaseTime
}

func (s *backend) wrapError(err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}

func (s *backend) runReadBatch(ctx context.Context, b *operationBatch) error {
	snapshot, err := s.db.Read(ctx, b.keys)
	if err == nil {
		b.applyOperations(snapshot.Rows, s.getTime(snapshot.Now))
	}
	return err
}

func (s *backend) runWriteBatch(ctx context.Context, b *operationBatch) error {
	done, err := s.tryOptimisticWrite(ctx, b)
	if !done && err == nil {
		err = s.db.Update(ctx, b.locks, b.keys, func(snapshot Snapshot) []Row {
			s.cache.recordSnapshot(b.keys, snapshot)
			b.applyOperations(snapshot.Rows, s.getTime(snapshot.Now))
			return b.writes
		})
	}
	if err != nil {
		return err
	}
	s.cache.putRows(b.writes)
	if len(b.writes) == 0 {
		return nil
	}
	s.sweeper.maybeSweep(ctx, s.db, b)
	return s.session.RecordWrite(b.sessionID, b.session.content.(*sessionContent).sequence, b.now)
}

// submitOperation runs the settles of ctx, and then a hold or a settle.
func (s *backend) submitOperation(ctx context.Context, kind opKind, h *store.Hold) error {
	settles := batch.GetSettles(ctx)
	ops := make([]operation, 0, len(settles)+1)
	for _, settle := range settles {
		ops = append(ops, operation{kind: settleOp, hold: settle})
	}
	ops = append(ops, operation{kind: kind, hold: h})
	group := &s.reads
	for _, o := range ops {
		if err := validateHold(o.hold); err != nil {
			return s.wrapError(err)
		}
		if o.kind == settleOp || ledger.NeedsWrite(o.hold) {
			group = &s.writes
		}
	}
	return s.wrapError(group.Do(ctx, ops...))
}

// Hold implements [store.Store].
func (s *backend) Hold(ctx context.Context, h *store.Hold) error {
	err := s.submitOperation(ctx, holdOp, h)
	if err != nil {
		h.Outcome = 0
	}
	return err
}

// Settle implements [store.Store].
func (s *backend) Settle(ctx context.Context, h *store.Hold) error {
	return s.submitOperation(ctx, settleOp, h)
}

// Append implements [store.Store].
func (s *backend) Append(ctx context.Context, log string, keep int, entries []string) error {
	if err := validateTexts(log, entries...); err != nil {
		return s.wrapError(err)
	}
	return s.wrapError(s.writes.Do(ctx, operation{kind: appendOp, log: log, maxEntries: max(keep, 0), entries: entries}))
}

// Scan implements [store.Store]. It holds no lock or connection while it yields.
func (s *backend) Scan(ctx context.Context, prefix string, yield func(string, *store.Level) bool) error {
	var level store.Level
	var m ledger.Meter
	return s.forEachRow(ctx, meterRow+prefix, func(r Row, now int64) (bool, error) {
		m = ledger.Meter{}
		if err := decodeRow(r, &m); err != nil {
			return false, err
		}
		return !m.ReadSnapshot(now, &level) || yield(r.Key[len(meterRow):], &level), nil
	})
}

// Notes implements [store.Store].
func (s *backend) Notes(ctx context.Context, prefix string) (notes []store.Note, err error) {
	err = s.forEachRow(ctx, noteRow+prefix, func(r Row, _ int64) (bool, error) {
		var t textContent
		err := decodeRow(r, &t)
		notes = append(notes, store.Note{Key: r.Key[len(noteRow):], Value: string(t)})
		return true, err
	})
	if err != nil {
		return nil, err
	}
	return notes, nil
}

// forEachRow calls visit for each row whose key starts with prefix, in order, until
// visit returns false.
func (s *backend) forEachRow(ctx context.Context, prefix string, visit func(r Row, now int64) (bool, error)) error {
	for from := prefix; ; {
		snapshot, err := s.db.Range(ctx, from, prefix+keyUpperBound, scanPageSize, false)
		if err != nil {
			return s.wrapError(err)
		}
		now := s.getTime(snapshot.Now)
		for _, r := range snapshot.Rows {
			if err := ctx.Err(); err != nil {
				return s.wrapError(err)
			}
			if more, err := visit(r, now); !more || err != nil {
				return s.wrapError(err)
			}
		}
		if len(snapshot.Rows) < scanPageSize {
			return nil
		}
		from = snapshot.Rows[scanPageSize-1].Key + " " // the smallest printable key after it
	}
}

// Tail implements [store.Store].
func (s *backend) Tail(ctx context.Context, log string, n int) ([]string, error) {
	snapshot, err := s.db.Range(ctx, buildEntryPrefix(log), buildEntryPrefix(log)+keyUpperBound, max(n, 0), true)
	if err != nil {
		return nil, s.wrapError(err)
	}
	entries := slices.Grow([]string(nil), len(snapshot.Rows))
	for _, r := range snapshot.Rows {
		var t textContent
		if err := decodeRow(r, &t); err != nil {
			return nil, s.wrapError(err)
		}
		entries = append(entries, string(t))
	}
	return entries, nil
}
