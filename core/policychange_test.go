package core_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/core/store"
)

func newBudgetConfig(s core.Store, change func(*core.Budget)) core.Config {
	b := core.Budget{Name: "b", Per: []string{"user"}, Models: []string{"flat"}, Window: core.Day(time.UTC), Cost: core.USD(0.02)}
	if change != nil {
		change(&b)
	}
	return core.Config{Store: s, Prices: testPrices, Budgets: []core.Budget{b}}
}

func requireFieldError(t *testing.T, err error, field string) {
	t.Helper()
	if fieldErr, ok := errors.AsType[*core.FieldError](err); !ok || fieldErr.Field != "Budgets[0]."+field {
		t.Fatalf("got %v, expected an error for %s", err, field)
	}
}

func TestPolicyChangeKeepsCountOrIsRejected(t *testing.T) {
	for _, c := range []struct {
		field  string // empty if the change is accepted
		change func(*core.Budget)
	}{
		{"Window", func(b *core.Budget) { b.Window = core.Rolling(24 * time.Hour) }},
		{"Window", func(b *core.Budget) { b.Window = core.Day(time.FixedZone("", 3600)) }},
		{"Per", func(b *core.Budget) { b.Per, b.Missing = []string{"User"}, core.Exempt }},
		{"Shared", func(b *core.Budget) { b.Shared = true }},
		{"Models", func(b *core.Budget) { b.Models = []string{"m"} }},
		{"Models", func(b *core.Budget) { b.Models = nil }},
		{"", func(b *core.Budget) { b.Models = []string{"m", "flat"} }},
		{"", func(b *core.Budget) { b.Window, b.Cost = core.Day(time.FixedZone("GMT0", 0)), core.USD(0.025) }},
	} {
		runSynctest(t, c.field, func(t *testing.T) {
			ctx, s := withUser(t.Context(), "ann"), core.NewMemoryStore()
			g, changed := newGuard(t, newBudgetConfig(s, nil)), newBudgetConfig(s, c.change)
			requireNoError(t, errors.Join(spendInNewRun(ctx, g, 2), g.Flush(ctx)))
			requireNoError(t, g.Update(core.Config{})) // removing the budget first changes nothing
			requireNoError(t, g.Flush(ctx))
			restarted, newErr := core.New(changed)
			if updateErr := g.Update(changed); c.field == "" {
				requireNoError(t, errors.Join(newErr, updateErr))
				_ = requireStop(t, spendInNewRun(ctx, g, 1), core.ReasonBudget)
				_ = requireStop(t, spendInNewRun(ctx, restarted, 1), core.ReasonBudget)
			} else {
				requireFieldError(t, newErr, c.field)
				requireFieldError(t, updateErr, c.field)
			}
		})
	}
}

// offlineStore cannot read notes while isOffline is set, as when a process starts during an outage.
type offlineStore struct {
	core.Store
	isOffline bool
}

func (s *offlineStore) Notes(ctx context.Context, prefix string) ([]store.Note, error) {
	if s.isOffline {
		return nil, errOutage
	}
	return s.Store.Notes(ctx, prefix)
}

func newGuardDuringOutage(t *testing.T, c core.Config) *core.Guard {
	s := &offlineStore{Store: c.Store, isOffline: true}
	defer func() { s.isOffline = false }()
	c.Store = s
	return newGuard(t, c)
}

func TestCanaryCannotBlockItsRollback(t *testing.T) {
	for field, change := range map[string]func(*core.Budget){
		"Window": func(b *core.Budget) { b.Window = core.Rolling(30 * 24 * time.Hour) },
		"Per":    func(b *core.Budget) { b.Per = nil },
		"Shared": func(b *core.Budget) { b.Shared = true },
		"Models": func(b *core.Budget) { b.Models = nil },
	} {
		for _, history := range []string{"no runs", "added by Update", "expired usage"} {
			runSynctest(t, field+", "+history, func(t *testing.T) {
				ctx, s := withUser(t.Context(), "ann"), core.NewMemoryStore()
				stable, changed := newBudgetConfig(s, nil), newBudgetConfig(s, change)
				if history == "added by Update" {
					requireNoError(t, newGuard(t, core.Config{Store: s}).Update(stable))
				} else if g := newGuard(t, stable); history == "expired usage" {
					requireNoError(t, errors.Join(spendInNewRun(ctx, g, 2), g.Flush(ctx)))
					time.Sleep(24 * time.Hour)
				}
				canary := newGuardDuringOutage(t, changed)
				_, _ = canary.Do(ctx, func(context.Context) error { return nil })
				synctest.Wait()
				canaryErr := spendInNewRun(ctx, canary, 1)
				requireNoError(t, canary.Flush(ctx))

				rollback := newGuard(t, stable)
				requireNoError(t, spendInNewRun(ctx, rollback, 2))
				_ = requireStop(t, spendInNewRun(ctx, rollback, 1), core.ReasonBudget)
				requireFieldError(t, canaryErr, field)
				_, err := core.New(changed)
				requireFieldError(t, err, field)
			})
		}
	}
}

func TestRejectedOrCheckedPolicyDefinesNothing(t *testing.T) {
	s := core.NewMemoryStore()
	g := newGuard(t, newBudgetConfig(s, nil))
	withNewBudget := func(c core.Config, window core.Window) core.Config {
		c.Budgets = append(c.Budgets, core.Budget{Name: "new", Window: window, Calls: 1})
		return c
	}
	requireNoError(t, g.CheckUpdate(withNewBudget(newBudgetConfig(s, nil), core.Forever)))
	_, err := core.New(withNewBudget(newBudgetConfig(s, func(b *core.Budget) { b.Per = nil }), core.Forever))
	requireFieldError(t, err, "Per")
	newGuard(t, withNewBudget(newBudgetConfig(s, nil), core.Day(time.UTC)))
}

func TestNewChecksPolicyWrittenWithoutDefinitions(t *testing.T) {
	s := core.NewMemoryStore()
	running := newGuardDuringOutage(t, newBudgetConfig(s, nil))
	g := newGuard(t, newBudgetConfig(s, func(b *core.Budget) { b.Window = core.Rolling(time.Hour) }))
	requireNoError(t, errors.Join(spendInNewRun(withUser(t.Context(), "ann"), g, 1), g.Flush(t.Context())))
	requireNoError(t, s.Put(t.Context(), store.Note{Key: "budget|default|b"}))
	_, err := core.New(newBudgetConfig(s, func(b *core.Budget) { b.Window = core.Rolling(24 * time.Hour) }))
	requireFieldError(t, err, "Window")

	for range 2 { // the conflict outlasts the published policy that showed it
		_, _ = running.Do(t.Context(), func(context.Context) error { return nil })
		requireNoError(t, running.Flush(t.Context()))
	}
	requireFieldError(t, spendInNewRun(withUser(t.Context(), "ann"), running, 1), "Window")
}

func TestConcurrentlyStartedDefinitionsKeepOneCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, s := withUser(t.Context(), "ann"), core.NewMemoryStore()
		first := newBudgetConfig(s, func(b *core.Budget) { b.Shared = true })
		second := newBudgetConfig(s, func(b *core.Budget) { b.Shared, b.Window = true, core.Week(time.UTC) })
		second.Name = "other"
		a, b := newGuard(t, first), newGuardDuringOutage(t, second)
		requireNoError(t, errors.Join(spendInNewRun(ctx, a, 2), a.Flush(ctx)))
		_, _ = b.Do(ctx, func(context.Context) error { return nil })
		synctest.Wait()
		requireFieldError(t, spendInNewRun(ctx, b, 1), "Window")
		first.Name = "other"
		requireNoError(t, b.Update(first))
		_ = requireStop(t, spendInNewRun(ctx, b, 1), core.ReasonBudget)
	})
}

func TestConflictFailsOnlyTheCallsOfItsBudget(t *testing.T) {
	for name, change := range map[string]func(*core.Budget){
		"other model": func(b *core.Budget) { b.Models = []string{"expensive"} },
		"exempt":      func(b *core.Budget) { b.Per, b.Missing = []string{"team"}, core.Exempt },
		"shadow":      func(b *core.Budget) { b.Shadow = true },
	} {
		runSynctest(t, name, func(t *testing.T) {
			ctx, s := withUser(t.Context(), "ann"), core.NewMemoryStore()
			config := newBudgetConfig(s, change)
			config.Budgets = append(config.Budgets, core.Budget{Name: "total", Window: core.Forever, Calls: 3})
			g := newGuardDuringOutage(t, config)
			callBudgetedModel := func(g *core.Guard) error {
				return callModelInNewRun(core.WithKey(ctx, "team", "red"), g, "", config.Budgets[0].Models[0])
			}
			requireNoError(t, g.Flush(ctx))

			canary := newGuard(t, newBudgetConfig(s, func(b *core.Budget) { change(b); b.Window = core.Week(time.UTC) }))
			requireNoError(t, errors.Join(callBudgetedModel(canary), canary.Flush(ctx)))
			requireNoError(t, errors.Join(spendInNewRun(ctx, g, 1), g.Flush(ctx))) // finds the conflict
			if !config.Budgets[0].Shadow {
				requireFieldError(t, callBudgetedModel(g), "Window")
			}
			requireNoError(t, errors.Join(spendInNewRun(ctx, g, 1), spendInNewRun(ctx, g, 1)))
			_ = requireStop(t, spendInNewRun(ctx, g, 1), core.ReasonBudget)

			guards, err := core.Inspect(ctx, s)
			requireNoError(t, err)
			assertEqual(t, "budgets of the published policy", len(guards[0].Budgets()), 2)
			_, err = core.New(config)
			requireFieldError(t, err, "Window")
		})
	}
}

func TestInspectShowsPolicyOfRunningProcesses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := core.NewMemoryStore()
		assertSteps := func(label string, expected int) {
			synctest.Wait()
			guards, err := core.Inspect(t.Context(), s)
			requireNoError(t, err)
			assertEqual(t, label, guards[0].Limits().Steps, expected)
		}
		runCanary := func() {
			canary := newGuard(t, core.Config{Store: s, Limits: core.Limits{Steps: 99}})
			requireNoError(t, errors.Join(spendInNewRun(t.Context(), canary, 1), canary.Flush(t.Context())))
			assertSteps("after the canary's run", 99)
		}
		g := newGuard(t, core.Config{Store: s, Limits: core.Limits{Steps: 5}})
		requireNoError(t, spendInNewRun(t.Context(), g, 1))
		assertSteps("after the first run", 5)
		runCanary()
		time.Sleep(30 * time.Second)
		assertSteps("while idle", 5)
		runCanary()
		requireNoError(t, errors.Join(spendInNewRun(t.Context(), g, 1), g.Flush(t.Context())))
		assertSteps("after a run", 5)
		requireNoError(t, g.Update(core.Config{Limits: core.Limits{Steps: 6}}))
		assertSteps("after Update", 6)
	})
}
