package wire

import (
	"strings"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/internal/provider"
)

func (r *Request) readAnthropicRequest(root value) {
	r.caps = root.ensureSpans("max_tokens")
	if len(r.caps) == 1 && r.caps[0].value.getRaw() == "0" { // a cache-warming request
		r.caps, r.MaxOutput, r.FixedCap = nil, 1, true
	}
	thinking := root.getValue("thinking")
	r.Thinking = thinking.getMaxCount("budget_tokens")
	r.Reasons = thinking.hasValue("type") && thinking.getValue("type").getString() != "disabled"
	if !r.Endpoint.isRegional {
		r.location = root.getValue("inference_geo").getString()
	}
	r.setTier(root.getValue("speed").getString())
	r.readCacheControl(root)
	r.addSetupParts(root, "tools", "tool_choice", "output_config", "output_format", "compaction")
	r.addSystemPrompt(root, "system")
	r.addMessages(root, "messages")

	for v := range root.getItems("tools") {
		r.readAnthropicTool(v)
	}
	for range root.getItems("mcp_servers") {
		r.addServerTool(serverTool{name: "mcp"})
	}
	if root.getValue("thread").hasValue("previous_message_id") {
		r.markOpaque(core.OpaqueInput, "a conversation that the provider stores")
	}
	for edit := range root.getValue("context_management").getItems("edits") {
		if strings.HasPrefix(edit.getValue("type").getString(), "compact") {
			r.addSamplingTurn("server-side compaction")
		}
	}
	for fallback := range root.getItems("fallbacks") {
		r.addFallbackModel(fallback.getValue("model").getString())
		r.addSamplingTurn("a server-side fallback")
		if fallback.hasValue("max_tokens") {
			r.markOpaque(core.OpaqueOutput, "a fallback with an output cap of its own")
		}
		if !fallback.hasValue("model") || fallback.getValue("speed").getString() == "fast" && !strings.HasPrefix(r.Tier, "fast") {
			r.markOpaque(core.OpaqueAll, "a fallback whose price the request does not show")
		}
	}
}

// addSamplingTurn records that the provider may sample once more under the same output
// cap.
func (r *Request) addSamplingTurn(reason string) {
	r.Choices = max(r.Choices, 1) + 1
	r.markOpaque(core.OpaqueTurns, reason)
}

func (r *Request) readAnthropicTool(tool value) {
	r.HasTools = true
	if kind := tool.getValue("type").getString(); strings.HasPrefix(kind, "openrouter:") {
		r.readOpenRouterTool(kind, tool)
		return
	}
	r.readCacheControl(tool)
	switch name, class := provider.ClassifyTool(tool.getValue("type").getString()); {
	case class == provider.FunctionTool:
	case class == provider.BuiltInClientTool:
		r.markOpaque(core.OpaqueInput, "a built-in tool's hidden prompt")
	case name == "advisor":
		r.addFallbackModel(tool.getValue("model").getString())
		r.markOpaque(core.OpaqueOutput, "an advisor, which the output cap does not cover")
		fallthrough
	case name == "web_search", name == "web_fetch":
		r.addServerTool(serverTool{name: name, limit: tool.ensureSpans("max_uses")})
	default:
		r.addServerTool(serverTool{name: name})
	}
}
