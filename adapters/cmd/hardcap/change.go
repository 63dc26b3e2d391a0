package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strings"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/internal/view"
)

func (c *invocation) runKill(ctx context.Context) error {
	guards, err := c.loadGuards(ctx)
	if errors.Is(err, view.ErrNoGuard) {
		if !c.force {
			return fmt.Errorf("%w; to kill it before its first run, or after the store was emptied, add --force", err)
		}
		guards[0], err = core.New(core.Config{Name: c.args[0], Store: c.budgetStore})
	}
	if err != nil {
		return err
	}
	return c.setKillSwitch(ctx, guards[0], guards[0].Kill)
}

func (c *invocation) runRevive(ctx context.Context) error {
	guards, err := c.loadGuards(ctx)
	if err != nil {
		return err
	}
	return c.setKillSwitch(ctx, guards[0], guards[0].Revive)
}

// setKillSwitch calls set, and then prints the state of the switch as read back from
// the store.
func (c *invocation) setKillSwitch(ctx context.Context, g *core.Guard, set func(context.Context, string) error) error {
	if err := set(c.withAudit(ctx), c.reason); err != nil {
		return err
	}
	state, err := g.Switch(ctx)
	if err != nil {
		return fmt.Errorf("the switch was changed, but could not be read back: %w", err)
	}
	if c.json {
		c.out.printJSON(map[string]any{"guard": g.Name(), "switch": state})
	} else {
		c.out.printSwitchState(g, state)
	}
	return nil
}

func (c *invocation) runGrant(ctx context.Context) error {
	guards, err := c.loadGuards(ctx)
	if err != nil {
		return err
	}
	g := guards[0]
	b, err := view.FindBudget(g, c.args[1])
	if err != nil {
		return err
	}
	if err := c.checkKeys([]core.Budget{b}); err != nil {
		return err
	}
	for _, name := range b.Per {
		if _, ok := c.keys[name]; !ok {
			return newUsageError("budget %q is kept per %s; add --key %[2]s=VALUE", b.Name, name)
		}
	}
	// A bare number is never money, because a shell expands an unquoted $15 to 5.
	units, defaultUnit := view.ListUnits(b), core.Unit("")
	if len(units) == 1 && units[0] != core.UnitCost {
		defaultUnit = units[0]
	}
	q, err := view.ParseGrant(strings.Join(c.args[2:], " "), units, defaultUnit)
	if err != nil {
		return newUsageError("%w\na grant is like 5usd, '$5' in single quotes, 100k tokens, 20 calls or 3 runs", err)
	}
	if err := g.Grant(view.WithKeys(c.withAudit(ctx), c.keys), b.Name, q.ToAmount()); err != nil {
		return err
	}
	after, err := view.ReadBudgets(ctx, c.budgetStore, g, view.Filter{Budget: b.Name, Keys: c.keys, Top: 1})
	if err != nil {
		return fmt.Errorf("the grant was made, so do not repeat it, but it could not be read back: %w", err)
	}
	if len(b.Per) > 0 && !slices.ContainsFunc(after, func(unit view.Budget) bool { return unit.Spent.N+unit.Held.N > 0 }) {
		fmt.Fprintf(c.stderr, "hardcap: warning: the grant was made, but this key has no usage of budget %q in the current window; check its spelling and letter case\n", b.Name)
	}
	if c.json {
		c.out.printJSON(map[string]any{"guard": g.Name(), "granted": q, "unit": q.Unit, "budgets": after})
		return nil
	}
	c.out.printLine("%s: granted %s", g.Name(), q.Unit.Format(q.N))
	c.out.printBudgets(after, c.now)
	return nil
}

// withAudit returns a context that names the actor and the reason of a change.
func (c *invocation) withAudit(ctx context.Context) context.Context {
	return core.WithAudit(ctx, core.Audit{Actor: c.getActor(), Reason: c.reason})
}

// getActor returns --actor or, by default, USER@HOST.
func (c *invocation) getActor() string {
	if c.actor != "" {
		return c.actor
	}
	name := os.Getenv("SUDO_USER")
	if current, err := user.Current(); err == nil && name == "" {
		name = current.Username
	}
	host, _ := os.Hostname()
	return strings.Trim(name+"@"+host, "@")
}
