package provider

import (
	"cmp"
	"strings"

	"github.com/hardcap-go/hardcap/core/price"
)

// NormalizeUsage makes usage.Output include reasoning. xAI and Gemini count
// reasoning in totalTokens but not in the output, and some hosts in neither.
func NormalizeUsage(usage price.Usage, totalTokens int) price.Usage {
	if uncounted := totalTokens - usage.Input - usage.Output; uncounted > 0 {
		usage.Output, usage.Reasoning = usage.Output+uncounted, max(usage.Reasoning, uncounted)
	}
	if usage.Reasoning > usage.Output {
		usage.Output += usage.Reasoning
	}
	return usage
}

var truncationReasons = []string{"length", "max_tokens", "max_output_tokens", "FinishReasonMaxTokens", "model_length"}

// IsTruncated reports whether finishReason, as a provider or a client spells it,
// means that the output cap ended the response.
func IsTruncated(finishReason string) bool {
	for _, reason := range truncationReasons {
		if len(reason) == len(finishReason) && strings.EqualFold(finishReason, reason) {
			return true
		}
	}
	return false
}

// ParseCacheTTL returns the kind of cache write that a cache mark with this ttl
// causes. An unknown ttl is taken as the most expensive.
func ParseCacheTTL(ttl string) price.Cache {
	if ttl == "" || ttl == "5m" || ttl == "30m" {
		return price.Cache5m
	}
	return price.Cache1h
}

// NormalizeTier names a service tier and a location as the price table does. The
// standard tier is "default", and "" means that none was named.
func NormalizeTier(service, location string) string {
	switch service = strings.ToLower(service); service {
	case "auto", "standard", "standard_only", "on_demand", "unspecified", "service_tier_unspecified":
		service = "default"
	}
	switch {
	case location == "" || location == "global" || location == "not_available":
		return service
	case service == "" || service == "default":
		return location
	}
	return service + "+" + location
}

// Regional is the location of a request to an endpoint for which [IsRegional] holds.
const Regional = "regional"

// CutRegional splits tier into the location [Regional], or "" if it has none, and the rest.
func CutRegional(tier string) (rest, location string) {
	if rest, ok := strings.CutSuffix(tier, Regional); ok {
		return strings.TrimSuffix(rest, "+"), Regional
	}
	return tier, ""
}

// GetBilledTier returns the tier of a call, from the tiers in its request and its response.
// A response does not name the endpoint's region, and OpenAI's names "fast" as "priority".
func GetBilledTier(requested, reported string) string {
	if reported == "" || requested == "" {
		return cmp.Or(reported, requested)
	}
	service, location := CutRegional(requested)
	reported, reportedLocation := CutRegional(reported)
	if service == "fast" && reported == "priority" {
		return requested
	}
	return NormalizeTier(reported, cmp.Or(location, reportedLocation))
}

// GetHeaderTier returns the tier that a request header enables, or "". Anthropic's fast
// mode needs a beta header (https://platform.claude.com/docs/en/build-with-claude/fast-mode).
func GetHeaderTier(name string, values []string) string {
	if strings.EqualFold(name, "anthropic-beta") && strings.Contains(strings.Join(values, ","), "fast-mode-") {
		return "fast"
	}
	return ""
}

// IsStandardPriceBound reports whether tier never costs more than the standard price at
// the same endpoint.
func IsStandardPriceBound(tier string) bool {
	tier, _ = CutRegional(tier)
	tier = NormalizeTier(tier, "")
	return tier == "" || tier == "default" || tier == "flex" || tier == "batch"
}
