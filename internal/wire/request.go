package wire

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/core/price"
	"github.com/hardcap-go/hardcap/internal/provider"
)

// Request is a request body as its provider will read it.
type Request struct {
	core.Request
	body string

	// BodyModel is the body's "model", which the path or an alias may override.
	BodyModel string

	// Prediction is predicted output, whose bytes are part of ExtraOutput.
	Prediction string

	// Documents has the JSON of each document block, in the format of Endpoint.API.
	Documents []string

	Endpoint Endpoint

	capFields
	edits          []edit
	tools          []serverTool
	totalToolLimit []fieldSpan // one limit for all server-side tools
	candidateCount int         // replies that the caller gets
	location       string      // the region component of Tier

	opaqueCount           int // calls of markOpaque
	cache                 *RunCache
	storedReasoningTokens int  // the part of ExtraInput that is stored reasoning
	mayTruncateInput      bool // the provider may drop input, so its usage does not bound the conversation
}

// Parse reads the body of a request to an endpoint from [Chat] on. The result shares the
// body's memory, except for the names of models, which outlive it in totals, stops and caches.
func Parse(e Endpoint, body string, cache *RunCache) (*Request, error) {
	doc := &document{texts: cache.newTextCache()}
	root := doc.parseText(body)
	if doc.isInvalid && len(doc.nodes) >= maxNodeCount {
		return nil, fmt.Errorf("its body has over %d JSON values", maxNodeCount)
	} else if !root.isObject() || doc.isInvalid {
		return nil, errors.New("its body is not a valid JSON object")
	}
	defer cache.keepTexts(doc)
	r := &Request{Endpoint: e, body: body, cache: cache}
	r.Provider, r.Layer, r.Stream, r.Prompt = provider.RefineForHost(e.Provider, e.Host), true, e.Stream, make([]core.Part, 0, min(4+len(doc.nodes)/2, 64))
	r.ModelSetting, r.CapSetting = `the request's "model"`, "the request's output cap"
	if e.isRegional {
		r.location, r.Tier = provider.Regional, provider.Regional
	}
	r.readModel(root)
	for v := range root.getValues("stream") {
		r.Stream = v.getBool()
	}
	switch e.API {
	case Chat:
		r.readChatRequest(root)
		r.collectOpenAIDocuments(root)
	case Responses:
		r.readResponsesRequest(root)
		r.collectOpenAIDocuments(root)
	case Messages:
		r.readAnthropicRequest(root)
	case Gemini:
		r.readGeminiRequest(root)
	case Interactions:
		r.readInteractionRequest(root)
	case Converse:
		r.readConverseRequest(root)
	case Ollama:
		r.readOllamaRequest(root)
	default:
		r.readEmbeddingsRequest(root)
	}
	if r.readGatewayFields(root); r.Alias != "" && e.resolveAlias(r.Alias) != r.Model {
		r.Alias = "" // a gateway field has replaced the model
	}
	r.MaxOutput = cmp.Or(r.MaxOutput, getLimit(r.caps))
	if r.MaxOutput == 0 {
		r.DefaultOutput = cmp.Or(e.Correction.MaxOutput, r.DefaultOutput)
	}
	r.candidateCount = max(r.Choices, 1)
	r.checkContextWindow(root)
	return r, nil
}

// WithCorrection returns the request parsed again, for a host that needs correction.
func (r *Request) WithCorrection(correction Correction) *Request {
	e := r.Endpoint
	e.Correction = correction
	corrected, _ := Parse(e, r.body, r.cache) // it was valid before
	corrected.ServerTools = r.ServerTools
	return corrected
}

// NamesModel reports whether a body is a JSON object with a model and some input for it.
func NamesModel(body string) bool {
	o := parseJSON(body)
	return o.getValue("model").getString() != "" && o.hasValue("messages", "message", "input", "inputs", "prompt", "contents", "texts", "documents")
}

// Foreign reports whether the request is for an unrelated service with a similar path:
// the host is unknown, there is no model, and either there is no prompt or the path is
// Ollama's, which always requires a model.
func (r *Request) Foreign() bool {
	return r.Endpoint.Provider == "" && r.Model == "" && (len(r.Prompt) == 0 || r.Endpoint.isOllamaPath)
}

func (r *Request) readModel(root value) {
	e := &r.Endpoint
	r.BodyModel = strings.Clone(root.getValue("model").getText())
	r.Model = cmp.Or(r.BodyModel, e.Model)
	switch {
	case e.Model == "":
		for v := range root.getValues("model") {
			r.addFallbackModel(v.getText())
		}
	case e.API == Gemini, e.API == Messages, e.API == Converse, e.API == Embeddings && e.apiVersion == "":
		r.Model = e.Model
	case e.Model != r.Model && r.isKnownModel(e.Model):
		// Azure routes by deployment name, which need not be a model name.
		r.Model = e.Model
	}
	if e.Alias != "" && (!e.KeepsKnownModel || !r.isKnownModel(r.Model)) {
		r.Model = e.Alias
	}
	if target := e.resolveAlias(r.Model); target != r.Model {
		r.Model, r.Alias = target, r.Model
	}
	if e.isOllamaPath && r.Provider == "" && price.Lookup("", r.Model) == nil {
		r.Provider = "ollama"
	}
}

// isKnownModel reports whether name is an alias or is in the price table.
func (r *Request) isKnownModel(name string) bool {
	return r.Endpoint.resolveAlias(name) != name || price.Lookup(r.Provider, name) != nil
}

func (e *Endpoint) resolveAlias(name string) string {
	if e.Run == nil {
		return name
	}
	return e.Run.ResolveAlias(name)
}

// addFallbackModel records another model for which the provider may bill.
func (r *Request) addFallbackModel(model string) {
	const maxFallbacks = 32
	switch {
	case model == "" || model == r.Model || slices.Contains(r.Fallbacks, model):
	case r.Model == "":
		r.Model = strings.Clone(model)
	case len(r.Fallbacks) == maxFallbacks:
		r.markOpaque(core.OpaqueAll, "more than 32 models")
	default:
		r.Fallbacks = append(r.Fallbacks, strings.Clone(model))
	}
}

// markOpaque records a cost that the request body does not bound. OpaqueReason keeps
// the reason of the most severe flags.
func (r *Request) markOpaque(flags core.Opaque, reason string) {
	if r.opaqueCount++; flags > r.Opaque {
		r.OpaqueReason = reason
	}
	r.Opaque |= flags
}

// HasOnlyDocumentsOpaque reports whether Documents is all that makes the request opaque.
func (r *Request) HasOnlyDocumentsOpaque() bool {
	return len(r.Documents) > 0 && len(r.Documents) == r.opaqueCount
}

// checkContextWindow prevents opaque input from being held at the price table's context
// window when a beta header has extended the window.
func (r *Request) checkContextWindow(root value) {
	if r.Opaque != core.OpaqueInput {
		return
	}
	betas := strings.Join(r.Endpoint.header.Values("Anthropic-Beta"), ",") + r.Endpoint.header.Get("X-Anthropic-Beta") + root.getValue("anthropic_beta").getText()
	if m := price.Lookup(r.Provider, r.Model); strings.Contains(betas, "context-1m") && m != nil && m.ContextWindow < 1_000_000 {
		r.markOpaque(core.OpaqueTurns, r.OpaqueReason+", in a context window of a million tokens")
	}
}

func (r *Request) setTier(service string) {
	if r.Tier = provider.NormalizeTier(service, r.location); r.Tier == "default" {
		r.Tier = ""
	}
}

func (r *Request) readEmbeddingsRequest(root value) {
	r.Embedding, r.Stream = true, false
	r.addMessages(root, "input", "prompt", "content", "requests", "instances", "title")
}

func (r *Request) readOllamaRequest(root value) {
	r.Stream = r.Stream || !root.hasValue("stream")
	r.Reasons = root.hasValue("think") && root.getValue("think").getRaw() != "false"
	r.HasTools = root.hasValue("tools")
	r.caps = ensureNestedSpans(root.ensureSpans("options"), "num_predict")
	r.addSetupParts(root, "tools", "format", "template")
	r.addSystemPrompt(root, "system")
	r.addMessages(root, "context", "messages", "prompt", "suffix")
	for image := range root.getItems("images") {
		r.addImage(image.getText(), "")
	}
}

// GetWrapUpMode returns how a request with tools can become a wrap-up call. Ollama's
// API cannot forbid tool calls, so the tools and their history have to go.
func (r *Request) GetWrapUpMode() core.WrapMode {
	if r.Endpoint.API == Ollama {
		return core.WrapReplace
	}
	return core.WrapAppend
}
