package core

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"
)

// Config is the policy of one guard. The zero value has the default limits
// and no budgets.
type Config struct {
	// Name is the subsystem: it has its own budgets and its own kill switch.
	// Default "default".
	Name    string
	Limits  Limits
	Budgets []Budget

	// Store holds the budgets, the kill switch and the history. It is required if there
	// are budgets, so that losing them at restart is an explicit choice.
	Store Store
	// StoreTimeout bounds one round trip to the store. Default 2 seconds.
	StoreTimeout time.Duration
	// FailOpen admits calls when the store is unavailable. Run limits still apply;
	// budgets and the kill switch do not.
	FailOpen bool
	// Grace is how long a hold outlives its call's deadline before it counts
	// as spent. Default 30 seconds.
	Grace time.Duration

	// Prices extends and overrides the built-in table. A key is a model's name,
	// followed by "#" and the tier for any but the standard one.
	Prices map[string]Price
	// Aliases maps a deployment name or an endpoint ID to the model that it serves, whose
	// price, cap field, tokenizer and limits then apply. Requests keep the name that
	// they have. Letter case is ignored.
	Aliases map[string]string
	// Counter counts input tokens when the byte bound would lower a cap or refuse a
	// call. It is called before Request.Counter.
	Counter Counter

	Observers []Observer
	Alerts    Alerts
	// History is how many finished runs the store keeps. Default 10,000; None
	// keeps no runs.
	History int

	// WrapUp reserves enough of each limit for a wrap-up call: a final call that asks
	// the model to answer from what it has so far.
	WrapUp bool
	// Retry repeats model calls that failed with a transient error.
	Retry *Retry
	// Shadow meters calls and records what would have been stopped, capped or
	// truncated, but changes nothing. The kill switch still applies.
	Shadow bool
}

// policy is a validated copy of a Config, with defaults applied.
type policy struct {
	Config
	budgets   []*budgetState
	prices    *configuredPrices     // nil if there are none
	priceSets modelCache[*priceSet] // under prices alone

	usesModel     bool // some budget depends on a call's model
	hasObservers  bool
	publishedJSON string      // a publishedPolicy
	isPublished   atomic.Bool // the store has publishedJSON and every budget's definition

	definitions map[string]Budget // of every budget that the guard has had, by name
}

func newPolicy(c Config) (*policy, error) {
	var errs fieldErrors
	if errs.checkConfig(&c); errs != nil {
		return nil, fmt.Errorf("hardcap: %w", errors.Join(errs...))
	}
	c.Name = cmp.Or(c.Name, "default")
	c.Limits = c.Limits.withDefaults(Limits{})
	c.StoreTimeout = cmp.Or(c.StoreTimeout, 2*time.Second)
	c.Grace = cmp.Or(c.Grace, 30*time.Second)
	c.Observers = slices.Clone(c.Observers)
	if c.Retry != nil {
		c.Retry = new(*c.Retry)
	}
	p := &policy{Config: c, hasObservers: len(c.Observers) > 0, prices: newConfiguredPrices(c.Prices, c.Aliases)}
	p.Budgets, p.definitions = slices.Clone(c.Budgets), map[string]Budget{}
	for i, b := range c.Budgets {
		p.budgets = append(p.budgets, newBudget(c.Name, b))
		p.Budgets[i], p.usesModel = p.budgets[i].Budget, p.usesModel || b.usesModel()
		p.definitions[b.Name] = p.Budgets[i].getDefinition()
		if b.By == ModelKey {
			for _, model := range slices.Sorted(maps.Keys(b.Amounts)) {
				if key := p.getModelKey(model); b.Amounts[key] == (Amount{}) {
					p.Budgets[i].Amounts[key] = b.Amounts[model]
				}
			}
		}
	}
	p.publishedJSON = encodeJSON(publishedPolicy{c.Name, c.Limits, p.Budgets, c.Shadow})
	return p, nil
}
