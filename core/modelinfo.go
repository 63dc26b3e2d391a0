package core

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/hardcap-go/hardcap/core/price"
	"github.com/hardcap-go/hardcap/internal/provider"
)

// modelInfo is the built-in data for a model name.
type modelInfo struct {
	lowerName            string
	lowerAlias           string       // the alias that resolved to this model, if any
	baseName             string       // lowerName without routing suffixes
	table                *price.Model // nil if it has no entry
	markupPercent        int64        // percentage held above the table's price
	varies               bool         // its price depends on the time of day or a future date
	reasons              bool
	capExcludesReasoning bool // the output cap excludes reasoning
	usesTokenMarkers     bool
	implicitTools        map[string]int // server-side tools that every call may use
	maxOutput            int
	contextWindow        int // 0 if unknown
}

var modelInfoCache modelCache[*modelInfo]

func getModelInfo(providerID, model string) *modelInfo {
	return modelInfoCache.getOrCompute(modelTier{provider: providerID, model: model}, newModelInfo)
}

func newModelInfo(name modelTier) *modelInfo {
	model := name.model
	info := &modelInfo{lowerName: strings.ToLower(model), usesTokenMarkers: provider.UsesTokenMarkers(model), implicitTools: provider.GetImplicitTools(model)}
	if !name.isCacheable() {
		return info
	}
	info.baseName, info.markupPercent = price.TrimRouting(info.lowerName), provider.GetMarkupPercent(name.provider, info.lowerName)
	info.reasons, info.capExcludesReasoning, info.maxOutput = price.Reasons(model), price.CapSkipsReasoning(name.provider, model), price.MaxOutput(model)
	if info.table = price.Lookup(name.provider, model); info.table != nil {
		info.varies, info.contextWindow = info.table.Varies(), info.table.ContextWindow
	}
	return info
}

// priceOverrides is the Config.Prices of each run of a chain, innermost first.
type priceOverrides []*configuredPrices

// configuredPrices is one guard's Config.Prices and Config.Aliases.
type configuredPrices struct {
	overrides map[string]*Price // those for every provider, by lower-case key
	catalog   *price.Catalog    // those for one provider
	aliases   map[string]string // by lower-case name
}

// newConfiguredPrices returns nil if prices and aliases are empty.
func newConfiguredPrices(prices map[string]Price, aliases map[string]string) *configuredPrices {
	if len(prices)+len(aliases) == 0 {
		return nil
	}
	c := &configuredPrices{overrides: map[string]*Price{}, catalog: price.NewCatalog(prices), aliases: lowerAliasNames(aliases)}
	for name, p := range prices {
		if p.Provider == "" {
			c.overrides[strings.ToLower(name)] = new(p.WithCacheDefaults())
		}
	}
	return c
}

// getModelInfo returns the built-in data for a model, with the configured table entry
// and limits in place of its own. name may be an alias.
func (o priceOverrides) getModelInfo(providerID, name string) *modelInfo {
	model := o.resolveAlias(name)
	info := getModelInfo(providerID, model)
	if model != name {
		info = new(*info)
		info.lowerAlias = strings.ToLower(name)
	}
	setLimits := func(p *Price) {
		info = new(*info)
		info.contextWindow, info.maxOutput = cmp.Or(p.ContextWindow, info.contextWindow), cmp.Or(p.MaxOutput, info.maxOutput)
	}
	for _, prices := range slices.Backward(o) {
		if m := prices.catalog.Resolve(providerID, model, info.table); m != info.table {
			setLimits(cmp.Or(m.Price(time.Time{}, ""), new(Price)))
			info.table, info.varies = m, false
		}
	}
	if p := o.findOverride(info, ""); p != nil && p.ContextWindow+p.MaxOutput > 0 {
		setLimits(p)
	}
	return info
}

// findOverride returns the model's price from the innermost guard that configures one.
// The price of an alias takes precedence over its target's.
func (o priceOverrides) findOverride(info *modelInfo, tier string) *Price {
	for _, prices := range o {
		if info.lowerAlias != "" {
			if p := prices.findOverride(info.lowerAlias, tier); p != nil {
				return p
			}
		}
		if p := prices.findOverride(info.lowerName, tier); p != nil {
			return p
		}
		if info.baseName != info.lowerName {
			if p := prices.findOverride(info.baseName, tier); p != nil {
				return p
			}
		}
	}
	return nil
}

func (c *configuredPrices) findOverride(name, tier string) *Price {
	if tier != "" {
		// A user's price is for the endpoint, so it includes the regional surcharge.
		service, _ := provider.CutRegional(tier)
		if p := cmp.Or(c.overrides[name+"#"+strings.ToLower(tier)], c.overrides[name+"#"+strings.ToLower(service)]); p != nil {
			return p
		}
	}
	if p := c.overrides[name]; p != nil && (p.Free || provider.IsStandardPriceBound(tier)) {
		return p
	}
	return nil
}

// findModelPrice is findPrice for a model's name.
func (o priceOverrides) findModelPrice(name modelTier, at time.Time) *Price {
	return o.findPrice(o.getModelInfo(name.provider, name.model), name.tier, at)
}

// findPrice returns a model's price at a time, or nil.
func (o priceOverrides) findPrice(info *modelInfo, tier string, at time.Time) *Price {
	if p := o.findOverride(info, tier); p != nil || info.table == nil {
		return p
	}
	if p := info.table.Price(at, tier); p != nil || !provider.IsStandardPriceBound(tier) {
		return p
	}
	_, location := provider.CutRegional(tier)
	return info.table.Price(at, location)
}
