package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/core/price"
	"github.com/hardcap-go/hardcap/internal/editdistance"
)

// checkAliasTargets returns an error for each alias of config whose target has no price
// and nearly equals a known name. It only warns of any other target without a price,
// which can be a local model.
func (c *invocation) checkAliasTargets(config core.Config) error {
	if len(config.Aliases) == 0 {
		return nil
	}
	var configured []string
	for name := range config.Prices {
		name, _, _ = strings.Cut(strings.ToLower(name), "#")
		configured = append(configured, name)
	}
	known, catalog, providers := slices.Clone(configured), price.NewCatalog(config.Prices), price.ListProviders()
	for name := range config.Aliases {
		known = append(known, strings.ToLower(name))
	}
	for _, provider := range providers {
		known = append(known, price.ListModels(provider)...)
	}
	slices.Sort(known)

	var errs []error
	for _, alias := range slices.Sorted(maps.Keys(config.Aliases)) {
		target := strings.ToLower(config.Aliases[alias])
		if slices.Contains(known, target) || slices.Contains(configured, strings.ToLower(alias)) ||
			slices.ContainsFunc(providers, func(p string) bool { return catalog.Resolve(p, target, price.Lookup(p, target)) != nil }) {
			continue
		}
		problem := fmt.Sprintf("guard %q: the alias %.100q has the target %.100q, which has no price", config.Name, alias, config.Aliases[alias])
		if nearest := findNearestName(target, known); nearest != "" {
			errs = append(errs, fmt.Errorf("%s; did you mean %q? If not, give its price under prices", problem, nearest))
		} else {
			fmt.Fprintf(c.stderr, "hardcap: warning: %s; unless it is a local model, a cost limit stops its calls\n", problem)
		}
	}
	return errors.Join(errs...)
}

// findNearestName returns the first of the known names that is nearest to name, or "" if
// none is within two edits.
func findNearestName(name string, known []string) (nearest string) {
	minDistance := 3
	for _, candidate := range known {
		if lengthDifference := len(candidate) - len(name); max(lengthDifference, -lengthDifference) < minDistance {
			distance := editdistance.Compute(name, candidate)
			if distance == 2 && slices.Equal(slices.Sorted(slices.Values([]byte(name))), slices.Sorted(slices.Values([]byte(candidate)))) {
				distance = 1 // a transposition
			}
			if distance < minDistance {
				nearest, minDistance = candidate, distance
			}
		}
	}
	return nearest
}
