package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hardcap-go/hardcap/core/price"
	"github.com/hardcap-go/hardcap/internal/editdistance"
	"github.com/hardcap-go/hardcap/internal/provider"
)

func (e *estimate) newUnpricedStop(model string) *Stop {
	s := &Stop{Reason: ReasonUnpricedModel, Name: model, Detail: "a cost limit needs the model's price"}
	switch {
	case model == "":
		s.Detail, s.Setting = "the model's name is not known, so it has no price", cmp.Or(e.req.ModelSetting, "Request.Model")
	case !provider.IsStandardPriceBound(e.req.Tier):
		s.Detail = fmt.Sprintf("a cost limit needs the price of tier %.40q", e.req.Tier)
		s.Setting = fmt.Sprintf("Config.Prices[%.140q]", model+"#"+e.req.Tier)
	default:
		s.Detail, s.Setting = s.Detail+e.suggestAlias(model), fmt.Sprintf("Config.Prices[%.100q]", model)
	}
	return s
}

// suggestAlias returns the part of a stop's detail that shows the alias to add for model.
func (e *estimate) suggestAlias(model string) (text string) {
	name, target := model, "<model>"
	if model == e.req.Model && e.req.Alias != "" {
		name, text = e.req.Alias, fmt.Sprintf("; it is the target of the alias %.100q", e.req.Alias)
	}
	if nearest := e.findNearestModels(model); len(nearest) > 0 {
		target, text = nearest[0], text+"; the nearest known names are "+strings.Join(nearest, ", ")
	}
	return text + fmt.Sprintf("; if it serves a known model, add Aliases: map[string]string{%.100q: %q} to the Config, "+
		"or aliases: {%.100[1]q: %[2]q} to the policy file", name, target)
}

// findNearestModels returns up to three priced models whose names model contains or
// probably misspells, the nearest first.
func (e *estimate) findNearestModels(model string) (nearest []string) {
	const maxCount, maxNameBytes, minSubstringBytes = 3, 100, 5
	if len(model) > maxNameBytes {
		return nil
	}
	prices, known := e.run.limits.prices, price.ListModels(e.req.Provider)
	for _, configured := range prices {
		known = slices.AppendSeq(slices.AppendSeq(known, maps.Keys(configured.overrides)), maps.Keys(configured.aliases))
	}
	model = strings.ToLower(model)
	distances, maxDistance := map[string]int{}, max(len(model)/4, 1)
	for _, name := range known {
		lowerName, lengthDifference := strings.ToLower(name), len(model)-len(name)
		if len(name) >= minSubstringBytes && strings.Contains(model, lowerName) {
			distances[name] = lengthDifference
		} else if max(lengthDifference, -lengthDifference) <= maxDistance {
			if distance := editdistance.Compute(model, lowerName); distance <= maxDistance {
				distances[name] = distance
			}
		}
	}
	for _, name := range slices.SortedFunc(maps.Keys(distances), func(a, b string) int {
		return cmp.Or(cmp.Compare(distances[a], distances[b]), cmp.Compare(a, b))
	}) {
		if len(nearest) < maxCount && prices.findPrice(prices.getModelInfo(e.req.Provider, name), "", e.getStartTime()) != nil {
			nearest = append(nearest, name)
		}
	}
	return nearest
}
