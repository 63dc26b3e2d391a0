package wire

import (
	"cmp"
	"strings"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/internal/provider"
)

// Gemini's Interactions API, as google.golang.org/genai v1.79.1 defines it.

func (r *Request) readInteractionRequest(root value) {
	r.caps = ensureNestedSpans(root.ensureSpans("generation_config"), "max_output_tokens")
	r.setTier(root.getValue("service_tier").getString())
	r.Reasons = root.getValue("generation_config").hasValue("thinking_level")
	r.addSetupParts(root, "tools", "response_format")
	r.addSystemPrompt(root, "system_instruction")
	r.addMessages(root, "input")
	r.readStoredGeminiInput(root)
	if id := root.getValue("previous_interaction_id").getText(); id != "" {
		r.addStoredConversation(id)
	}
	if root.hasValue("agent", "environment") {
		r.markOpaque(core.OpaqueAll, "an agent that the provider runs")
	}
	for output := range root.getItems("response_modalities", "response_format") {
		switch strings.ToLower(cmp.Or(output.getString(), output.getValue("type").getString())) {
		case "image", "audio", "video":
			r.MediaOutput = true
		}
	}
	for tool := range root.getItems("tools") {
		r.HasTools = true
		r.readGeminiTool(tool.getValue("type").getString())
	}
}

// readInteractionEvent reads one event of a stream, or a whole reply.
func (r *Reply) readInteractionEvent(v value) {
	index := v.getMaxCount("index")
	switch kind := v.getValue("event_type").getString(); kind {
	case "step.start":
		r.readInteractionStep(index, v.getValue("step"))
	case "step.delta":
		if delta, call := v.getValue("delta"), r.findToolCall(index); call != nil {
			arguments := delta.getValue("arguments").getString()
			r.countOutput(arguments)
			call.arguments.WriteString(arguments)
		} else if delta.getValue("type").getString() == "text" {
			r.addText(delta.getValue("text").getString())
		}
	case "step.stop": // a client may run the tool on this event
		r.checkToolArguments(index)
	case "interaction.created", "interaction.completed":
		r.readInteraction(v.getValue("interaction"))
		r.done = r.done || kind == "interaction.completed"
	case "error":
		r.recordError(v.getValue("error"))
	case "":
		r.readInteraction(v)
	}
}

func (r *Reply) readInteraction(o value) {
	r.resp.ID, r.resp.Model = cmp.Or(o.getValue("id").getString(), r.resp.ID), cmp.Or(o.getValue("model").getString(), r.resp.Model)
	status := o.getValue("status").getString()
	switch status {
	case "", "queued", "in_progress": // a background interaction continues after this reply
		return
	case "incomplete":
		status = "max_output_tokens"
	}
	r.recordFinishReason(status)
	if !r.req.Stream {
		for step := range o.getItems("steps") {
			r.readInteractionStep(-1, step)
		}
	}
	r.resp.Tier = provider.NormalizeTier(o.getValue("service_tier").getString(), "")
	r.hasFinalUsage = r.readInteractionUsage(o.getValue("usage"))
	r.recordStoredResponse(nil)
}

func (r *Reply) readInteractionStep(index int, step value) {
	switch step.getValue("type").getString() {
	case "model_output":
		for content := range step.getItems("content") {
			r.addText(content.getValue("text").getString())
		}
	case "function_call":
		arguments := step.getValue("arguments").getRaw()
		if arguments == "{}" { // a stream's deltas follow
			arguments = ""
		}
		r.addToolCall(index, step.getValue("id").getString(), step.getValue("name").getString(), arguments)
	case "code_execution_call":
		r.countServerToolCall("code_execution")
	}
}

var interactionUsageFields = geminiUsageFields{
	input: "total_input_tokens", toolInput: "total_tool_use_tokens", output: "total_output_tokens", thoughts: "total_thought_tokens", cached: "total_cached_tokens",
	inputDetails: "input_tokens_by_modality", toolInputDetails: "tool_use_tokens_by_modality", outputDetails: "output_tokens_by_modality", cachedDetails: "cached_tokens_by_modality",
}

func (r *Reply) readInteractionUsage(o value) bool {
	u := interactionUsageFields.parseUsage(o)
	if u.Input == 0 {
		return false
	}
	r.resp.Usage = u
	queries := 0
	for grounding := range o.getItems("grounding_tool_count") {
		queries += grounding.getMaxCount("count")
	}
	r.recordServerToolUses(provider.WebSearch, provider.CountBilledSearches(r.req.Model, queries))
	return true
}
