package wire

import (
	"cmp"
	"strings"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/internal/provider"
)

// readGatewayFields reads what gateways and agentic hosts add to an API: other
// models, searches and stored settings.
func (r *Request) readGatewayFields(root value) {
	for v := range root.getItems("models") {
		r.addFallbackModel(v.getString())
	}
	for v := range root.getValue("providerOptions").getPath("gateway.models").iterateItems { // Vercel
		r.addFallbackModel(v.getString())
	}
	if r.Endpoint.API != Messages {
		for v := range root.getItems("fallbacks") { // LiteLLM
			r.addFallbackModel(cmp.Or(v.getString(), v.getValue("model").getString()))
		}
	}
	if model, _, preset := strings.Cut(r.Model, "@preset/"); preset || root.hasValue("preset") {
		r.readPreset(model)
	}
	if model, online := strings.CutSuffix(r.Model, ":online"); online {
		r.Model = model
		r.addWebPlugin(0)
	}
	for plugin := range root.getItems("plugins") {
		switch id := plugin.getValue("id").getString(); {
		case plugin.getValue("enabled").getRaw() == "false":
		case id == "web":
			r.addWebPlugin(plugin.getMaxCount("max_results"))
		case id == "file-parser", id == "response-healing", id == "context-compression", id == "moderation":
		default:
			r.markOpaque(core.OpaqueAll, "a gateway plugin that Hardcap does not know")
		}
	}
	if search := root.getValue("search_parameters"); search.exists() && search.getValue("mode").getString() != "off" ||
		root.getValue("data_sources").countChildren() > 0 || root.getValue("enable_search").getBool() {
		r.addServerTool(serverTool{name: "web_search"})
	}
	if google := root.getValue("extra_body").getValue("google"); google.isObject() { // Gemini behind OpenAI's API
		r.readThinkingConfig(google)
		r.readCachedContent(google)
	}
	if r.Provider != "perplexity" && strings.HasPrefix(r.Model, "perplexity/sonar") { // a gateway's price leaves out its fee
		r.tools = append(r.tools, serverTool{name: "web_search", maxUses: 1})
	}
	if strings.HasPrefix(strings.TrimPrefix(r.Model, "groq/"), "compound") || strings.Contains(r.Model, "sonar-deep-research") {
		r.addServerTool(serverTool{name: "web_search"})
		r.markOpaque(core.OpaqueTurns|core.OpaqueOutput, "a model that runs tools and other models by itself")
	}
}

// presetFallback is the model assumed for a preset's unknown fallbacks. Few OpenRouter
// models are more expensive.
const presetFallback = "anthropic/claude-opus-4.1"

// readPreset accounts for a preset, whose settings the provider stores. If model is
// empty, the preset's name must have a price.
func (r *Request) readPreset(model string) {
	r.Model = cmp.Or(model, r.Model)
	if r.Provider != "openrouter" || model == "" {
		r.markOpaque(core.OpaqueTurns, "a preset, which may add a prompt or tools")
		return
	}
	r.addFallbackModel(presetFallback)
	r.markOpaque(core.OpaqueInput, "a preset, which may add a prompt or a more expensive model")
}

// addWebPlugin holds OpenRouter's fee of $0.004 per result as a number of $0.01
// searches.
func (r *Request) addWebPlugin(results int) {
	r.addServerTool(serverTool{name: "web_search", maxUses: (cmp.Or(results, 5)*2 + 4) / 5})
}

func (r *Request) readOpenRouterTool(kind string, tool value) {
	name, _ := provider.ClassifyTool(kind)
	t, parameters := serverTool{name: name}, tool.getValue("parameters")
	switch t.name {
	case "web_search":
		t.limit = ensureNestedSpans(tool.ensureSpans("parameters"), "max_uses")
	case "web_fetch", "datetime":
	default: // it calls another model
		if !parameters.hasValue("model") {
			r.markOpaque(core.OpaqueAll, "an OpenRouter tool that does not name its model")
		}
		r.addFallbackModel(parameters.getValue("model").getString())
		r.markOpaque(core.OpaqueTurns|core.OpaqueOutput, "an OpenRouter tool that calls another model")
	}
	r.addServerTool(t)
}
