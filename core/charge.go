package core

import (
	"cmp"

	"github.com/hardcap-go/hardcap/core/price"
)

// charge is what a finished model call is billed.
type charge struct {
	amounts
	usage     Usage
	served    modelTier
	prices    []*Price // of served
	estimated bool
	reported  bool // the token counts are the provider's
}

func (c *Call) computeCharge(ch *charge, resp *Response) {
	const maxTokens = 1 << 40
	ch.usage = resp.Usage
	ch.served = c.identifyServer(resp)
	ch.prices = c.getBilledPrices(&ch.served)
	u := &ch.usage
	u.Input, u.Output = int(min(int64(max(u.Input, 0)), maxTokens)), int(min(int64(max(u.Output, 0)), maxTokens))
	if u.Input == 0 && u.Output == 0 && c.chargeRejection(ch, resp) {
		return
	}
	if ch.reported = u.Input > 0 && !resp.Partial && c.output.getOverflow() == nil; !ch.reported {
		c.estimateMissingTokens(u, resp.Partial)
	}
	ch.estimated, ch.tokens = !ch.reported, int64(u.Input+u.Output)

	switch {
	case u.Billed && u.Cost >= 0 && !resp.Partial:
		ch.cost, ch.estimated = int64(u.Cost), false
	case !ch.reported && resp.Usage.Input <= 0:
		u.Billed = false
		ch.cost = max(c.estimateMaxUsage(c.input.tokens, (u.Output-c.extraOutput)/max(c.req.Choices, 1)).cost, c.priceUsage(ch, resp))
	default:
		u.Billed = false
		if uses := c.req.ServerTools; uses != nil && (resp.Partial || resp.FeesMissing) {
			u.WebSearches, u.FileSearches, resp.ServerTools, ch.estimated = uses["web_search"], uses["file_search"], uses, true
		}
		if ch.cost = c.priceUsage(ch, resp); resp.FeesMissing && c.priceSet.markupPercent > 0 {
			ch.cost, ch.estimated = ch.cost+ch.cost*c.priceSet.markupPercent/100, true
		}
		ch.cost += c.sumToolFees(resp.ServerTools)
	}
	c.recordUpgrade(ch)
	if resp.Others != nil {
		c.chargeOthers(ch, resp.Others)
	}
	ch.cost = min(ch.cost, maxAmount)
}

// chargeRejection sets ch, and returns true, if a call with no usage generated nothing.
func (c *Call) chargeRejection(ch *charge, resp *Response) bool {
	u := &ch.usage
	if reportedInput, isBilled := c.findBilledRejection(resp); isBilled {
		u.Input = min(cmp.Or(reportedInput, c.input.tokens), c.input.tokens+c.extraInput)
		ch.cost, ch.tokens, ch.estimated = c.priceUsage(ch, resp), int64(u.Input), true
		return true
	}
	isFree := resp.Unsent || u.Billed && u.Cost == 0 && !resp.Partial || isRejectedStatus(resp.Status) && !resp.Started && !resp.Delivered
	if isFree {
		*ch = charge{}
	}
	return isFree
}

// estimateMissingTokens raises the counts of u that the provider did not report in full.
func (c *Call) estimateMissingTokens(u *Usage, isPartial bool) {
	if u.Input == 0 && u.Output == 0 || isPartial {
		u.Output = max(u.Output, c.outputCap.limit*max(c.req.Choices, 1)+c.extraOutput, c.output.getLowEstimate())
	}
	if c.output.getOverflow() != nil {
		u.Output = max(u.Output, c.output.getHighEstimate())
	}
	if u.Input == 0 || isPartial && c.req.Opaque&OpaqueTurns != 0 {
		u.Input = max(u.Input, c.input.tokens+c.extraInput)
	}
}

// chargeOthers adds the usage of other models that the provider called.
func (e *estimate) chargeOthers(ch *charge, others map[string]Usage) {
	u := &ch.usage
	for model, other := range others {
		ch.tokens += int64(max(other.Input, 0) + max(other.Output, 0))
		u.Input, u.Output = u.Input+other.Input, u.Output+other.Output
		if p := e.run.limits.prices.findModelPrice(modelTier{e.req.Provider, model, ""}, e.getStartTime()); p != nil && !u.Billed {
			ch.cost += min(int64(p.Cost(&other)), maxAmount/1024)
		} else if !u.Billed {
			ch.cost, ch.estimated = max(ch.cost, e.estimateMaxUsage(e.input.tokens, e.outputCap.limit).cost), true
		}
	}
}

// priceUsage returns the cost of ch.usage, at the highest rate where the client does
// not report which one applied.
func (e *estimate) priceUsage(ch *charge, resp *Response) int64 {
	var cost Money
	for _, p := range ch.prices {
		u := &ch.usage
		if resp.CacheUsageMissing || e.req.Cache != price.NoCache {
			u = new(e.inferCacheUsage(ch, p, resp.CacheUsageMissing))
		}
		cost = max(cost, selectSearchFee(p, e.req).Cost(u))
	}
	return min(int64(cost), maxAmount/1024)
}

// inferCacheUsage returns ch.usage with the use of the cache that the request implies.
func (e *estimate) inferCacheUsage(ch *charge, p *Price, isMissing bool) Usage {
	const minCachedTokens = 1024 // tokens; a shorter prompt is never written to a cache
	u := ch.usage
	u.ExplicitCache = u.ExplicitCache || e.req.Cache != price.NoCache
	// Anthropic's clients drop only the lifetime.
	written := p.AutoCache || e.req.Cache != price.NoCache && e.req.Provider != "anthropic"
	if isMissing && written && u.CacheWrite == 0 && u.Input >= minCachedTokens && u.Input > u.CacheRead {
		u.CacheWrite, ch.estimated = u.Input-u.CacheRead, true
	}
	if isMissing && (e.req.Cache == price.Cache1h || e.req.CacheHidden) && u.CacheWrite > 0 && u.CacheWrite1h == 0 {
		u.CacheWrite1h, ch.estimated = u.CacheWrite, true
	}
	return u
}
