package core_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/core/store"
)

// interceptedStore injects concurrent writes and lost replies into Store.
type interceptedStore struct {
	core.Store
	beforeHold func(*store.Hold)
	appendErr  error
}

func (s *interceptedStore) Hold(ctx context.Context, h *store.Hold) error {
	if s.beforeHold != nil {
		s.beforeHold(h)
	}
	return s.Store.Hold(ctx, h)
}

// Append applies the write, and then returns appendErr once.
func (s *interceptedStore) Append(ctx context.Context, log string, keep int, entries []string) error {
	err := errors.Join(s.Store.Append(ctx, log, keep, entries), s.appendErr)
	if s.appendErr != nil {
		s.appendErr = nil
	}
	return err
}

func formatAuditLog(t *testing.T, g *core.Guard, n int) string {
	entries, err := g.AuditLog(t.Context(), n)
	requireNoError(t, err)
	var lines []string
	for _, e := range entries {
		line := fmt.Sprintf("%s/%s/%s", e.Action, e.Actor, e.Reason)
		if e.Action == core.AuditGrant {
			line += fmt.Sprintf("/%s/%s/%d", e.Budget, e.Keys["user"], e.Amount.Calls)
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, " ")
}

func readSwitch(t *testing.T, g *core.Guard) core.Switch {
	state, err := g.Switch(t.Context())
	requireNoError(t, err)
	return state
}

func TestAudit(t *testing.T) {
	budgets := []core.Budget{{Name: "b", Per: []string{"user"}, Window: core.Day(time.UTC), Calls: 1}}

	runSynctest(t, "the log merges kills, revivals and grants", func(t *testing.T) {
		g := newGuard(t, core.Config{Budgets: budgets})
		ctx := core.WithAudit(withUser(t.Context(), "u"), core.Audit{Actor: "dana", Reason: "ticket"})
		requireNoError(t, g.Kill(ctx, "abuse"))
		time.Sleep(time.Second)
		requireNoError(t, g.Grant(ctx, "b", core.Amount{Calls: 2}))
		time.Sleep(time.Second)
		requireNoError(t, g.Revive(t.Context(), "checked"))
		assertEqual(t, "log", formatAuditLog(t, g, 10), "revive//checked grant/dana/ticket/b/u/2 kill/dana/abuse")
		assertEqual(t, "first entry", formatAuditLog(t, g, 1), "revive//checked")
	})

	runSynctest(t, "a repeated request acts and logs once", func(t *testing.T) {
		g := newGuard(t, core.Config{Budgets: budgets})
		ctx := core.WithAudit(withUser(t.Context(), "u"), core.Audit{RequestID: "form"})
		for _, change := range []func() error{
			func() error { return g.Grant(ctx, "b", core.Amount{Calls: 2}) },
			func() error { return g.Grant(ctx, "b", core.Amount{Calls: 4}) },
			func() error { return g.Kill(ctx, "first") },
			func() error { return g.Revive(ctx, "checked") },
			func() error { return g.Kill(ctx, "first") },
		} {
			assertEqual(t, "successful calls", runParallel(8, func(int) error { return change() }), 8)
			time.Sleep(time.Second)
		}
		assertEqual(t, "limit", getFirstStatus(ctx, t, g).Limit, 7)
		assertEqual(t, "killed", readSwitch(t, g).Killed, false)
		assertEqual(t, "log", formatAuditLog(t, g, 10), "revive//checked kill//first grant///b/u/4 grant///b/u/2")

		time.Sleep(23 * time.Hour)
		requireNoError(t, g.Kill(t.Context(), "second"))
		requireNoError(t, g.Revive(ctx, "checked"))
		assertEqual(t, "killed after a repeated revival", readSwitch(t, g).Killed, true)
	})

	runSynctest(t, "a revival does not clear a newer kill", func(t *testing.T) {
		g := newGuard(t, core.Config{})
		requireNoError(t, g.Kill(t.Context(), "same"))
		staleCtx := core.WithAudit(t.Context(), core.Audit{KillID: readSwitch(t, g).ID})
		requireNoError(t, g.Kill(t.Context(), "same"))
		assertEqual(t, "error", g.Revive(staleCtx, "stale"), core.ErrNewerKill)

		currentCtx := core.WithAudit(t.Context(), core.Audit{KillID: readSwitch(t, g).ID})
		requireNoError(t, g.Revive(currentCtx, "checked"))
		requireNoError(t, g.Revive(currentCtx, "checked"))
		assertEqual(t, "log", formatAuditLog(t, g, 10), "revive//checked kill//same kill//same")
	})

	runSynctest(t, "a kill between a revival's read and write stays set", func(t *testing.T) {
		s := &interceptedStore{Store: core.NewMemoryStore()}
		g, other := newGuard(t, core.Config{Store: s}), newGuard(t, core.Config{Store: s.Store})
		requireNoError(t, g.Kill(t.Context(), "first"))
		s.beforeHold = func(h *store.Hold) {
			if h.Then.Key != "" {
				requireNoError(t, other.Kill(t.Context(), "second"))
			}
		}
		assertEqual(t, "error", g.Revive(t.Context(), "checked"), core.ErrNewerKill)
		assertEqual(t, "reason", readSwitch(t, g).Reason, "second")
	})

	for name, interfere := range map[string]func(ctx context.Context, other *core.Guard, failWrite func()) error{
		"another revival": func(ctx context.Context, other *core.Guard, _ func()) error { return other.Revive(ctx, "other") },
		"another kill":    func(ctx context.Context, other *core.Guard, _ func()) error { return other.Kill(ctx, "second") },
		"a failed write":  func(_ context.Context, _ *core.Guard, failWrite func()) error { failWrite(); return nil },
	} {
		runSynctest(t, "a retry after "+name+" does not clear a newer kill", func(t *testing.T) {
			outage := &outageStore{Store: core.NewMemoryStore()}
			s := &interceptedStore{Store: outage}
			g, other := newGuard(t, core.Config{Store: s}), newGuard(t, core.Config{Store: outage.Store})
			requireNoError(t, g.Kill(t.Context(), "first"))
			s.beforeHold = func(h *store.Hold) {
				if h.Then.Key != "" {
					s.beforeHold = nil
					requireNoError(t, interfere(t.Context(), other, func() { outage.isDown.Store(true) }))
				}
			}
			ctx := core.WithAudit(t.Context(), core.Audit{RequestID: "form"})
			_ = g.Revive(ctx, "checked")
			outage.isDown.Store(false)
			requireNoError(t, other.Kill(t.Context(), "newest"))
			assertEqual(t, "error", g.Revive(ctx, "checked"), core.ErrNewerKill)
			assertEqual(t, "reason", readSwitch(t, g).Reason, "newest")
			assertEqual(t, "latest log entry", formatAuditLog(t, g, 1), "kill//newest")

			requireNoError(t, g.Revive(core.WithAudit(ctx, core.Audit{RequestID: "form", KillID: readSwitch(t, g).ID}), "checked"))
			assertEqual(t, "killed after a revival that names the kill", readSwitch(t, g).Killed, false)
		})
	}

	runSynctest(t, "an append whose reply is lost is not repeated", func(t *testing.T) {
		s := &interceptedStore{Store: core.NewMemoryStore(), appendErr: errors.New("connection reset")}
		g := newGuard(t, core.Config{Store: s})
		if err := g.Kill(t.Context(), "abuse"); err == nil || !strings.Contains(err.Error(), "was applied") {
			t.Errorf("got error %v, expected one that says that the kill was applied", err)
		}
		requireNoError(t, g.Flush(t.Context()))
		entries, err := s.Tail(t.Context(), "switch|default", 10)
		requireNoError(t, err)
		assertEqual(t, "entry count", len(entries), 1)
	})

	runSynctest(t, "a long actor is refused", func(t *testing.T) {
		g := newGuard(t, core.Config{})
		err := g.Kill(core.WithAudit(t.Context(), core.Audit{Actor: strings.Repeat("x", 1001)}), "abuse")
		assertEqual(t, "error", fmt.Sprint(err), "hardcap: the actor is 1001 bytes long; the maximum is 1000")
	})
}
