package core

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
)

const (
	maxAuditTextBytes = 1000
	// requestRetention is how long a store remembers an Audit.RequestID.
	requestRetention = 24 * time.Hour
)

// Audit describes an operator's request to [Guard.Kill], [Guard.Revive] or
// [Guard.Grant]. Every field is optional, and has at most 1,000 bytes.
type Audit struct {
	// Actor is who made the request.
	Actor string
	// Reason is why. Kill and Revive use it if their own reason is empty.
	Reason string
	// RequestID is an idempotency key. For 24 hours after a request is applied, one with
	// the same RequestID and arguments succeeds, but changes and logs nothing.
	RequestID string
	// KillID is the [Switch.ID] that a Revive is meant to clear. If another kill has
	// replaced it, Revive returns [ErrNewerKill]. If the switch is off, Revive succeeds
	// and logs nothing.
	KillID string
}

type auditKey struct{}

// WithAudit returns a context whose kills, revivals and grants are described by audit.
func WithAudit(ctx context.Context, audit Audit) context.Context {
	return context.WithValue(ctx, auditKey{}, audit)
}

// getAudit returns the validated Audit of ctx. A non-empty reason replaces its Reason.
func getAudit(ctx context.Context, reason string) (Audit, error) {
	audit, _ := ctx.Value(auditKey{}).(Audit)
	if reason != "" {
		audit.Reason = reason
	}
	for _, field := range [][2]string{{"reason", audit.Reason}, {"actor", audit.Actor}, {"request ID", audit.RequestID}, {"kill ID", audit.KillID}} {
		if len(field[1]) > maxAuditTextBytes {
			return audit, fmt.Errorf("hardcap: the %s is %d bytes long; the maximum is %d", field[0], len(field[1]), maxAuditTextBytes)
		}
	}
	return audit, nil
}

// buildEntryID returns the ID of a log entry. It is random without a RequestID, and
// otherwise equal for equal requests.
func (a Audit) buildEntryID(arguments ...any) string {
	if a.RequestID == "" {
		return randomHex()
	}
	return string(computeDigest([]byte(encodeJSON([]any{a, arguments}))))
}

// newRequestMeter returns a meter that admits the change with entryID once.
func (g *Guard) newRequestMeter(entryID string) store.Meter {
	m := period{span: requestRetention.Microseconds()}.newMeter(g.buildKey("m")+"|request|"+entryID, 1)
	m.Spend = 1
	return m
}

// AuditAction is the kind of an [AuditEntry].
type AuditAction string

// The actions in the audit log.
const (
	AuditKill   AuditAction = "kill"
	AuditRevive AuditAction = "revive"
	AuditGrant  AuditAction = "grant"
)

// AuditEntry is one kill, revival or grant.
type AuditEntry struct {
	ID     string      `json:"id,omitempty"`
	At     time.Time   `json:"at"`
	Action AuditAction `json:"action"`
	Actor  string      `json:"actor,omitempty"`
	Reason string      `json:"reason,omitempty"`

	// These describe a grant. A long key value is abbreviated, as in [BudgetStatus].
	Budget string            `json:"budget,omitempty"`
	Keys   map[string]string `json:"keys,omitempty"`
	Amount Amount            `json:"amount,omitzero"`
}

// AuditLog returns up to n of the latest 200 changes of the kill switch and the latest
// 1,000 grants, newest first.
func (g *Guard) AuditLog(ctx context.Context, n int) ([]AuditEntry, error) {
	switches, err := g.Switches(ctx, n)
	if err != nil {
		return nil, err
	}
	grants, err := readAuditLog[AuditEntry](ctx, g, grantLog, n)
	if err != nil {
		return nil, err
	}
	// Merge instead of sorting: each log has the store's order, whatever the writers' clocks.
	var entries []AuditEntry
	for _, s := range switches {
		for len(grants) > 0 && grants[0].At.After(s.At) {
			entries, grants = append(entries, grants[0]), grants[1:]
		}
		action := AuditRevive
		if s.Killed {
			action = AuditKill
		}
		entries = append(entries, AuditEntry{ID: s.ID, At: s.At, Action: action, Actor: s.Actor, Reason: s.Reason})
	}
	entries = append(entries, grants...)
	return entries[:min(len(entries), max(n, 0))], nil
}

// auditLog is one of the store's logs that make up the audit log. Grants have their
// own, so that they cannot displace kills.
type auditLog struct {
	name       string
	maxEntries int
}

var (
	switchLog = auditLog{"switch", 200}
	grantLog  = auditLog{"grants", 1000}
)

type logEntry interface{ getID() string }

func (s Switch) getID() string     { return s.ID }
func (e AuditEntry) getID() string { return e.ID }

// readAuditLog returns the newest n entries of log, without the copies that concurrent
// or retried appends leave.
func readAuditLog[T logEntry](ctx context.Context, g *Guard, log auditLog, n int) ([]T, error) {
	entries, err := readLog[T](ctx, g, log.name, log.maxEntries)
	seen := map[string]bool{}
	slices.Reverse(entries)
	entries = slices.DeleteFunc(entries, func(e T) bool {
		isCopy := seen[e.getID()]
		seen[e.getID()] = e.getID() != ""
		return isCopy
	})
	slices.Reverse(entries)
	return entries[:min(len(entries), max(n, 0))], err
}

// logChange appends entry to log. If the change may have been logged before, as isRepeat
// says, it appends only a missing entry. After an error it retries in the background.
func logChange[T logEntry](ctx context.Context, g *Guard, log auditLog, entry T, isRepeat bool) error {
	write := func(ctx context.Context) error {
		if isRepeat {
			entries, err := readLog[T](ctx, g, log.name, log.maxEntries)
			if err != nil || slices.ContainsFunc(entries, func(e T) bool { return e.getID() == entry.getID() }) {
				return err
			}
		}
		isRepeat = true
		return g.client.Append(ctx, g.buildKey(log.name), log.maxEntries, []string{encodeJSON(entry)})
	}
	ctx, cancel := g.client.withTimeout(ctx)
	defer cancel()
	if err := write(ctx); err != nil {
		g.client.enqueueWrite(&g.client.historyQueue, time.Minute, write)
		return fmt.Errorf("hardcap: the change was applied, but is not yet in the audit log: %w", err)
	}
	return nil
}
