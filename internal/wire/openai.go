package wire

import (
	"cmp"
	"strings"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/internal/provider"
)

func (r *Request) readChatRequest(root value) {
	if r.Stream && r.Provider != "mistral" && !r.Endpoint.Correction.NoStreamOptions { // Mistral always reports usage, and rejects the option
		for _, s := range ensureNestedSpans(root.ensureSpans("stream_options"), "include_usage") {
			if s.value.getRaw() != "true" {
				r.writeValue(s, "true")
				r.addsStreamOptions = true
			}
		}
	}
	r.Choices = root.getMaxCount("n", "best_of")
	r.readOpenAIFields(root)
	r.readChatCap(root)
	r.addSetupParts(root, "tools", "functions", "tool_choice", "function_call", "response_format", "documents", "chat_template", "chat_template_kwargs")
	r.addSystemPrompt(root, "system")
	r.addMessages(root, "messages", "prompt")
	for v := range root.getValues("prediction") { // rejected predictions are billed as output
		r.ExtraOutput += len(v.getRaw())
		if content := v.getValue("content"); content.isString() {
			r.Prediction = content.getText()
		}
	}
	if root.hasValue("web_search_options") || provider.GetImplicitTools(strings.TrimSuffix(r.Model, ":online")) != nil {
		r.addServerTool(serverTool{name: "web_search", maxUses: 1})
	}
}

func (r *Request) readResponsesRequest(root value) {
	r.caps = root.ensureSpans("max_output_tokens")
	r.readOpenAIFields(root)
	r.addSetupParts(root, "tools", "tool_choice", "text")
	r.addSystemPrompt(root, "instructions")
	r.addMessages(root, "input") // which can add tools
	if len(r.tools) > 0 && r.Provider != "x-ai" && r.Provider != "groq" {
		r.totalToolLimit = root.ensureSpans("max_tool_calls")
	}
	if root.getValue("multi_agent").getValue("enabled").getBool() || strings.Contains(r.Model, "multi-agent") {
		r.markOpaque(core.OpaqueTurns|core.OpaqueOutput, "agents that the provider runs")
	}
	for id := range root.getValues("previous_response_id") {
		if id.getString() != "" {
			r.addStoredConversation(id.getText())
		}
	}
	r.mayTruncateInput = root.getValue("truncation").getString() == "auto"
	if root.hasValue("conversation") {
		r.markOpaque(core.OpaqueInput, "a conversation that the provider stores")
	}
	if root.hasValue("prompt") {
		r.markOpaque(core.OpaqueTurns, "a stored prompt, which may have tools")
	}
	for range root.getItems("context_management") {
		r.markOpaque(core.OpaqueTurns, "server-side compaction")
	}
}

// readOpenAIFields reads what chat completions and responses have in common.
func (r *Request) readOpenAIFields(root value) {
	r.setTier(root.getValue("service_tier").getString())
	r.readCacheControl(root)
	reasoning, thinking := root.getValue("reasoning"), root.getValue("thinking")
	effort := cmp.Or(root.getValue("reasoning_effort").getString(), reasoning.getValue("effort").getString())
	r.Thinking = max(reasoning.getMaxCount("max_tokens"), thinking.getMaxCount("budget_tokens"))
	r.Reasons = effort != "" && effort != "none" || reasoning.getValue("enabled").getBool() || thinking.getValue("type").getString() == "enabled"
	if reasoning.getValue("mode").getString() == "pro" {
		r.markOpaque(core.OpaqueTurns|core.OpaqueOutput, `the "pro" reasoning mode`)
	}
	for modality := range root.getItems("modalities") {
		r.MediaOutput = r.MediaOutput || modality.getString() != "text"
	}
	for v := range root.getItems("tools", "functions") {
		r.readOpenAITool(v)
	}
}

func (r *Request) readOpenAITool(tool value) {
	r.HasTools = true
	r.readCacheControl(tool)
	kind := tool.getValue("type").getString()
	switch name, class := provider.ClassifyTool(kind); {
	case class == provider.FunctionTool:
	case kind == "tool_search" && tool.getValue("execution").getString() == "client":
	case kind == "x_search": // it has a search's fee
		r.addServerTool(serverTool{name: kind})
		r.addServerTool(serverTool{name: "web_search"})
	case strings.HasPrefix(kind, "openrouter:"):
		r.readOpenRouterTool(kind, tool)
	case class == provider.BuiltInClientTool, kind == "shell" && tool.getValue("environment").getValue("type").getString() == "local":
		r.markOpaque(core.OpaqueInput, "a built-in tool's hidden prompt")
	default:
		r.PreviewSearch = r.PreviewSearch || provider.IsPreviewSearch(kind)
		r.addServerTool(serverTool{name: name})
	}
}
