package provider

import (
	"testing"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

func TestSelectCapField(t *testing.T) {
	for target, expected := range map[Target]string{
		{Provider: "openai", Model: "gpt-4o"}:          MaxCompletionTokens,
		{Model: "gpt-4o"}:                              MaxTokens,
		{Model: "o3"}:                                  MaxCompletionTokens,
		{Model: "gpt-oss-120b"}:                        MaxTokens,
		{Provider: "deepseek", Model: "deepseek-chat"}: MaxTokens,
		{Provider: "azure", APIVersion: "2024-06-01", IsDeployment: true}: MaxTokens,
		{Provider: "azure", APIVersion: "2024-10-21", IsDeployment: true}: MaxCompletionTokens,
		{Provider: Ark, Model: "ep-1"}:                                    MaxCompletionTokens,
		{Provider: DashScope, Model: "qwen3.5-max"}:                       MaxTokens,
		{Provider: DashScope, Model: "qwen3.5-plus"}:                      MaxCompletionTokens,
		{Provider: DashScope, Model: "qwen3.7-max"}:                       MaxCompletionTokens,
	} {
		if field := SelectCapField(target).Field; field != expected {
			t.Errorf("%+v: got %s, expected %s", target, field, expected)
		}
	}
}

func TestParseCapTooLarge(t *testing.T) {
	const sentCap, inputTokens = 4000, 20_000
	for body, expected := range map[string]int{
		"This model's maximum context length is 8192 tokens. However, you requested 9000 tokens": 8192,
		"the request exceeds the available context size":                                         sentCap + inputTokens,
		"max_tokens is too large: 4000":                                                          sentCap,
		"Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.":              0,
		"max_tokens must be greater than thinking.budget_tokens":                                 0,
		"You exceeded your current quota":                                                        0,
	} {
		if maxOutput := ParseCapTooLarge(body, sentCap, inputTokens); maxOutput != expected {
			t.Errorf("%q: got %d, expected %d", body, maxOutput, expected)
		}
	}
}

func TestIndexUpperOrNonASCII(t *testing.T) {
	for b := range 256 {
		for index := range 20 {
			text := []byte("a@[`{~ 09z.az\x7f\x00 lowe")[:20]
			text[index] = byte(b)
			expected := len(text)
			if 'A' <= b && b <= 'Z' || b >= 0x80 {
				expected = index
			}
			if got := indexUpperOrNonASCII(string(text)); got != expected {
				t.Fatalf("%q: got %d, expected %d", text, got, expected)
			}
		}
	}
}

func TestNFCChangesOnlyTextsWithARuneThatMayNormalize(t *testing.T) {
	for r := rune(utf8.RuneSelf); r < 0x30000; r++ {
		for _, previous := range []string{"a", "é", "\u1100", "\uac00", "か"} {
			if text := previous + string(r); !classifyRune(r).mayNormalize && norm.NFC.String(text) != text {
				t.Fatalf("NFC changes %+q", text)
			}
		}
	}
}

func TestCountTokenMarkers(t *testing.T) {
	for text, expected := range map[string]int{
		"plain lowercase text": 0,
		"|Y|N|":                4,
		"camelCaseName":        2,
		"слово слово":          4,
		"e\u0301":              2,
		"\u0958":               3 + 2 + 2, // NFC makes it a letter and a mark
	} {
		if count := CountTokenMarkers(text); count != expected {
			t.Errorf("%q: got %d, expected %d", text, count, expected)
		}
	}
}
