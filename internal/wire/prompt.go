package wire

import (
	"cmp"
	"strings"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/core/price"
	"github.com/hardcap-go/hardcap/internal/provider"
)

// One traversal reads the messages of every API. Unrecognized content counts as text,
// so a new content type increases the input bound.

// maxContentDepth limits the traversal. Deeper JSON is counted as raw text.
const maxContentDepth = 8

func (r *Request) addPart(kind core.PartKind, text string) {
	if text != "" {
		r.Prompt = appendDoubling(r.Prompt, core.Part{Kind: kind, Text: text})
	}
}

func (r *Request) addImage(source, detail string) {
	r.Prompt = append(r.Prompt, core.Part{Kind: core.PartImage, Text: source, Detail: detail})
}

// addSetupParts adds tool definitions and schemas, in the order of names.
func (r *Request) addSetupParts(o value, names ...string) {
	for _, name := range names {
		for v := range o.getValues(name) {
			r.addPart(core.PartSetup, v.getRaw())
		}
	}
}

func (r *Request) addSystemPrompt(o value, names ...string) {
	for v := range o.getValues(names...) {
		r.addPart(core.PartRole, "system")
		r.addContent(v, 0)
	}
}

func (r *Request) addMessages(o value, names ...string) {
	for _, name := range names {
		for list := range o.getValues(name) {
			r.addMessageList(list)
		}
	}
}

func (r *Request) addMessageList(list value) {
	for message := range list.iterateItems {
		if message.isNumber() { // token ids
			r.addPart(core.PartBlob, list.getRaw())
			break
		}
		roleIndex := len(r.Prompt)
		r.addPart(core.PartRole, "user")
		if !message.isObject() {
			r.addContent(message, 0)
		} else if role := r.addBlock(message, 0); role != "" {
			r.Prompt[roleIndex].Text = role
		}
	}
}

func (r *Request) addContent(v value, depth int) {
	switch {
	case !v.isContainer() || depth > maxContentDepth:
		r.addPart(core.PartText, v.getText())
	case v.isObject():
		r.addBlock(v, depth)
	default:
		for item := range v.iterateItems {
			if item.isNumber() {
				r.addPart(core.PartBlob, v.getRaw())
				break
			}
			r.addContent(item, depth+1)
		}
	}
}

// addBlock adds a message or a piece of content, and returns its role if it has one.
func (r *Request) addBlock(o value, depth int) (role string) {
	kind := o.getValue("type").getString()
	r.readCacheControl(o)
	if r.addSpecialBlock(kind, o, depth) {
		return ""
	}
	isTool := isToolBlock(o)
	for m := range o.iterateMembers {
		key, partIndex := m.getKey(), len(r.Prompt)
		switch key {
		case "type", "status", "index", "cache_control", "prompt_cache_breakpoint":
		case "role":
			role = m.getText()
		case "signature", "thoughtSignature", "thought_signature", "encrypted_content", "encrypted_index", "data":
			r.addPart(core.PartBlob, m.getText())
		case "input", "args", "arguments", "response":
			r.addPart(core.PartText, m.getText())
		case "result": // an object is a function's own JSON, whose keys are billed too
			if m.isObject() {
				r.addPart(core.PartText, m.getText())
			} else {
				r.addContent(m, depth+1)
			}
		case "tools":
			r.addPart(core.PartSetup, m.getText())
		case "inlineData", "inline_data", "fileData", "file_data":
			r.addGeminiMedia(key, m)
		case "images":
			for image := range m.iterateItems {
				if image.isObject() {
					image = image.getPath("image_url.url")
				}
				r.addImage(image.getText(), "")
			}
		case "image_url", "audio_url", "video_url", "input_audio", "file_url", "document_url": // in a block of no known type
			if m.exists() {
				r.addSpecialBlock(key, o, depth)
			}
		case "audio":
			if m.isObject() {
				r.addMedia("an earlier audio reply")
			}
		default:
			r.addContent(m, depth+1)
		}
		if isTool {
			labelToolParts(r.Prompt[partIndex:], o, key)
		}
	}
	return role
}

// addSpecialBlock handles the block types that cost more than their text. It reports
// whether the block is fully handled.
func (r *Request) addSpecialBlock(kind string, o value, depth int) bool {
	switch kind {
	case "":
		if depth == 0 && o.countChildren() == 1 && o.hasValue("id") {
			r.markOpaque(core.OpaqueInput, "an item that the provider stores")
		}
	case "image_url", "input_image", "image", "computer_screenshot":
		source := o.getValue("image_url", "source")
		detail := cmp.Or(source.getValue("detail").getString(), o.getValue("detail").getString())
		if source.isObject() {
			source = source.getValue("url", "data")
		}
		r.addImage(source.getText(), detail)
		return true
	case "document":
		source := o.getValue("source")
		if form := source.getValue("type").getString(); form != "text" && form != "content" {
			r.Documents = append(r.Documents, encodeDocumentBlock("document", o, "source", "title", "context", "citations"))
			r.addDocument()
			return true
		}
		for _, text := range []value{o.getValue("title"), o.getValue("context"), source.getValue("data", "content")} {
			r.addContent(text, depth+1)
		}
		return true
	case "file", "input_file", "document_url", "file_url", "container_upload":
		r.addDocument()
		return true
	case "input_audio", "audio", "audio_url", "video", "video_url", "input_video":
		r.addMedia("audio or video")
		return true
	case "tool_reference": // it loads a tool that earlier requests were not billed for
		r.addPart(core.PartSetup, kind)
	case "tool_definition":
		r.addPart(core.PartSetup, o.getValue("definition").getRaw())
		r.readAnthropicTool(o.getValue("definition"))
		return true
	case "additional_tools", "tool_search_output":
		for tool := range o.getItems("tools") {
			r.readOpenAITool(tool)
		}
	case "compaction_trigger":
		r.markOpaque(core.OpaqueTurns, "server-side compaction")
	case "reasoning":
		if o.hasValue("id") && o.getValue("encrypted_content").getString() == "" && o.getValue("content").countChildren() == 0 && !o.getValue("content").isString() {
			r.addStoredReasoning(o.getValue("id").getText())
		}
	case "item_reference", "image_generation_call", "web_search_call", "file_search_call", "code_interpreter_call":
		r.markOpaque(core.OpaqueInput, "an item that the provider stores")
	}
	return false
}

func (r *Request) addGeminiMedia(key string, o value) {
	switch mime := o.getValue("mimeType", "mime_type").getString(); {
	case o.countChildren() == 0:
	case strings.HasPrefix(mime, "image/"):
		r.addImage(o.getValue("data").getText(), "")
	case strings.HasPrefix(mime, "text/") && o.hasValue("data"):
		r.addPart(core.PartBlob, o.getValue("data").getText())
	case mime == "application/pdf":
		r.Documents = append(r.Documents, `{"`+key+`":`+o.getRaw()+`}`)
		r.addDocument()
	default:
		r.addMedia("a file, audio or video")
	}
}

// encodeDocumentBlock returns a block of blockType with the members of o that are billed.
func encodeDocumentBlock(blockType string, o value, billedNames ...string) string {
	pieces := []string{`{"type":"` + blockType + `"`}
	for _, name := range billedNames {
		if o.hasValue(name) {
			pieces = append(pieces, `,"`+name+`":`, o.getValue(name).getRaw())
		}
	}
	return strings.Join(append(pieces, "}"), "")
}

func (r *Request) addDocument() {
	r.markOpaque(core.OpaqueInput, "a document")
	if r.Provider == "openrouter" {
		r.markOpaque(core.OpaqueTurns, "a document that OpenRouter may parse for a fee by the page")
		r.addServerTool(serverTool{name: "file_parser", maxUses: 1})
	}
}

func (r *Request) addMedia(reason string) {
	r.Media = true
	r.markOpaque(core.OpaqueInput, reason)
}

func (r *Request) readCacheControl(o value) {
	for v := range o.getValues("cache_control", "prompt_cache_breakpoint", "prompt_cache_options") {
		r.Cache = max(r.Cache, price.Cache5m)
		for ttl := range v.getValues("ttl") {
			r.Cache = max(r.Cache, provider.ParseCacheTTL(ttl.getString()))
		}
	}
}
