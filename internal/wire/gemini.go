package wire

import (
	"cmp"
	"strings"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/internal/provider"
)

// Gemini takes every field in camel case or snake case.
func (r *Request) readGeminiRequest(root value) {
	r.Stream = r.Endpoint.Stream
	r.caps = ensureNestedSpans(root.ensureSpans("generationConfig", "generation_config"), "maxOutputTokens", "max_output_tokens")
	r.setTier(cmp.Or(root.getValue("serviceTier", "service_tier").getString(), r.Endpoint.header.Get("X-Vertex-Ai-Llm-Shared-Request-Type")))
	r.addSetupParts(root, "tools", "toolConfig", "tool_config")
	for config := range root.getValues("generationConfig", "generation_config") {
		r.Choices = max(r.Choices, config.getMaxCount("candidateCount", "candidate_count"))
		r.readThinkingConfig(config)
		for modality := range config.getItems("responseModalities", "response_modalities") {
			r.MediaOutput = r.MediaOutput || !strings.EqualFold(modality.getString(), "text")
		}
		r.addSetupParts(config, "responseSchema", "response_schema", "responseJsonSchema", "response_json_schema", "responseFormat", "response_format")
	}
	r.addSystemPrompt(root, "systemInstruction", "system_instruction")
	r.addMessages(root, "contents")
	r.readStoredGeminiInput(root)
	for v := range root.getItems("tools") {
		r.HasTools = true
		for m := range v.iterateMembers {
			if m.exists() {
				r.readGeminiTool(m.getKey())
			}
		}
	}
}

func (r *Request) readThinkingConfig(config value) {
	thinking := config.getValue("thinkingConfig", "thinking_config")
	r.Thinking = max(r.Thinking, thinking.getMaxCount("thinkingBudget", "thinking_budget"))
	r.Reasons = r.Reasons || thinking.hasValue("thinkingLevel", "thinking_level") || thinking.getValue("thinkingBudget", "thinking_budget").getFloat() < 0
}

func (r *Request) readStoredGeminiInput(root value) {
	r.readCachedContent(root)
	if root.getValue("continuationToken", "continuation_token").getString() != "" {
		r.markOpaque(core.OpaqueInput, "the earlier part of a reply that is continued")
	}
}

func (r *Request) readCachedContent(o value) {
	if o.getValue("cachedContent", "cached_content").getString() != "" {
		r.addMedia("cached content that the provider stores")
	}
}

func (r *Request) readGeminiTool(key string) {
	switch name, class := provider.ClassifyTool(key); {
	case class == provider.FunctionTool:
	case class == provider.BuiltInClientTool:
		r.markOpaque(core.OpaqueInput, "a built-in tool's hidden prompt")
	case name == provider.WebSearch && provider.BillsSearchPerPrompt(r.Model):
		r.addServerTool(serverTool{name: name, maxUses: 1})
	case name == provider.WebSearch, name == "code_execution", name == "url_context":
		r.addServerTool(serverTool{name: name})
	default:
		r.addServerTool(serverTool{name: "retrieval"})
	}
}
