package core

import (
	"net/url"
	"slices"
	"time"

	"github.com/hardcap-go/hardcap/internal/provider"
)

// priceSet is every price at which calls to one model may be billed.
type priceSet struct {
	name          modelTier
	info          *modelInfo
	prices        []*Price // empty if unpricedModel has no price
	unpricedModel string
	markupPercent int64
}

// resolvePrices sets e.priceSet.
func (e *estimate) resolvePrices() {
	r, name := e.run, e.req.getSentModelTier()
	if e.priceSet = r.cachedPrices.Load(); e.priceSet == nil || e.priceSet.name != name {
		e.priceSet = r.limits.priceSets.getOrCompute(name, func(name modelTier) *priceSet { return r.limits.prices.newPriceSet(name, nil, nil, e.getStartTime()) })
		r.cachedPrices.Store(e.priceSet)
	}
	if upgrade := r.guard.getUpgrade(e.req); upgrade != nil || len(e.req.Fallbacks) > 0 || e.priceSet.info.varies {
		e.priceSet = r.limits.prices.newPriceSet(name, e.req.Fallbacks, upgrade, e.getStartTime())
	}
}

func (req *Request) getSentModelTier() modelTier {
	return modelTier{req.Provider, req.getSentModel(), req.Tier}
}

// newPriceSet returns the prices of a call that starts at start. upgrade may be nil.
func (o priceOverrides) newPriceSet(name modelTier, fallbacks []string, upgrade *modelTier, start time.Time) *priceSet {
	set := &priceSet{name: name, info: o.getModelInfo(name.provider, name.model)}
	for _, model := range append([]string{name.model}, fallbacks...) {
		info := o.getModelInfo(name.provider, model)
		p := o.findPrice(info, name.tier, start)
		if p == nil {
			set.prices, set.unpricedModel = nil, o.resolveAlias(model)
			return set
		}
		if set.prices = append(set.prices, p); o.findOverride(info, name.tier) == nil {
			set.markupPercent = max(set.markupPercent, info.markupPercent)
		}
		if info.varies { // the price may rise before the call ends
			if later := o.findPrice(info, name.tier, start.Add(15*time.Minute)); later != nil && later != p {
				set.prices = append(set.prices, later)
			}
		}
	}
	if upgrade != nil {
		if p := o.findModelPrice(*upgrade, start); p != nil {
			set.prices = append(set.prices, p)
		}
	}
	return set
}

func (e *estimate) isFree() bool {
	for _, p := range e.priceSet.prices {
		if !p.Free {
			return false
		}
	}
	return len(e.priceSet.prices) > 0
}

// selectSearchFee returns p with the fee of req's search tool as its WebSearch.
func selectSearchFee(p *Price, req *Request) *Price {
	if !req.PreviewSearch || p.PreviewSearch == 0 {
		return p
	}
	preview := *p
	preview.WebSearch = p.PreviewSearch
	return &preview
}

// sumToolFees returns the configured fees for uses of server-side tools that the
// model's price does not cover.
func (e *estimate) sumToolFees(uses map[string]int) (sum int64) {
	if len(uses) == 0 {
		return 0
	}
	for name, n := range uses {
		if len(e.priceSet.prices) > 0 && (name == "web_search" && e.priceSet.prices[0].WebSearch > 0 || name == "file_search" && e.priceSet.prices[0].FileSearch > 0) {
			continue
		}
		sum += int64(e.run.limits.mergeToolLimits(name).Cost) * int64(min(max(n, 0), 1000))
	}
	return min(sum, maxAmount/1024)
}

// identifyServer returns the provider, model and tier that served the call. The traced
// host adds the provider and the region for a client that does not show its URL.
func (c *Call) identifyServer(resp *Response) modelTier {
	served := modelTier{c.req.Provider, resp.Model, provider.GetBilledTier(c.req.Tier, resp.Tier)}
	host := c.GetHost()
	if host == "" {
		return served
	}
	u := url.URL{Host: host}
	if served.provider = provider.RefineForHost(served.provider, host); served.provider == "" {
		served.provider = provider.IdentifyHost(&u)
	}
	if provider.IsRegional(&u) {
		service, _ := provider.CutRegional(served.tier)
		served.tier = provider.NormalizeTier(service, provider.Regional)
	}
	return served
}

// getBilledPrices returns the price of the model and tier that served the call or, if
// that is unknown, every candidate price.
func (e *estimate) getBilledPrices(served *modelTier) []*Price {
	req, prices := e.req, e.run.limits.prices
	isRequestedModel := (served.model == "" || served.model == req.Model) && served.provider == req.Provider
	if e.isFree() || len(e.priceSet.prices) == 1 && isRequestedModel && served.tier == req.Tier || served.model == "" && len(req.Fallbacks) > 0 {
		return e.priceSet.prices
	}
	requested := e.priceSet.info
	if served.provider != req.Provider {
		requested = prices.getModelInfo(served.provider, req.getSentModel())
	}
	models := []*modelInfo{requested, requested}
	if served.model != "" && served.model != req.Model {
		models[0] = prices.getModelInfo(served.provider, served.model)
	}
	switch {
	case len(req.Fallbacks) > 0:
		models = models[:1]
	case requested.table != nil && requested.table.Provider == "aws", // the response omits the inference profile, which sets the price
		req.Alias != "" && slices.ContainsFunc(prices, func(c *configuredPrices) bool { return c.findOverride(requested.lowerAlias, "") != nil }),
		prices.findOverride(models[0], "") == nil && prices.findOverride(requested, "") != nil: // the user's price covers dated names
		models = models[1:]
	}
	for _, tier := range [...]string{served.tier, req.Tier} {
		for _, info := range models {
			if p := prices.findPrice(info, tier, e.getStartTime()); p != nil {
				return []*Price{p}
			}
		}
	}
	return e.priceSet.prices
}

// getUpgrade returns the more expensive model or tier that has served req before, or nil.
func (g *Guard) getUpgrade(req *Request) *modelTier {
	if !g.hasUpgrades.Load() {
		return nil
	}
	value, _ := g.values.Load(req.getSentModelTier())
	upgrade, _ := value.(*modelTier)
	return upgrade
}

// recordUpgrade makes later calls hold the model and tier that served this one, if
// those cost more than any price that was held.
func (e *estimate) recordUpgrade(ch *charge) {
	req, served, billed, usage := e.req, &ch.served, ch.prices, &ch.usage
	if len(billed) != 1 || slices.ContainsFunc(e.priceSet.prices, func(held *Price) bool { return held == billed[0] || held.Cost(usage) >= billed[0].Cost(usage) }) {
		return
	}
	name, upgrade := req.getSentModelTier().cloneNames(), new(served.cloneNames())
	if e.run.limits.prices.findModelPrice(*upgrade, e.getStartTime()) != billed[0] {
		upgrade.model = name.model
	}
	for _, run := range e.run.chain {
		run.guard.values.Store(name, upgrade)
		run.guard.hasUpgrades.Store(true)
	}
}
