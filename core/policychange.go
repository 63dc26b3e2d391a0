package core

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/fielderror"
	"github.com/hardcap-go/hardcap/internal/storekey"
)

// A budget's definition is the fields that say what its counts mean. Under one budget
// name, the first definition that a store gets is permanent. If an unused budget could
// change, the counts of the new definition would block a rollback to the old one.

// getDefinition returns b without the fields that can change freely.
func (b *Budget) getDefinition() Budget {
	return Budget{Name: b.Name, Per: b.Per, Window: b.Window, Models: b.Models, Shared: b.Shared}
}

// checkDefinition returns an error for the first field in which b, which is
// Config.Budgets[index], cannot continue the counts of old.
func (b *Budget) checkDefinition(index int, old *Budget) error {
	var field string
	var from, to any
	switch {
	case b.Shared != old.Shared:
		field, from, to = "Shared", old.Shared, b.Shared
	case !slices.Equal(b.Per, old.Per):
		field, from, to = "Per", old.Per, b.Per
	case !b.Window.hasSamePeriod(old.Window):
		field, from, to = "Window", old.Window, b.Window
	case !containsPatterns(b.Models, old.Models) && !containsPatterns(old.Models, b.Models):
		field, from, to = "Models", old.Models, b.Models
	default:
		return nil
	}
	return fielderror.New(fmt.Sprintf("Budgets[%d].%s", index, field),
		"cannot change from %v to %v, which would reset or misread the count of budget %q; change it back, or rename the budget to start a new count", from, to, b.Name)
}

// containsPatterns reports whether patterns is subset with or without further patterns.
// An empty list, which matches every model, is not a subset of another.
func containsPatterns(patterns, subset []string) bool {
	return (len(subset) > 0 || len(patterns) == 0) && !slices.ContainsFunc(subset, func(p string) bool { return !slices.Contains(patterns, p) })
}

// hasSamePeriod reports whether w and other are one window, or now have the same bounds.
func (w Window) hasSamePeriod(other Window) bool {
	now := time.Now().UnixMicro()
	if w.zone != nil && w.zone.String() != "" && w.String() == other.String() {
		if _, err := time.LoadLocation(w.zone.String()); err == nil {
			return true // a stored zone, such as Local, may have been read with another offset
		}
	}
	return w.kind == other.kind && w.getPeriodAt(now) == other.getPeriodAt(now)
}

func joinChangeErrors(errs []error) error {
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("hardcap: %w", err)
	}
	return nil
}

// checkChange returns an error if p cannot replace the guard's policy, and otherwise the
// definitions that the store lacks.
func (g *Guard) checkChange(p *policy) (changes []store.Note, _ error) {
	current := g.policy.Load()
	if slices.ContainsFunc(current.budgets, func(b *budgetState) bool { return b.conflict.Load() != nil }) {
		// The counts belong to the store's definitions, which differ from the guard's.
		return g.checkStoreIfAvailable(p)
	}
	var errs []error
	hasNewDefinition := false
	for i, b := range p.Budgets {
		old, isKnown := current.definitions[b.Name]
		if hasNewDefinition = hasNewDefinition || encodeJSON(old) != encodeJSON(b.getDefinition()); isKnown {
			errs = append(errs, b.checkDefinition(i, &old))
		}
	}
	if err := joinChangeErrors(errs); err != nil {
		return nil, err
	}
	definitions := maps.Clone(current.definitions)
	maps.Copy(definitions, p.definitions)
	if p.definitions = definitions; hasNewDefinition {
		return g.checkStoreIfAvailable(p)
	}
	return nil, nil
}

// checkStoreIfAvailable returns the definitions of p that the store lacks, or their conflict
// with the store's. It ignores a store error, because writePolicy repeats the check.
func (g *Guard) checkStoreIfAvailable(p *policy) (changes []store.Note, _ error) {
	check, _ := g.checkStoredDefinitions(p)
	return check.changes, joinChangeErrors(check.conflicts)
}

// definitionCheck is the result of comparing a policy's budgets with the store's.
type definitionCheck struct {
	conflicts []error      // by budget index: nil, or the field that differs from the stored definition
	changes   []store.Note // the definitions to write
}

func (g *Guard) checkStoredDefinitions(p *policy) (check definitionCheck, err error) {
	if len(p.Budgets) == 0 {
		return check, nil
	}
	notes, err := g.client.readNotes("budget|")
	if err != nil {
		return check, err
	}
	check.conflicts = make([]error, len(p.Budgets))
	for i, b := range p.Budgets {
		suffix := "|" + storekey.Encode(b.Name)
		keys := []string{g.buildKey("budget") + suffix}
		if b.Shared {
			keys = append(keys, "budget|*"+suffix)
		}
		var old Budget
		for _, key := range keys {
			// The shared definition replaces the guard's, unless the guard has its own counts.
			var stored Budget
			if json.Unmarshal([]byte(notes[key]), &stored) == nil && (old.Name == "" || old.Shared) {
				old = stored
			}
		}
		hasStoredDefinition := old.Name != ""
		if !hasStoredDefinition {
			if old, err = g.readPublishedBudget(b.Name); err != nil {
				return definitionCheck{}, err
			}
		}
		if changeErr := b.checkDefinition(i, &old); old.Name != "" && changeErr != nil {
			if check.conflicts[i] = changeErr; !hasStoredDefinition { // p will replace the published policy
				check.changes = append(check.changes, store.Note{Key: keys[0], Value: encodeJSON(old.getDefinition())})
			}
			continue
		}
		for _, key := range keys {
			if value := encodeJSON(b.getDefinition()); notes[key] != value {
				check.changes = append(check.changes, store.Note{Key: key, Value: value})
			}
		}
	}
	return check, nil
}

// readPublishedBudget returns the named budget of the published policy, or the zero
// Budget. Earlier releases wrote no other definition.
func (g *Guard) readPublishedBudget(name string) (Budget, error) {
	notes, err := g.client.readNotes(g.buildKey("policy"))
	var published publishedPolicy
	if json.Unmarshal([]byte(notes[g.buildKey("policy")]), &published) == nil {
		for _, b := range published.Budgets {
			if b.Name == name {
				return b, nil
			}
		}
	}
	return Budget{}, err
}
