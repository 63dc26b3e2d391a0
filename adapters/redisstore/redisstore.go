// Package redisstore stores budgets in Redis, on one server or in one hash slot of a
// Cluster.
//
// Each decision is one Lua script that uses the server's clock, and concurrent
// operations share a script call. docs/redis.md has the server settings and the ACL.
package redisstore

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/batch"
	"github.com/hardcap-go/hardcap/internal/recovery"
)

// Store is a [store.Store] in Redis. It is safe for concurrent use and does not need to
// be closed.
type Store struct {
	baseStore
	backend *backend
}

type baseStore = store.Store

func init() { batch.RegisterStore[*Store]() }

// backend is a [recovery.Backend] in Redis.
type backend struct {
	session   *recovery.Session
	client    redis.UniversalClient
	prefix    string
	now       func() time.Time // nil for the server's clock
	keys      []string         // see format.lua
	configErr error            // set if New received an invalid argument
	group     batch.Group[operation]

	scanGroups scanGroups

	isServerChecked atomic.Bool  // see checkServer
	sentinelsDueAt  atomic.Int64 // Unix nanoseconds; see writeSentinels
}

// Option changes a setting of [New].
type Option func(*Store)

// WithPrefix names the store, so that several can share a database. Its Redis
// keys begin with the prefix in braces. The default is "hardcap".
func WithPrefix(prefix string) Option { return func(s *Store) { s.backend.prefix = prefix } }

// WithClock replaces the server's clock, for tests.
func WithClock(now func() time.Time) Option { return func(s *Store) { s.backend.now = now } }

// New returns a store that uses client. The caller must close client. New does not
// contact the server. If an argument is invalid, every method returns an error. So
// it does for a [redis.Ring], an "allkeys-*" eviction policy or an incomplete ACL.
func New(client redis.UniversalClient, opts ...Option) *Store {
	s := &backend{session: recovery.NewSession(), client: client, prefix: "hardcap"}
	result := &Store{recovery.New(s, s.session), s}
	for _, opt := range opts {
		opt(result)
	}
	s.configErr = validateArguments(client, s.prefix)
	s.keys = []string{s.buildKey("state"), s.buildKey("leases"), s.buildKey("notes")}
	// With two concurrent batches, one is encoded or decoded while the other runs.
	s.group = batch.Group[operation]{Run: s.runBatch, MaxConcurrent: 2}
	return result
}

func (s *backend) buildKey(name string) string { return "{" + s.prefix + "}:" + name }

// Hold implements [store.Store].
func (s *backend) Hold(ctx context.Context, h *store.Hold) error {
	if h.Peek {
		return s.submitOperation(ctx, opPeek, h)
	}
	return s.submitOperation(ctx, opHold, h)
}

// Settle implements [store.Store].
func (s *backend) Settle(ctx context.Context, h *store.Hold) error {
	return s.submitOperation(ctx, opSettle, h)
}

func (s *backend) submitOperation(ctx context.Context, kind byte, h *store.Hold) error {
	settles := batch.GetSettles(ctx)
	ops := make([]operation, 0, len(settles)+1)
	for _, settle := range settles {
		ops = append(ops, operation{opSettle, settle})
	}
	return s.group.Do(ctx, append(ops, operation{kind, h})...)
}

// runBatch runs ops in one script call. The client may send the call twice, which is
// safe because holds and settles are idempotent.
func (s *backend) runBatch(ctx context.Context, ops []operation, errs []error) {
	now := int64(serverClock)
	if s.now != nil {
		now = s.now().UnixMicro()
	}
	sessionID, sequence := s.session.GetPosition()
	reply, err := s.runDecideScript(ctx, ops, encodeBatch(now, sessionID, sequence, ops))
	if err == nil {
		sequence, err = decodeReply(reply, ops)
	}
	if err == nil && sequence > 0 {
		err = s.session.RecordWrite(sessionID, sequence, ops[0].Now)
	}
	if _, isLost := errors.AsType[recovery.LossError](err); isLost {
		s.sentinelsDueAt.Store(0)
	}
	if err == nil && slices.ContainsFunc(ops, func(op operation) bool { return op.kind != opPeek }) {
		s.writeSentinels(ctx)
	}
	for i := range errs {
		errs[i] = err
	}
}
