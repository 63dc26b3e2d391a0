package core_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hardcap-go/hardcap/core"
)

// getCallCost returns the cost of one call with smallResponse, in a new run of g.
func getCallCost(ctx context.Context, t *testing.T, g *core.Guard, model string) core.Money {
	t.Helper()
	report, err := g.Do(ctx, func(ctx context.Context) error { return callModel(ctx, newModelRequest("", model), 0, smallResponse) })
	requireNoError(t, err)
	return report.Cost
}

// newFlatPrices returns prices at which smallResponse costs cents on model.
func newFlatPrices(model string, cents float64) map[string]core.Price {
	return map[string]core.Price{model: {Input: core.USD(500 * cents), Output: core.USD(500 * cents)}}
}

func TestCachedPricesFollowThePolicyAndTheEnclosingRun(t *testing.T) {
	for _, model := range []string{"gpt-4o", strings.Repeat("m", 600)} {
		outer := newGuard(t, core.Config{Prices: newFlatPrices(model, 1)})
		assertEqual(t, "cost", getCallCost(t.Context(), t, outer, model), core.USD(0.01))
		requireNoError(t, outer.Update(core.Config{Prices: newFlatPrices(model, 2)}))
		assertEqual(t, "cost after Update", getCallCost(t.Context(), t, outer, model), core.USD(0.02))

		inner := newGuard(t, core.Config{Prices: map[string]core.Price{}, Limits: core.Limits{Cost: core.Unlimited}})
		listCost := getCallCost(t.Context(), t, inner, model)
		ctx, run := outer.Start(t.Context())
		assertEqual(t, "cost in an enclosing run", getCallCost(ctx, t, inner, model), core.USD(0.02))
		requireNoError(t, run.End(nil))
		assertEqual(t, "cost after the enclosing run", getCallCost(t.Context(), t, inner, model), listCost)
	}
}

func TestConcurrentCallsChargeTheBucketOfTheirOwnModel(t *testing.T) {
	const modelCount, callsPerModel = 7, 20
	g := newGuard(t, core.Config{
		Limits:  core.Limits{Steps: core.Unlimited, Cost: core.Unlimited},
		Budgets: []core.Budget{{Name: "model", Per: []string{core.ModelKey}, Window: core.Rolling(time.Hour), Calls: callsPerModel}},
	})
	ctx, run := g.Start(t.Context())
	assertEqual(t, "admitted calls", runParallel(modelCount*callsPerModel, func(i int) error {
		return callModel(ctx, newModelRequest("", fmt.Sprint("model-", i%modelCount)), 0, smallResponse)
	}), modelCount*callsPerModel)
	requireNoError(t, run.End(nil))
	for i := range modelCount {
		ctx := core.WithKey(t.Context(), core.ModelKey, fmt.Sprint("model-", i))
		assertEqual(t, "calls in the bucket", getFirstStatus(ctx, t, g).Spent, callsPerModel)
	}
}
