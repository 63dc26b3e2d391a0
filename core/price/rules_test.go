package price

import (
	"strings"
	"testing"
	"time"
)

func TestEveryRuleHasASourceAndADate(t *testing.T) {
	var sources []source
	for _, r := range tierRules {
		sources = append(sources, r.source)
	}
	for _, r := range cacheRules {
		sources = append(sources, r.source)
	}
	for _, r := range feeRules {
		sources = append(sources, r.source)
	}
	for _, s := range sources {
		if _, err := time.Parse(time.DateOnly, s.date); err != nil || s.address == "" {
			t.Errorf("%+v: %v", s, err)
		}
	}
	for _, text := range strings.Split(supplement, "\n[")[1:] {
		if header, lines, _ := strings.Cut(text, "\n"); !strings.HasPrefix(lines, "#") {
			t.Errorf("section %s does not start with its source", header)
		}
	}
}

func TestRegionalSurchargeStartsOnItsDate(t *testing.T) {
	m, start := Lookup("vertex", "gemini-3.5-flash"), time.Date(2026, 7, 1, 0, 0, 0, 0, time.UTC)
	if before, after := m.Price(start.Add(-time.Second), "regional").Input, m.Price(start, "regional").Input; before != USD(1.5) || after != USD(1.65) {
		t.Errorf("input rates %v and %v", before, after)
	}
}

func TestHostsHaveTheirOwnPrices(t *testing.T) {
	for _, c := range []struct {
		host, model string
		input       float64
	}{
		{"dashscope-intl.aliyuncs.com", "qwen3-max", 1.2},
		{"dashscope.aliyuncs.com", "qwen3-max", 0.359},
		{"gateway.example.com", "qwen3-max", 1.2},
		{"api.z.ai", "glm-5", 1},
		{"open.bigmodel.cn", "glm-5", 0.552},
		{"ark.cn-beijing.volces.com", "doubao-seed-2.0-lite", 0.087},
		{"api.moonshot.ai", "kimi-latest-32k", 1},
		{"us-east5-aiplatform.googleapis.com", "claude-mythos-5-1@20260902", 10},
		{"acme.openai.azure.com", "gpt-6.2-astra", 8},
		{"bedrock-runtime.us-east-1.amazonaws.com", "us.deepseek.v3.2", 0.62},
		{"bedrock-runtime.eu-west-1.amazonaws.com", "eu.deepseek.v3.2", 0.74},
		{"bedrock-runtime.ap-south-1.amazonaws.com", "apac.anthropic.claude-opus-4-8", 5.5},
		{"bedrock-runtime.us-east-1.amazonaws.com", "arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-mythos-5-1", 11},
	} {
		if m := Lookup(ProviderOf(c.host, ""), c.model); !m.hasPrice() || m.Price(today, "").Input != USD(c.input) {
			t.Errorf("%+v: got %+v", c, m)
		}
	}
}

// Varies does not read tierRules, and a guard keeps a price that does not vary.
func TestNoTierRuleStartsAfterTheTableDate(t *testing.T) {
	for _, r := range tierRules {
		if r.from > Date {
			t.Errorf("a rule for tier %q starts on %s, after Date: Model.Varies must report it", r.tier, r.from)
		}
	}
}
