package wire

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/internal/jsoncheck"
	"github.com/hardcap-go/hardcap/internal/provider"
)

// readChatChunk reads a chat completion or one of its chunks.
func (r *Reply) readChatChunk(v value) {
	r.resp.ID, r.resp.Model = cmp.Or(r.resp.ID, v.getValue("id").getString()), cmp.Or(v.getValue("model").getString(), r.resp.Model)
	r.resp.Tier = cmp.Or(provider.NormalizeTier(v.getValue("service_tier").getString(), ""), r.resp.Tier)
	r.recordError(v.getValue("error"))
	usage := cmp.Or(v.getValue("usage"), v.getValue("x_groq").getValue("usage"))
	for choice := range v.getItems("choices") {
		r.recordFinishReason(choice.getValue("finish_reason").getString())
		if message := cmp.Or(choice.getValue("delta"), choice.getValue("message")); choice.getMaxCount("index") == 0 {
			r.readChatMessage(message)
		} else {
			r.countOutput(message.getValue("content").getString())
		}
		usage = cmp.Or(usage, choice.getValue("usage")) // as Moonshot reports it
	}
	// Some hosts report usage so far with every chunk.
	if r.readOpenAIUsage(usage) {
		r.hasFinalUsage = r.Finished() || !r.req.Stream
		for _, t := range r.req.tools {
			r.recordServerToolUses(t.name, min(t.maxUses, 1))
		}
	}
}

func (r *Reply) readChatMessage(message value) {
	for part := range message.getItems("content") {
		if part.isObject() {
			part = part.getValue("text")
		}
		r.addText(part.getString())
	}
	for call := range message.getItems("tool_calls") {
		r.readChatToolCall(call.getMaxCount("index"), call.getValue("id").getString(), call.getValue("function"))
	}
	if functionCall := message.getValue("function_call"); functionCall.isObject() {
		r.readChatToolCall(0, "", functionCall)
	}
	reasoning := "" // some hosts send it under two names
	for v := range message.getValues("reasoning_content", "reasoning", "thinking") {
		reasoning = cmp.Or(reasoning, v.getString())
	}
	r.countOutput(reasoning)
}

func (r *Reply) readChatToolCall(index int, id string, function value) {
	name, arguments := function.getValue("name").getString(), function.getValue("arguments").getText()
	r.countOutput(arguments)
	if c := r.findToolCall(index); c != nil && (name == "" || id != "" && id == c.id) {
		c.arguments.WriteString(arguments)
	} else {
		r.addToolCall(index, id, name, arguments)
	}
}

// readOpenAIUsage reads the usage of chat completions, responses or embeddings, and
// reports whether there was any.
func (r *Reply) readOpenAIUsage(o value) bool {
	if !o.isObject() {
		return false
	}
	in := o.getValue("prompt_tokens_details", "input_tokens_details")
	out := o.getValue("completion_tokens_details", "output_tokens_details")
	u := core.Usage{
		Input: o.getMaxCount("prompt_tokens", "input_tokens"), Output: o.getMaxCount("completion_tokens", "output_tokens"),
		CacheRead:  max(in.getMaxCount("cached_tokens"), o.getMaxCount("cached_tokens", "num_cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")),
		CacheWrite: max(in.getMaxCount("cache_write_tokens", "cache_creation_input_tokens"), o.getMaxCount("cache_creation_input_tokens")),
		InputAudio: in.getMaxCount("audio_tokens"), InputImage: in.getMaxCount("image_tokens"), InputVideo: in.getMaxCount("video_tokens"),
		OutputAudio: out.getMaxCount("audio_tokens"), OutputImage: out.getMaxCount("image_tokens"), Reasoning: out.getMaxCount("reasoning_tokens"),
	}
	u = provider.NormalizeUsage(u, o.getMaxCount("total_tokens"))
	if u.Cost, u.Billed = r.readCost(o); u.Input+u.Output == 0 && !u.Billed {
		return false
	}
	if u.CacheWrite > 0 {
		writes := r.headerCacheWrites
		if ttls := in.getValue("cache_write_tokens_details"); ttls.isObject() {
			writes = cacheWrites{ttls.getMaxCount("ttl_30m_tokens"), ttls.getMaxCount("ttl_12h_tokens")}
		}
		u.CacheWrite1h, r.resp.CacheUsageMissing = writes.longLived, writes == cacheWrites{}
	}
	r.resp.Usage = u
	r.recordServerToolUses("web_search", o.getValue("server_tool_use_details", "server_tool_use").getMaxCount("web_search_requests"))
	xai := o.getValue("server_side_tool_usage_details")
	r.recordServerToolUses("web_search", xai.getMaxCount("web_search_calls")+xai.getMaxCount("x_search_calls"))
	return true
}

// cacheWrites is the tokens that a call wrote to the cache, by lifetime.
type cacheWrites struct{ shortLived, longLived int }

// ReadHeader reads the usage in the response's header. Call it before reading the body.
func (r *Reply) ReadHeader(header http.Header) {
	if shortLived, longLived := header.Get("Msh-Usage-Cache-Write-Tokens-5m"), header.Get("Msh-Usage-Cache-Write-Tokens-1h"); shortLived+longLived != "" { // Moonshot
		r.headerCacheWrites = cacheWrites{parseJSON(shortLived).getCount(), parseJSON(longLived).getCount()}
	}
}

// readCost returns the provider's own charge, if it is known to report one and has.
func (r *Reply) readCost(usage value) (core.Money, bool) {
	path, unitsPerDollar := provider.GetCostField(r.req.Provider)
	if path == "" {
		return 0, false
	}
	cost := usage.getPath(path)
	dollars := cost.getFloat() / unitsPerDollar
	if usage.getValue("is_byok").getBool() { // cost is the gateway's fee; the upstream provider bills the rest
		upstream := cmp.Or(usage.getPath("cost_details.upstream_inference_cost").getFloat(), usage.getValue("market_cost").getFloat())
		if dollars += upstream; upstream <= 0 {
			return 0, false
		}
	}
	if money := core.USD(dollars); cost.isNumber() && money >= 0 {
		return money, true
	}
	return 0, false
}

// readResponsesEvent reads a response or one of its events.
func (r *Reply) readResponsesEvent(v value) {
	switch kind := v.getValue("type").getString(); kind {
	case "response.output_text.delta":
		r.addText(v.getValue("delta").getString())
	case "response.function_call_arguments.delta", "response.reasoning_text.delta":
		r.countOutput(v.getValue("delta").getString())
	case "response.function_call_arguments.done":
		arguments := v.getValue("arguments").getString()
		r.truncated = r.truncated || arguments != "" && !jsoncheck.IsValid(arguments)
	case "response.output_item.done":
		r.truncated = r.truncated || v.getPath("item.status").getString() == "incomplete"
	case "response.created", "response.completed", "response.incomplete", "response.failed", "response.done":
		r.readResponseObject(v.getValue("response"))
		r.done = r.done || kind != "response.created"
	case "error":
		if inner := v.getValue("error"); inner.isObject() {
			v = inner
		}
		r.recordError(v)
	case "", "response":
		r.readResponseObject(v)
	}
}

func (r *Reply) readResponseObject(o value) {
	r.resp.ID, r.resp.Model = cmp.Or(o.getValue("id").getString(), r.resp.ID), cmp.Or(o.getValue("model").getString(), r.resp.Model)
	r.recordError(o.getValue("error"))
	status := o.getValue("status").getString()
	if status == "queued" || status == "in_progress" { // a background response continues after this reply
		return
	}
	r.resp.Tier = provider.NormalizeTier(o.getValue("service_tier").getString(), "")
	r.recordFinishReason(cmp.Or(o.getValue("incomplete_details").getValue("reason").getString(), status))
	r.hasFinalUsage = r.readOpenAIUsage(o.getValue("usage"))
	streamed := r.hasText()
	var reasoningIDs []string
	for item := range o.getItems("output") {
		switch item.getValue("type").getString() {
		case "reasoning":
			reasoningIDs = append(reasoningIDs, item.getValue("id").getString())
		case "message":
			for part := range item.getItems("content") {
				if !streamed {
					r.text.WriteString(part.getValue("text").getString())
				}
			}
		case "function_call", "custom_tool_call":
			r.addToolCall(0, item.getValue("call_id").getString(), item.getValue("name").getString(), item.getValue("arguments", "input").getString())
		default:
			if tool, ok := strings.CutSuffix(item.getValue("type").getString(), "_call"); ok && r.req.ServerTools[tool] > 0 &&
				!provider.IsFreeToolAction(tool, item.getValue("action").getValue("type").getString()) {
				r.countServerToolCall(tool)
			}
		}
	}
	r.recordStoredResponse(reasoningIDs)
}
