package wire

import (
	"strings"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/internal/partlabel"
	"github.com/hardcap-go/hardcap/internal/provider"
)

func (r *Request) readConverseRequest(root value) {
	r.Stream = r.Endpoint.Stream
	r.caps = ensureNestedSpans(root.ensureSpans("inferenceConfig"), "maxTokens")
	r.setTier(root.getValue("serviceTier").getValue("type").getString())

	modelFields := root.getValue("additionalModelRequestFields")
	thinking := modelFields.getValue("thinking", "reasoning_config", "reasoningConfig")
	r.Thinking = thinking.getMaxCount("budget_tokens")
	r.Reasons = thinking.hasValue("type") && thinking.getValue("type").getString() != "disabled"

	r.addSetupParts(root, "toolConfig", "outputConfig")
	r.addSetupParts(modelFields, "tools", "output_config")
	for tool := range modelFields.getItems("tools") {
		r.readAnthropicTool(tool)
	}
	for tool := range root.getValue("toolConfig").getItems("tools") {
		r.HasTools = true
		if systemTool := tool.getValue("systemTool"); systemTool.isObject() {
			r.addServerTool(serverTool{name: systemTool.getValue("name").getString()})
		} else if cachePoint := tool.getValue("cachePoint"); cachePoint.isObject() {
			r.readCachePoint(cachePoint)
		}
	}
	if root.hasValue("system") {
		r.addPart(core.PartRole, "system")
		r.addConverseBlocks(root.getValue("system"), 0)
	}
	for message := range root.getItems("messages") {
		r.addPart(core.PartRole, message.getValue("role").getString())
		r.addConverseBlocks(message.getValue("content"), 0)
	}
	if root.hasValue("promptVariables") || strings.Contains(r.Endpoint.Model, ":prompt/") {
		r.markOpaque(core.OpaqueInput, "a prompt that the provider stores")
	}
	r.checkContextWindow(modelFields)
}

func (r *Request) readCachePoint(cachePoint value) {
	r.Cache = max(r.Cache, provider.ParseCacheTTL(cachePoint.getValue("ttl").getString()))
}

// addConverseBlocks adds content blocks, each an object whose key names its type.
func (r *Request) addConverseBlocks(blocks value, depth int) {
	for block := range blocks.iterateItems {
		for v := range block.iterateMembers {
			switch key := v.getKey(); {
			case !v.exists():
			case key == "cachePoint":
				r.readCachePoint(v)
			case key == "image":
				r.addImage(v.getPath("source.bytes").getText(), "")
			case key == "guardContent" && depth == 0:
				r.addConverseBlocks(v, depth+1)
			case key == "document" && !v.getPath("source.text").exists() && !v.getPath("source.content").exists():
				r.addConverseDocument(v)
			case key == "video", key == "audio":
				r.addMedia("audio or video")
			case key == "toolUse":
				r.addToolPart(partlabel.ToolID, v.getValue("toolUseId"))
				r.addToolPart(partlabel.ToolName, v.getValue("name"))
				r.addToolPart(partlabel.ToolArguments, v.getValue("input"))
			case key == "toolResult" && depth == 0:
				r.addToolPart(partlabel.ToolID, v.getValue("toolUseId"))
				partIndex := len(r.Prompt)
				r.addConverseBlocks(v.getValue("content"), depth+1)
				labelToolParts(r.Prompt[partIndex:], value{}, "content")
			case key == "json":
				r.addPart(core.PartText, v.getText())
			default:
				r.addContent(v, depth+1)
			}
		}
	}
}

// addConverseDocument bounds an inline plain-text document by its size. Any other
// document is opaque.
func (r *Request) addConverseDocument(document value) {
	format, data := document.getValue("format").getString(), document.getPath("source.bytes")
	if data.exists() && (format == "txt" || format == "md") {
		r.addPart(core.PartBlob, data.getText())
		r.addContent(document.getValue("name"), 1)
		r.addContent(document.getValue("context"), 1)
	} else {
		r.addDocument()
	}
}

func (r *Request) addToolPart(label string, v value) {
	if text := v.getText(); text != "" {
		r.Prompt = append(r.Prompt, core.Part{Kind: core.PartText, Text: text, Detail: label})
	}
}

// readConverseReply reads a response that is not streamed.
func (r *Reply) readConverseReply(v value) {
	for block := range v.getPath("output.message.content").iterateItems {
		r.text.WriteString(block.getValue("text").getString())
		r.readConverseToolUse(-1, block.getValue("toolUse"))
	}
	r.recordFinishReason(v.getValue("stopReason").getString())
	r.readConverseMetadata(v)
}

// readConverseEvent reads one event of ConverseStream.
func (r *Reply) readConverseEvent(eventType string, v value) {
	index := v.getMaxCount("contentBlockIndex")
	switch eventType {
	case "contentBlockStart":
		r.readConverseToolUse(index, v.getPath("start.toolUse"))
	case "contentBlockDelta":
		delta := v.getValue("delta")
		if text := delta.getValue("text"); text.exists() {
			r.addText(text.getString())
		} else if c := r.findToolCall(index); c != nil {
			arguments := delta.getPath("toolUse.input").getString()
			r.countOutput(arguments)
			c.arguments.WriteString(arguments)
		} else {
			r.countOutput(delta.getPath("reasoningContent.text").getString())
		}
	case "contentBlockStop": // a client may run the tool on this event
		r.checkToolArguments(index)
	case "messageStop":
		r.recordFinishReason(v.getValue("stopReason").getString())
	case "metadata":
		r.readConverseMetadata(v)
		r.done = r.hasFinalUsage && r.finishCount > 0
	}
}

func (r *Reply) readConverseToolUse(index int, toolUse value) {
	if toolUse.getValue("type").getString() == "server_tool_use" {
		r.countServerToolCall(toolUse.getValue("name").getString())
	} else if toolUse.isObject() {
		r.addToolCall(index, toolUse.getValue("toolUseId").getString(), toolUse.getValue("name").getString(), toolUse.getValue("input").getRaw())
	}
}

// readConverseMetadata reads the usage, whose inputTokens excludes both cache counts.
func (r *Reply) readConverseMetadata(v value) {
	usage := v.getValue("usage")
	if !usage.hasValue("inputTokens") {
		return
	}
	u := core.Usage{Output: usage.getMaxCount("outputTokens"), CacheRead: usage.getMaxCount("cacheReadInputTokens"), CacheWrite: usage.getMaxCount("cacheWriteInputTokens")}
	u.Input = usage.getMaxCount("inputTokens") + u.CacheRead + u.CacheWrite
	r.resp.CacheUsageMissing = u.CacheWrite > 0
	for detail := range usage.getItems("cacheDetails") {
		if r.resp.CacheUsageMissing = false; detail.getValue("ttl").getString() == "1h" {
			u.CacheWrite1h = min(u.CacheWrite1h+detail.getMaxCount("inputTokens"), u.CacheWrite)
		}
	}
	r.resp.Usage, r.hasFinalUsage = u, true
	r.resp.Tier = provider.NormalizeTier(v.getPath("serviceTier.type").getString(), "")
}
