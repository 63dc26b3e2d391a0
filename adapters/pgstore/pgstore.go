// Package pgstore stores budgets in PostgreSQL, for any number of processes and
// machines. Windows and leases use the server's clock.
package pgstore

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/batch"
	"github.com/hardcap-go/hardcap/internal/sqlstore"
)

//go:embed schema.sql
var schema string

// Store is a [store.Store] in PostgreSQL. It is safe for concurrent use. Concurrent
// operations share one commit, so use one Store per process.
type Store struct{ baseStore }

type baseStore = store.Store

func init() { batch.RegisterStore[*Store]() }

// Option configures [New].
type Option func(*options)

type options struct{ clock func() time.Time }

// WithClock replaces the server's clock, for tests.
func WithClock(now func() time.Time) Option { return func(o *options) { o.clock = now } }

// New returns a store that uses pool. The caller must close pool. If the pool's search
// path has no Hardcap tables, New creates them in its first schema. The pool may
// connect through a pooler in transaction mode, such as PgBouncer.
func New(ctx context.Context, pool *pgxpool.Pool, opts ...Option) (*Store, error) {
	if pool == nil {
		return nil, errors.New("pgstore: the pool is nil")
	}
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	db := &database{pool: pool}
	err := db.runWithRetry(ctx, func(conn *pgx.Conn) error {
		return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error { return db.initDatabase(ctx, tx) })
	})
	if err != nil {
		return nil, fmt.Errorf("pgstore: %w", err)
	}
	return &Store{sqlstore.New("pgstore", db, o.clock)}, nil
}
