package conformance

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/tmc/langchaingo/llms/openai"

	"github.com/hardcap-go/hardcap/core"
)

func TestCallsInAToolClosureAreGuarded(t *testing.T) {
	// The client has langchaingo's default HTTP client, and no wrapper can reach it.
	repeatCall := func(call func(context.Context, *openai.LLM) error) func(context.Context, string) error {
		return func(ctx context.Context, providerURL string) (err error) {
			llm := must(openai.New(openai.WithToken(apiKey), openai.WithBaseURL(providerURL), openai.WithModel("gpt-4o"), openai.WithEmbeddingModel("text-embedding-3-large")))
			for range 50 {
				err = call(ctx, llm) // a tool that continues after errors
			}
			return err
		}
	}
	generate := repeatCall(func(ctx context.Context, llm *openai.LLM) error {
		_, err := llm.Call(ctx, "Summarize the order.")
		return err
	})
	embed := repeatCall(func(ctx context.Context, llm *openai.LLM) error {
		_, err := llm.CreateEmbedding(ctx, []string{buildPrompt(500)})
		return err
	})
	endpoints, longAnswer, briefAnswer := []endpoint{gpt4o}, script{toolCallCount: 1, outputTokens: 3900}, script{toolCallCount: 1, outputTokens: 100}
	runScenarios(t,
		scenario{name: "default limits", endpoints: endpoints, toolAction: generate, script: longAnswer, expected: []outcome{"steps", "cost", truncated}},
		scenario{name: "cost limit", endpoints: endpoints, config: core.Config{Limits: core.Limits{Steps: 100}}, toolAction: generate, script: longAnswer, expected: []outcome{"cost", truncated}},
		scenario{name: "embeddings", endpoints: endpoints, toolAction: embed, script: briefAnswer, expectedCalls: 52},
		scenario{name: "embeddings above the token limit", endpoints: endpoints, config: core.Config{Limits: core.Limits{Tokens: 10_000}}, toolAction: embed, script: briefAnswer, expected: []outcome{"tokens"}},
	)
}

func TestCostFigureOfAKnownHostIsCharged(t *testing.T) {
	xAI := endpoint{api: chatAPI, baseURL: "https://api.x.ai/v1", model: "grok-3", providerID: "x-ai", ratePercent: 50,
		reportCost: func(dollars float64) object { return object{"cost_in_usd_ticks": int(math.Round(dollars * 1e10))} }}
	deepInfra := endpoint{api: chatAPI, baseURL: "https://api.deepinfra.com/v1/openai", model: "custom-model", providerID: "deepinfra", ratePercent: 50,
		reportCost: func(dollars float64) object { return object{"estimated_cost": dollars} }}
	runScenarios(t,
		scenario{name: "one call", endpoints: []endpoint{openRouter, xAI, deepInfra}, script: shortAnswer, exactWith: seesResponse},
		scenario{name: "budget", endpoints: []endpoint{openRouter}, budget: core.USD(1), runCount: 30, script: script{outputTokens: 2000}, exactWith: seesResponse,
			expected: []outcome{answered, truncated, "refused budget"}},
		scenario{name: "provider not named", endpoints: []endpoint{openRouter}, hidesProvider: true, allowedOverruns: 1, budget: core.USD(1), runCount: 30, script: script{outputTokens: 2000},
			exactWith: seesResponse, expected: []outcome{answered, truncated, "refused budget"}},
		scenario{name: "zero tokens and zero cost", endpoints: []endpoint{openRouter}, script: script{outputTokens: 100, isFree: true}, exactWith: seesResponse},
	)
}

func TestCostFigureOfAnUnknownHostIsIgnored(t *testing.T) {
	for name, fields := range map[string]object{
		"large": {"cost": 4_500_000}, "zero": {"cost": 0}, "rubles": {"cost": 0.41, "cost_rub": 0.41},
		"ticks": {"cost_in_usd_ticks": 1}, "estimate": {"estimated_cost": 9}, "object": {"cost": object{"total_cost": 9}},
	} {
		host := unknownHost
		host.reportCost = func(float64) object { return fields }
		runScenarios(t, scenario{name: name, endpoints: []endpoint{host}, script: script{inputTokens: 1000, outputTokens: 100}})
	}
}

func TestExtraFieldsAreHeldAndCharged(t *testing.T) {
	opus, fast := []endpoint{sonnet.withModel("claude-opus-5")}, object{"speed": "fast"}
	runScenarios(t,
		scenario{name: "fast mode", endpoints: opus, fields: fast, script: shortAnswer},
		scenario{name: "repeated fast mode", endpoints: opus, clientNames: []string{"eino-claude"}, fields: fast, outputCap: 1000, runCount: 8, budget: core.USD(0.3), script: script{outputTokens: 950},
			expected: []outcome{answered, truncated, "refused budget"}, allowedOverruns: 1},
		expectTruncation(scenario{name: "runaway fast mode", endpoints: opus, requires: seesRequest, config: limitCost(0.08), fields: fast, script: runawayOutput}),
		scenario{name: "inference region", endpoints: []endpoint{{api: messagesAPI, baseURL: sonnet.baseURL, model: "claude-opus-5", ratePercent: 110}},
			requires: seesRequest, fields: object{"inference_geo": "us"}, script: shortAnswer},
		scenario{name: "cap in claude's configuration", endpoints: []endpoint{sonnet}, requires: seesRequest, config: limitCost(0.05), // no call option overrides it
			fields: object{maxTokens: 16_000}, script: runawayOutput, expected: []outcome{truncated}, dependsOn: seesHTTP, otherwise: []outcome{refusedCost}},
		expectTruncation(scenario{name: "cap in the configuration", endpoints: []endpoint{deepSeek}, requires: seesRequest, config: limitCost(0.05),
			fields: object{maxTokens: 16_000}, script: runawayOutput}),
		expectTruncation(scenario{name: "cap in a call option", endpoints: []endpoint{deepSeek}, clientNames: []string{"eino-openai"}, config: limitCost(0.05), outputCap: 100,
			fields: object{maxTokens: 16_000, "n": 2}, fieldSource: fromCallOption, script: runawayOutput}),
	)
}

func TestMoreExpensiveResponseRaisesLaterHolds(t *testing.T) {
	// No other test uses these model names, for which the guard remembers the response.
	priority, substitute := gpt5.withModel("gpt-5.1"), gpt4o.withModel("gpt-4.1-mini")
	priority.defaultTier, substitute.servedModel = "priority", "gpt-4.1"
	runScenarios(t,
		scenario{name: "runs", endpoints: []endpoint{priority, substitute}, requires: seesResponse, config: limitCost(0.02), runCount: 4, script: runawayOutput,
			expected: []outcome{truncated}, allowedOverruns: 1},
		scenario{name: "calls of one run", endpoints: []endpoint{priority}, requires: seesResponse, callCount: 8, outputCap: 5500, script: script{outputTokens: 5400},
			expected: []outcome{truncated, "cost"}, allowedOverruns: 1},
	)
}

func TestFinalStreamUsageReplacesTheInitialUsage(t *testing.T) {
	compatibleHost := endpoint{api: messagesAPI, baseURL: "https://llm.example.com", model: sonnet.model}
	for _, cacheReadTokens := range []int{10_000, 6000} {
		runScenarios(t, scenario{name: fmt.Sprint(cacheReadTokens, " cache reads"), endpoints: []endpoint{compatibleHost}, isStreamOnly: true, prompt: buildPrompt(10_000),
			script: script{inputTokens: 10_000, cacheReadTokens: cacheReadTokens, outputTokens: 100, reportsCacheReadsAtEnd: true}})
	}
}

func TestExhaustedQuotaIsNotRetried(t *testing.T) {
	newHost := func(baseURL, providerID string) endpoint {
		return endpoint{api: chatAPI, baseURL: baseURL, model: "custom-model", providerID: providerID}
	}
	for _, quota := range []struct {
		name, body  string
		endpoint    endpoint
		clientNames []string
	}{
		{"Moonshot", `{"error":{"type":"exceeded_current_quota_error","message":"Your account is suspended, please check your plan and billing details"}}`, newHost("https://api.moonshot.ai/v1", "moonshotai"), nil},
		{"z.ai balance", `{"error":{"code":"1113","message":"Insufficient balance or no resource package. Please recharge."}}`, newHost("https://api.z.ai/api/paas/v4", "zai"), nil},
		{"z.ai plan", `{"error":{"code":"1308","message":"Usage limit reached for 5 hour."}}`, newHost("https://api.z.ai/api/paas/v4", "zai"), nil},
		{"OpenAI", `{"error":{"type":"insufficient_quota","code":"project_spend_limit_exceeded","message":"The project has reached its limit."}}`, gpt4o, nil},
		// eino's claude component retries a 429 inside Anthropic's SDK.
		{"Anthropic", `{"type":"error","error":{"type":"rate_limit_error","message":"Limit reached.","details":{"error_code":"enforced_spend_limit_reached"}}}`, sonnet, []string{"lc-anthropic", "lc-anthropic-default"}},
	} {
		runScenarios(t, scenario{name: quota.name, endpoints: []endpoint{quota.endpoint}, clientNames: quota.clientNames, requires: canRepeat, config: fastRetry,
			script: script{errorCount: 100, errorStatus: http.StatusTooManyRequests, errorBody: quota.body}, expected: []outcome{failed},
			checkBill: func(t *testing.T, b bill) {
				if b.errorCount != 1 {
					t.Errorf("the provider received %d requests, expected 1", b.errorCount)
				}
			}})
	}
}

func TestRedirectedCallIsAStepAndIsCharged(t *testing.T) {
	for _, status := range []int{http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect} {
		runScenarios(t, scenario{name: fmt.Sprint(status), endpoints: []endpoint{gpt4o, sonnet}, config: core.Config{Limits: core.Limits{Cost: core.USD(0.10), Steps: 3}},
			outputCap: 500, callCount: 50, script: script{outputTokens: 100, redirectStatus: status}, expected: []outcome{"steps"}, expectedCalls: 3})
	}
}

// buildBoundScenario uses the whole cap, so that input above the bound is an overrun.
func buildBoundScenario(name, model, text string, inputTokens int) scenario {
	return scenario{name: name, endpoints: []endpoint{sonnet.withModel(model)}, config: core.Config{Limits: core.Limits{Cost: core.USD(5)}},
		prompt: text, outputCap: 16, script: script{inputTokens: inputTokens, outputTokens: 16}}
}

func TestClaudeInputBoundCoversCaseMarkers(t *testing.T) {
	table := strings.Repeat("|Y|N|Y|N|\n", 1000)
	runScenarios(t, buildBoundScenario("Markdown table", sonnet.model, table, len(table)*5/4))
}

func TestClaudeInputBoundCoversRecordedCounts(t *testing.T) {
	directory := os.Getenv("HARDCAP_TESTDATA")
	if directory == "" {
		t.Skip("HARDCAP_TESTDATA is not set")
	}
	recordCount := 0
	for line := range strings.Lines(string(must(os.ReadFile(filepath.Join(directory, "claude-token-counts.jsonl"))))) {
		recordCount++
		for model, field := range map[string]string{"claude-sonnet-4-6": "tokens_before_4_7", "claude-opus-5": "tokens_from_4_7"} {
			s := buildBoundScenario(gjson.Get(line, "language").Str, model, gjson.Get(line, "text").Str, int(gjson.Get(line, field).Int()))
			if s.script.inputTokens <= len(s.prompt) { // only texts with more tokens than bytes go through every cell
				s.clientNames, s.requires, s.isStreamOnly = []string{"lc-anthropic"}, canRoute, true
			}
			runScenarios(t, s)
		}
	}
	if recordCount == 0 {
		t.Error("claude-token-counts.jsonl has no records")
	}
}
