package core

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/storekey"
)

// ErrNewerKill is the error of a [Guard.Revive] that would clear a kill that its caller
// has not seen.
var ErrNewerKill = errors.New("hardcap: the kill switch was set again; review the newer kill before reviving")

// Switch is a state of a guard's kill switch.
type Switch struct {
	Killed bool      `json:"killed"`
	Reason string    `json:"reason,omitempty"`
	At     time.Time `json:"at,omitzero"`
	Actor  string    `json:"actor,omitempty"`
	ID     string    `json:"id,omitempty"` // identifies the change; see Audit.KillID
}

// Kill refuses every further call of the guard's runs, in every process on the
// store, until [Guard.Revive]. Calls in flight finish. [WithAudit] names who acted.
func (g *Guard) Kill(ctx context.Context, reason string) error {
	audit, err := getAudit(ctx, reason)
	if err != nil {
		return err
	}
	entry, h := g.newSwitchHold(true, audit)
	if err := g.client.sendHold(ctx, h); err != nil {
		return fmt.Errorf("hardcap: setting the kill switch: %w", err)
	}
	if h.Outcome == store.Granted {
		g.alertKillSwitch(h.Then.Value)
	}
	return logChange(ctx, g, switchLog, entry, h.Outcome == store.Refused)
}

// Revive clears the kill that [Audit.KillID] names or, by default, the one that is set
// when it is first called with its [Audit.RequestID]. It returns [ErrNewerKill] instead of
// clearing a later one.
func (g *Guard) Revive(ctx context.Context, reason string) error {
	audit, err := getAudit(ctx, reason)
	if err != nil {
		return err
	}
	entry, h := g.newSwitchHold(false, audit)
	for isFirstAttempt, isOutdated, killID := true, false, audit.KillID; ; isFirstAttempt = false {
		// The limit on the revision makes the write a compare-and-swap, so the revision
		// must be read before the state.
		peek := store.Hold{Meters: slices.Clone(h.Meters), Peek: true}
		if err := g.client.sendHold(ctx, &peek); err != nil {
			return fmt.Errorf("hardcap: reading the kill switch: %w", err)
		}
		if audit.RequestID != "" && peek.Meters[1].Level.Spent > 0 {
			return logChange(ctx, g, switchLog, entry, true)
		}
		state, err := g.Switch(ctx)
		if err == nil && isFirstAttempt {
			killID = cmp.Or(killID, state.ID)
			isOutdated, err = g.bindRequest(ctx, audit, killID)
		}
		switch {
		case err != nil:
			return err
		case state.Killed && (state.ID != killID || isOutdated):
			return ErrNewerKill
		case !state.Killed && (killID != "" || isOutdated):
			return nil // another request has cleared it
		}
		h.Meters[0].Limit = peek.Meters[0].Level.Spent + 1
		if err := g.client.sendHold(ctx, h); err != nil {
			return fmt.Errorf("hardcap: clearing the kill switch: %w", err)
		}
		if h.Outcome == store.Granted {
			return logChange(ctx, g, switchLog, entry, false)
		}
	}
}

// bindRequest records killID as the kill that a revival's RequestID is meant to clear. It
// reports whether the request has no KillID, and was first made for another kill.
func (g *Guard) bindRequest(ctx context.Context, audit Audit, killID string) (isOutdated bool, err error) {
	if audit.RequestID == "" {
		return false, nil
	}
	hasKillID := audit.KillID != ""
	audit.KillID = ""
	// The meter admits one charge, whose amount is a hash of killID.
	m := g.newRequestMeter(audit.buildEntryID("kill ID"))
	m.Spend = 1 + int64(crc32.ChecksumIEEE([]byte(killID)))
	m.Limit = m.Spend
	h := store.Hold{ID: newHoldID(), Meters: []store.Meter{m}}
	if err := g.client.sendHold(ctx, &h); err != nil {
		return false, fmt.Errorf("hardcap: recording the request ID: %w", err)
	}
	return !hasKillID && h.Meters[0].Level.Spent != m.Spend, nil
}

// newSwitchHold returns a change of the kill switch, and the hold that applies it. A
// store applies a hold once, however often its client resends it. The first meter is the
// switch's revision, which counts its changes.
func (g *Guard) newSwitchHold(killed bool, audit Audit) (Switch, *store.Hold) {
	entry := Switch{Killed: killed, Reason: audit.Reason, At: time.Now().UTC(), Actor: audit.Actor, ID: audit.buildEntryID(killed)}
	h := &store.Hold{
		ID: newHoldID(), Then: store.Note{Key: g.killKey},
		Meters: []store.Meter{{Key: g.buildKey("m") + "|switch", Limit: store.NoLimit, End: store.Never, Spend: 1}},
	}
	if killed {
		h.Then.Value = encodeJSON(entry)
	}
	if audit.RequestID != "" {
		h.Meters = append(h.Meters, g.newRequestMeter(entry.ID))
	}
	return entry, h
}

// Switch returns the state of the kill switch.
func (g *Guard) Switch(ctx context.Context) (Switch, error) {
	note, err := g.readKillNote(ctx)
	if err != nil {
		return Switch{}, fmt.Errorf("hardcap: reading the kill switch: %w", err)
	}
	if note == nil {
		return Switch{}, nil
	}
	return decodeSwitch(note.Value), nil
}

// readKillNote returns the note of the kill switch, or nil if the switch is not set.
func (g *Guard) readKillNote(ctx context.Context) (*store.Note, error) {
	h := store.Hold{Unless: []string{g.killKey}, Peek: true}
	if err := g.client.sendHold(ctx, &h); err != nil || h.Outcome != store.Blocked {
		return nil, err
	}
	return &h.Blocker, nil
}

// Switches returns the latest n changes of the kill switch, newest first.
func (g *Guard) Switches(ctx context.Context, n int) ([]Switch, error) {
	return readAuditLog[Switch](ctx, g, switchLog, n)
}

func decodeSwitch(value string) Switch {
	s := Switch{Killed: true}
	_ = json.Unmarshal([]byte(value), &s) // the switch is set even if the note is malformed
	if s.ID == "" {
		s.ID = string(computeDigest([]byte(value)))
	}
	return s
}

// newKillStop returns the stop for a hold that a kill switch blocked.
func newKillStop(chain runChain, note store.Note) *Stop {
	s := &Stop{Reason: ReasonKillSwitch, Name: storekey.Decode(strings.TrimPrefix(note.Key, "kill|")), Setting: "Guard.Revive"}
	if reason := decodeSwitch(note.Value).Reason; reason != "" {
		s.Detail = fmt.Sprintf("the reason given is %q", reason)
	}
	for _, run := range chain {
		if run.guard.killKey == note.Key {
			s.owner = run
			run.guard.alertKillSwitch(note.Value)
			break
		}
	}
	return s
}

// triggerKillSwitch sets the kill switch for a budget that has crossed KillAt, unless that
// has been done in this window.
func (spec *meterSpec) triggerKillSwitch(ctx context.Context, m *store.Meter, now int64) {
	g := spec.guard
	key := g.buildKey("m") + "|kill|" + storekey.Encode(spec.budget.Name)
	if g.dedup.isClaimed(key, now) {
		return
	}
	reason := fmt.Sprintf("budget %s passed %g%% of %s", spec.budget.Name, 100*spec.killAt, spec.unit.Format(spec.getGrantedLimit(&m.Level)))
	entry, change := g.newSwitchHold(true, Audit{Reason: reason})
	h := newDedupHold(key, period{m.Start, m.End, m.Span})
	h.Meters, h.Then = append(h.Meters, change.Meters...), change.Then
	// On failure the next hold or settle sees the same level and tries again.
	if err := g.placeDedupHold(context.WithoutCancel(ctx), h); err != nil {
		g.emitStoreError(err)
	} else if h.Outcome == store.Granted {
		g.alertKillSwitch(h.Then.Value)
		_ = logChange(context.WithoutCancel(ctx), g, switchLog, entry, false) // it retries, and reports a dropped entry
	}
}
