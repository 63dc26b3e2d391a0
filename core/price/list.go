package price

import (
	"slices"
	"strings"
)

// ListProviders returns the IDs of the table's providers, sorted.
func ListProviders() (ids []string) {
	for _, s := range getSections() {
		ids = append(ids, s.id)
	}
	slices.Sort(ids)
	return ids
}

// ListModels returns the IDs in the table's sections that [Lookup] searches first for
// provider. An ID can occur twice, and can have no price.
func ListModels(provider string) (ids []string) {
	providers := vendors
	if s, ok := getSections()[normalizeProvider(provider)]; ok {
		providers = append(strings.Fields(s.fallbacks), s.id)
	}
	for _, providerID := range providers {
		for line := range strings.Lines(getSections()[normalizeID(providerID)].models) {
			if id, _, ok := strings.Cut(line, "\t"); ok {
				ids = append(ids, id)
			}
		}
	}
	return ids
}
