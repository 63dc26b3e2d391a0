package core

import (
	"strings"
	"sync"
)

// modelTier is a provider's model at a service tier.
type modelTier struct{ provider, model, tier string }

// isCacheable reports whether the names, which can be user input, are short enough to retain.
func (m modelTier) isCacheable() bool { return len(m.provider)+len(m.model)+len(m.tier) <= 512 }

// cloneNames returns a copy that does not retain the request body that the names are part of.
func (m modelTier) cloneNames() modelTier {
	return modelTier{strings.Clone(m.provider), strings.Clone(m.model), strings.Clone(m.tier)}
}

const maxCachedModels = 4096

// modelCache memoizes a function of a modelTier. The zero value is empty, and is safe for
// concurrent use.
type modelCache[V any] struct {
	mu     sync.RWMutex
	values map[modelTier]V
}

// getOrCompute returns the value for name. The caller must not modify it.
func (c *modelCache[V]) getOrCompute(name modelTier, compute func(modelTier) V) V {
	if !name.isCacheable() {
		return compute(name)
	}
	c.mu.RLock()
	value, ok := c.values[name]
	c.mu.RUnlock()
	if ok {
		return value
	}
	name = name.cloneNames()
	value = compute(name)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.values == nil || len(c.values) >= maxCachedModels {
		c.values = map[modelTier]V{}
	}
	c.values[name] = value
	return value
}
