package core

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/hardcap-go/hardcap/core/price"
)

// Keys for Budget.Per and Budget.By that each model call has without [WithKey]. A value
// from WithKey takes precedence, and selects the bucket for [Guard.Status] and
// [Guard.Grant].
const (
	// ModelKey is the model's name. For a model in the price table it is in lower case,
	// without a provider's prefix or a date.
	ModelKey = "model"
	// ProviderKey is the provider's ID in the price table, such as "openai" or "aws".
	ProviderKey = "provider"
)

// unknownKeyValue is the value of ModelKey or ProviderKey if a request does not show it.
const unknownKeyValue = "unknown"

// modelNamePattern captures the undated name in the last segment of a model's ID. The
// optional parts are Bedrock's region and vendor, a date, and a version or "latest".
var modelNamePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)^(?:[a-z-]+\.)*((.*?)(?:[-@]20\d\d-?\d\d-?\d\d)?)(?:-v\d+:\d+|-latest)?$`)
})

var modelNamesCache modelCache[[]string]

// listModelNames returns the spellings of a model's name in lower case, from the name as
// it is to the canonical one.
func listModelNames(model string) []string {
	return modelNamesCache.getOrCompute(modelTier{model: model}, parseModelNames)
}

func parseModelNames(name modelTier) []string {
	model := strings.ToLower(name.model)
	segment := price.TrimRouting(model[strings.LastIndexByte(model, '/')+1:])
	match := modelNamePattern().FindStringSubmatch(segment)
	canonical := match[2]
	if strings.HasPrefix(canonical, "claude-") { // OpenRouter writes 4.5 for Anthropic's 4-5
		canonical = strings.ReplaceAll(canonical, ".", "-")
	}
	return []string{model, segment, match[1], match[2], canonical}
}

// getModelKey returns the value of ModelKey for a model's name.
func (p *policy) getModelKey(model string) string {
	model = p.prices.resolveAlias(model)
	names := listModelNames(model)
	if canonical := names[len(names)-1]; canonical != model && getModelInfo("", canonical).table != nil {
		return canonical
	}
	return model
}

// usesModel reports whether the buckets or amounts of b depend on a call's model.
func (b *Budget) usesModel() bool {
	return b.isModelScoped() || b.By == ModelKey || b.By == ProviderKey
}

// isModelScoped reports whether a call to another model can have another bucket, or none.
func (b *Budget) isModelScoped() bool {
	return len(b.Models) > 0 || slices.Contains(b.Per, ModelKey) || slices.Contains(b.Per, ProviderKey)
}

// matchesModel reports whether b counts calls to a model that has these names.
func (b *Budget) matchesModel(names []string) bool {
	return len(b.Models) == 0 || slices.ContainsFunc(b.Models, func(pattern string) bool {
		return slices.ContainsFunc(names, func(name string) bool {
			isMatch, _ := path.Match(strings.ToLower(pattern), name)
			return isMatch
		})
	})
}

// budgetScope is the keys and the model for which buckets are selected.
type budgetScope struct {
	keys       map[string]string
	modelNames []string // nil for a run's start or a tool call
}

// newScope returns the scope of a call to model or, if that is nil, of anything else.
func (p *policy) newScope(keys map[string]string, model *candidateModel) budgetScope {
	if !p.usesModel || model == nil && keys[ModelKey] == "" {
		return budgetScope{keys: keys}
	}
	s := budgetScope{keys: map[string]string{}}
	maps.Copy(s.keys, keys)
	if model != nil {
		s.keys[ModelKey] = cmp.Or(keys[ModelKey], model.model, unknownKeyValue)
		s.keys[ProviderKey] = cmp.Or(keys[ProviderKey], model.provider, unknownKeyValue)
		names := listModelNames(model.model)
		s.modelNames = append(slices.Clip(names), model.provider+"/"+names[1], model.provider+"/"+names[len(names)-1])
		if model.alias != "" && getModelInfo("", model.alias).table == nil { // a deployment can have another model's name
			s.modelNames = append(s.modelNames, strings.ToLower(model.alias))
		}
	}
	s.keys[ModelKey] = p.getModelKey(s.keys[ModelKey])
	return s
}

// includesBudget reports whether b counts what happens in the scope.
func (s *budgetScope) includesBudget(b *Budget) bool {
	return b.matchesModel(s.modelNames) && !slices.ContainsFunc(b.Per, func(name string) bool {
		return (name == ModelKey || name == ProviderKey) && s.keys[name] == ""
	})
}

// candidateModel is a model that may serve a request, and the alias that selects it, if any.
type candidateModel struct{ provider, model, alias string }

// listModels returns the models that may serve req.
func (r *Run) listModels(req *Request) (models []candidateModel) {
	for _, model := range append([]string{req.Model}, req.Fallbacks...) {
		providerID := strings.ToLower(req.Provider)
		if table := r.limits.prices.getModelInfo(req.Provider, model).table; providerID == "" && table != nil {
			providerID = table.Provider
		}
		models = append(models, candidateModel{provider: providerID, model: model})
	}
	models[0].alias = req.Alias
	return models
}

// getModelBuckets is getBuckets for a model call.
func (r *Run) getModelBuckets(keys *keySet, req *Request) *bucketSet {
	common := r.getBuckets(keys)
	if !common.usesModel {
		return common
	}
	models := r.listModels(req)
	cache := &r.cachedModelBuckets
	for i := range cache {
		if b := cache[i].Load(); b != nil && b.keys == keys && b.isCurrent(r) && slices.Equal(b.models, models) {
			return b
		}
	}
	b := r.buildBuckets(keys, models)
	b.runsCharged.Store(common.runsCharged.Load() && !b.countsModelRuns)
	for i, shifted := 0, b; i < len(cache) && shifted != nil; i++ {
		shifted = cache[i].Swap(shifted)
	}
	return b
}

// enterModelBuckets sets the buckets of c, and charges the run to those that count runs.
// If a model's own budget refuses the run, c steps down to the next cheaper model.
func (c *Call) enterModelBuckets(ctx context.Context) error {
	for ; ; c.req = c.req.route.cheaper {
		c.buckets = c.run.getModelBuckets(c.ctx.keys, c.req)
		if err := c.run.enterBuckets(ctx, c.buckets, c.req.route.cheaper != nil); err == nil || !errors.Is(err, errResize) {
			return err
		}
	}
}

// findServedBuckets returns the buckets of the model that served a request with
// fallbacks, or nil if every bucket that was held is to be charged.
func (res *reservation) findServedBuckets(servedModel string) *bucketSet {
	models := res.buckets.models
	if len(models) < 2 || !res.buckets.isCurrent(res.run) {
		return nil
	}
	p := res.run.policy
	i := slices.IndexFunc(models, func(m candidateModel) bool { return p.getModelKey(m.model) == p.getModelKey(servedModel) })
	if i < 0 {
		return nil
	}
	return res.run.buildBuckets(res.buckets.keys, models[i:i+1])
}

// hasMeter reports whether b has the meter with this key.
func (b *bucketSet) hasMeter(key string) bool {
	return slices.ContainsFunc(b.stores, func(s storeBuckets) bool {
		return slices.ContainsFunc(s.specs, func(spec meterSpec) bool { return spec.key == key })
	})
}
