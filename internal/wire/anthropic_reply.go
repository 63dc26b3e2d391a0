package wire

import (
	"cmp"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/internal/provider"
)

// readAnthropicEvent reads a complete message or one stream event.
func (r *Reply) readAnthropicEvent(v value) {
	switch v.getValue("type").getString() {
	case "content_block_delta":
		delta := v.getValue("delta")
		if text := delta.getValue("text"); text.exists() {
			r.addText(text.getString())
		} else if c := r.findToolCall(v.getMaxCount("index")); c != nil {
			arguments := delta.getValue("partial_json").getString()
			r.countOutput(arguments)
			c.arguments.WriteString(arguments)
		} else {
			r.countOutput(delta.getValue("thinking").getString())
		}
	case "content_block_start":
		r.readContentBlock(v.getMaxCount("index"), v.getValue("content_block"))
	case "content_block_stop": // a client may run the tool on this event
		r.checkToolArguments(v.getMaxCount("index"))
	case "message_start":
		r.readAnthropicMessage(v.getValue("message"))
	case "message_delta":
		r.recordFinishReason(v.getPath("delta.stop_reason").getString())
		r.hasFinalUsage = r.readAnthropicUsage(v.getValue("usage")) && r.finishCount > 0
		r.waiveFreeRefusal(v.getPath("delta.stop_details"), v.getValue("usage"))
	case "message_stop":
		r.done = true
	case "error":
		r.recordError(v.getValue("error"))
	case "message", "":
		r.recordError(v.getValue("error"))
		r.hasFinalUsage = r.readAnthropicMessage(v)
		r.waiveFreeRefusal(v.getValue("stop_details"), v.getValue("usage"))
	}
}

// waiveFreeRefusal sets the cost to zero if the message is a refusal that is not billed.
// Its usage has tokens either way.
func (r *Reply) waiveFreeRefusal(stopDetails, usage value) {
	if r.resp.FinishReason != "refusal" || r.hasContent || r.hasText() || r.resp.Usage.Billed {
		return
	}
	// stopDetails describes only the last of several iterations.
	if usage.getValue("iterations").countChildren() <= 1 && provider.IsFreeRefusal(r.req.Provider, stopDetails.getValue("category").getString()) {
		r.resp.Usage.Cost, r.resp.Usage.Billed = 0, true
	}
}

func (r *Reply) readAnthropicMessage(o value) (hasUsage bool) {
	r.resp.ID, r.resp.Model = o.getValue("id").getString(), o.getValue("model").getString()
	r.recordFinishReason(o.getValue("stop_reason").getString())
	for block := range o.getItems("content") {
		r.readContentBlock(-1, block)
	}
	return r.readAnthropicUsage(o.getValue("usage"))
}

func (r *Reply) readContentBlock(index int, block value) {
	kind := block.getValue("type").getString()
	r.hasContent = r.hasContent || kind != "text"
	switch kind {
	case "text":
		r.text.WriteString(block.getValue("text").getString())
	case "tool_use":
		input := block.getValue("input").getRaw()
		if input == "{}" { // in a stream the input follows
			input = ""
		}
		r.addToolCall(index, block.getValue("id").getString(), block.getValue("name").getString(), input)
	case "mcp_tool_use":
		r.countServerToolCall("mcp")
	case "server_tool_use":
		switch name := block.getValue("name").getString(); name {
		case "web_search", "web_fetch": // the usage counts those that were billed
		case "bash_code_execution", "text_editor_code_execution":
			r.countServerToolCall("code_execution")
		default:
			r.countServerToolCall(name)
		}
	}
}

// readAnthropicUsage reads cumulative usage, of which an event may report only some
// fields. It reports whether o is a usage object.
func (r *Reply) readAnthropicUsage(o value) bool {
	if !o.isObject() {
		return false
	}
	u := mergeAnthropicUsage(o, r.resp.Usage)
	// The totals exclude compaction and other models, which "iterations" lists.
	var primaryUsage core.Usage
	var others map[string]core.Usage
	for iteration := range o.getItems("iterations") {
		model, usage := iteration.getValue("model").getString(), mergeAnthropicUsage(iteration, core.Usage{})
		if iteration.getValue("type").getString() == "fallback_message" && model != "" {
			r.resp.Model = r.req.Model // the other iterations ran on the requested model
		}
		if model == "" || model == r.req.Model || model == r.resp.Model {
			primaryUsage = addUsage(primaryUsage, usage)
			continue
		}
		if others == nil {
			others = map[string]core.Usage{}
		}
		others[model] = addUsage(others[model], usage)
	}
	if primaryUsage.Input > 0 {
		primaryUsage.Reasoning = min(u.Reasoning, primaryUsage.Output)
		u, r.resp.Others = primaryUsage, others
	}
	u.Cost, u.Billed = r.readCost(o)
	r.resp.Usage = u
	r.hasCacheTTLs = r.hasCacheTTLs || o.hasValue("cache_creation")
	r.resp.CacheUsageMissing = u.CacheWrite > 0 && !r.hasCacheTTLs
	tools := o.getValue("server_tool_use")
	r.recordServerToolUses("web_search", tools.getMaxCount("web_search_requests"))
	r.recordServerToolUses("web_fetch", tools.getMaxCount("web_fetch_requests"))

	if o.hasValue("speed", "inference_geo") {
		speed, location := o.getValue("speed").getString(), cmp.Or(o.getValue("inference_geo").getString(), r.req.location)
		if speed == "" && r.req.Tier != r.req.location { // fast mode was requested, and the response does not contradict it
			speed = "fast"
		}
		if r.req.Endpoint.isRegional {
			location = r.req.location
		}
		r.resp.Tier = provider.NormalizeTier(speed, location)
	}
	return true
}

// mergeAnthropicUsage returns u updated with the counts in o. Anthropic's input_tokens
// excludes cached tokens.
func mergeAnthropicUsage(o value, u core.Usage) core.Usage {
	uncachedInput := u.Input - u.CacheRead - u.CacheWrite
	u.CacheRead = max(u.CacheRead, o.getMaxCount("cache_read_input_tokens"))
	u.CacheWrite = max(u.CacheWrite, o.getMaxCount("cache_creation_input_tokens"))
	u.CacheWrite1h = max(u.CacheWrite1h, o.getValue("cache_creation").getMaxCount("ephemeral_1h_input_tokens"))
	if !o.hasValue("input_tokens") {
		u.Input = uncachedInput + u.CacheRead + u.CacheWrite
	} else if total := o.getMaxCount("input_tokens") + u.CacheRead + u.CacheWrite; o.getMaxCount("input_tokens") > 0 || total > u.Input {
		u.Input = total // some hosts report the cache counts late, with input_tokens 0
	}
	u.Output = max(u.Output, o.getMaxCount("output_tokens"))
	u.Reasoning = max(u.Reasoning, o.getValue("output_tokens_details").getMaxCount("thinking_tokens"))
	return u
}

func addUsage(a, b core.Usage) core.Usage {
	return core.Usage{
		Input: a.Input + b.Input, Output: a.Output + b.Output,
		CacheRead: a.CacheRead + b.CacheRead, CacheWrite: a.CacheWrite + b.CacheWrite, CacheWrite1h: a.CacheWrite1h + b.CacheWrite1h,
	}
}
