package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hardcap-go/hardcap/adapters/policyfile"
	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/core/price"
	"github.com/hardcap-go/hardcap/internal/amount"
)

func (c *invocation) runCheck(context.Context) error {
	configs, err := policyfile.Read(c.args[0])
	if joined, ok := err.(interface{ Unwrap() []error }); ok && c.json {
		c.out.printJSON(map[string]any{"error": err.Error(), "faults": joined.Unwrap()})
	}
	if err != nil {
		return err
	}
	for _, config := range configs {
		err = errors.Join(err, c.checkAliasTargets(config))
	}
	if err != nil {
		return err
	}
	var all []any
	for _, config := range configs {
		settings := policyfile.Settings(config)
		if all = append(all, map[string]any{"guard": config.Name, "settings": settings}); c.json {
			continue
		}
		c.out.printHeading("%s: valid", config.Name)
		var rows [][]any
		for _, s := range settings {
			if s.Value == "none" {
				s.Value += " (zero)"
			}
			rows = append(rows, []any{s.Field, s.Value})
		}
		c.out.printTable("", rows)
	}
	if c.json {
		c.out.printJSON(all)
	}
	return nil
}

func (c *invocation) runPrice(context.Context) error {
	name, tier, _ := strings.Cut(c.args[0], "#")
	tier = cmp.Or(c.tier, tier)
	m := price.Lookup(c.provider, name)
	if m == nil {
		return fmt.Errorf("the price table of %s has no model %q; check the name, or give its price under prices in the policy", price.Date, name)
	}
	p := m.Price(time.Now(), tier)
	if p == nil {
		return fmt.Errorf("the price table has no price for %s at the tier %q; give it under prices in the policy", m.ID, cmp.Or(tier, "standard"))
	}
	if c.json {
		c.out.printJSON(map[string]any{"provider": m.Provider, "model": m.ID, "tier": cmp.Or(tier, "standard"),
			"context_window": m.ContextWindow, "checked": price.Date, "varies": m.Varies(), "price": p})
		return nil
	}
	c.out.printLine("%s from %s, %s tier, as checked on %s", m.ID, m.Provider, cmp.Or(tier, "standard"), price.Date)
	var rows [][]any
	for _, s := range policyfile.Settings(core.Config{Prices: map[string]core.Price{"m": *p}}) {
		rows = append(rows, []any{strings.TrimPrefix(s.Field, "prices.m."), s.Value})
	}
	if m.ContextWindow > 0 {
		rows = append(rows, []any{"context window", amount.FormatCount(int64(m.ContextWindow))})
	}
	c.out.printTable("", rows)
	if c.out.printLine("Rates are per million tokens; fees are for each call or search."); m.Varies() {
		c.out.printLine("This price changes with the date or the time of day.")
	}
	return nil
}
