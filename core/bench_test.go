package core_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/hardcap-go/hardcap/core"
)

func BenchmarkHooks(b *testing.B) {
	var budgets []core.Budget
	ctx := b.Context()
	for _, key := range []string{"key", "team", "customer"} {
		budgets = append(budgets, core.Budget{Name: key, Per: []string{key}, Window: core.Month(time.UTC), Cost: core.USD(1e6)})
		ctx = core.WithKey(ctx, key, "one")
	}
	ctx, run := newGuard(b, core.Config{Budgets: budgets, Limits: core.Limits{Steps: core.Unlimited, Cost: core.USD(1e6), Wall: time.Hour}}).Start(ctx)
	req := &core.Request{Model: "claude-sonnet-4-6", Prompt: buildPrompt("What is the weather?"), MaxOutput: 500}
	b.ReportAllocs()
	for b.Loop() {
		_, c, err := run.BeforeModel(ctx, req)
		if err == nil {
			err = run.AfterModel(c, core.Response{Usage: core.Usage{Input: 20, Output: 50}, FinishReason: "stop"})
		}
		if err != nil {
			b.Fatal(err)
		}
	}
	requireNoError(b, run.End(nil))
}

func BenchmarkToolHooks(b *testing.B) {
	guard := newGuard(b, core.Config{})
	b.ReportAllocs()
	for b.Loop() {
		ctx, run := guard.Start(b.Context())
		for page := range 16 {
			_, tool, err := run.BeforeTool(ctx, core.ToolCall{Name: "search", Arguments: `{"query":"late orders","page":` + strconv.Itoa(page) + `}`})
			if err == nil {
				_, err = run.ToolResult(tool, "Three orders are late.", nil)
			}
			requireNoError(b, err)
		}
		requireNoError(b, run.End(nil))
	}
}
