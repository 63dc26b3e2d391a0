package einobudget

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/callbacks"
	"github.com/cloudwego/eino/components/embedding"
	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/compose"
	"github.com/cloudwego/eino/schema"
	"github.com/tidwall/gjson"

	"github.com/hardcap-go/hardcap/adapters/einobudget/internal/introspect"
	"github.com/hardcap-go/hardcap/adapters/tiktoken"
	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/core/price"
	"github.com/hardcap-go/hardcap/internal/prompt"
	"github.com/hardcap-go/hardcap/internal/provider"

	"github.com/hardcap-go/hardcap/internal/wire"
)

// isFromClient reports whether a model fired the callback itself. For one that
// fires none, eino passes the bare messages.
func isFromClient(input any) bool {
	_, isChat := input.(*model.CallbackInput)
	_, isAgentic := input.(*model.AgenticCallbackInput)
	return isChat || isAgentic
}

// unwrappedCall is a call of a model that is not wrapped.
type unwrappedCall[M message] struct {
	*startedComponent
	session     *session
	clientType  string            // empty for a model that fires no callbacks
	enclosing   *startedComponent // the custom model that makes the call, or nil
	getsOptions bool              // the graph's call options reach it
	req         core.Request
	record      *record
	body        bodyGuard
	headerTier  atomic.Pointer[string] // of a client that hides its body
	ctx         context.Context
	cancel      context.CancelCauseFunc
}

// Keys of what replies have shown about models.
type (
	searchesKey struct{ model string }        // among a run's values: it has server-side search
	unnamedKey  struct{ typ, address string } // among a guard's: it has no name, and makes calls of its own
)

func (h *callbackHandler) startModel(ctx context.Context, s *session, c *startedComponent, input any) context.Context {
	clientType := ""
	if isFromClient(input) {
		clientType = cmp.Or(orZero(c.info).Type, "unknown")
	}
	if in := model.ConvCallbackInput(input); in != nil {
		call := &unwrappedCall[*schema.Message]{startedComponent: c, session: s, clientType: clientType}
		return call.start(ctx, in.Messages, model.Options{Model: new(orZero(in.Config).Model), MaxTokens: new(orZero(in.Config).MaxTokens), Tools: in.Tools})
	}
	in, call := orZero(model.ConvAgenticCallbackInput(input)), &unwrappedCall[*schema.AgenticMessage]{startedComponent: c, session: s, clientType: clientType}
	return call.start(ctx, in.Messages, model.Options{Model: new(orZero(in.Config).Model), MaxTokens: new(orZero(in.Config).MaxTokens), Tools: in.Tools})
}

// start admits the call from what its callback has shown.
func (c *unwrappedCall[M]) start(ctx context.Context, in []M, shown model.Options) context.Context {
	h, run := c.handler, c.session.run
	if token, ok := ctx.Value(admissionTokenKey{}).(*admissionToken); ok && token.coversCallback(c.clientType, *shown.Model) {
		return ctx
	}
	if enclosing, ok := ctx.Value(startedKey{}).(*startedComponent); ok && enclosing.innerStreams != nil {
		c.enclosing = enclosing
	}
	c.getsOptions = h.isOwnNode(compose.GetCurrentAddress(ctx)) && ctx.Value(lambdaKey{}) != h
	c.describe(ctx, in, &shown)

	c.ctx, c.cancel = context.WithCancelCause(ctx)
	err := c.session.refuseRepeat(c.record, c.req.Model)
	if err == nil {
		c.ctx, c.body.call, err = run.BeforeModel(c.ctx, &c.req)
	}
	if c.onEnd, c.onStream = c.endWhole, c.endStream; err != nil {
		if c.cancel(err); c.getsOptions && c.enclosing == nil { // a custom model may call its client on another goroutine
			refuseByPanic(ctx, c.info, err)
		}
		return c.ctx
	}
	id := introspect.GetCallbacksID(ctx)
	h.bodyGuards.Store(id, &c.body)
	c.ctx, c.innerStreams = c.body.call.Watch(c.ctx), new(sync.WaitGroup)
	if c.getsOptions && slices.Contains(openAITypes, c.clientType) {
		c.ctx = c.body.capField.TraceHeaders(c.ctx, run, c.req.Model)
	} else if c.clientType == "Claude" {
		c.ctx = httptrace.WithClientTrace(c.ctx, &httptrace.ClientTrace{WroteHeaderField: func(name string, values []string) {
			if tier := provider.GetHeaderTier(name, values); tier != "" {
				c.headerTier.Store(&tier)
			}
		}})
	}
	context.AfterFunc(c.ctx, func() { h.bodyGuards.CompareAndDelete(id, &c.body) })
	return c.ctx
}

func (c *unwrappedCall[M]) describe(ctx context.Context, in []M, shown *model.Options) {
	h, run, req := c.handler, c.session.run, &c.req
	*req = describeMessages(in, shown, false)
	c.record = newRecord(ctx, req.Prompt, core.ToolCall{})
	c.session.addOfferedTools(shown.Tools)
	if req.Provider = h.provider; c.clientType == "Ollama" || c.clientType == "OpenRouter" {
		req.Provider = strings.ToLower(c.clientType)
	}
	c.body.run, c.body.hints, c.body.dropsCap = run, h.getHints(), h.outputCap > 0 && req.MaxOutput == h.outputCap
	c.body.hints.Provider, req.CacheHidden = req.Provider, c.clientType == "Claude" && req.Cache == price.NoCache
	if name := run.ResolveAlias(req.Model); !provider.IsCappedByMaxTokens(cmp.Or(req.Provider, provider.InferHost(name)), name) {
		req.MaxOutput = 0
	}
	if c.getsOptions {
		h.applyGraphOptions(req, c.clientType)
	} else {
		if described := c.describeADKModel(ctx, in, shown); described != nil {
			*req = described.Request
		}
		req.CapSetting = "einobudget.Model, since einobudget.WithOutputCap reaches only the graph's own model nodes"
	}
	if req.Model, req.FixedCap = cmp.Or(req.Model, h.name), true; run.LoadOrStoreValue(searchesKey{req.Model}, nil) != nil {
		req.Opaque, req.OpaqueReason = req.Opaque|core.OpaqueTurns, "the server-side tool web_search"
	}
	// The payload modifier admits an OpenAI-compatible client's call. A model that shows no
	// name may only pass the call on to guarded ones.
	_, makesOwnCalls := run.GuardValues().Load(unnamedKey{orZero(c.info).Type, c.record.address.String()})
	req.Deferred = c.getsOptions && slices.Contains(openAITypes, c.clientType) || req.Model == "" && !makesOwnCalls || h.isImplicit ||
		slices.Contains(httpClientTypes, c.clientType) && needsTransport(req)
}

// httpClientTypes lists the clients that send with net/http and the call's context, so
// that a deferred call is admitted before its request is written.
var httpClientTypes = append([]string{"Claude", "Gemini", "Ark", "Ollama"}, openAITypes...)

// needsTransport reports whether a transport in the client would hold much less for req
// than a callback: it can set an output cap, and count a document or a long prompt. For
// Ollama, only the connection shows whether the model is local and free.
func needsTransport(req *core.Request) bool {
	const longPromptBytes = 8 << 10
	promptBytes := 0
	for _, part := range req.Prompt {
		promptBytes += len(part.Text)
	}
	return req.Provider == "ollama" || req.MaxOutput == 0 || req.Opaque == core.OpaqueInput || promptBytes > longPromptBytes
}

// describeADKModel returns the request of an ADK agent that has no middleware. It is nil
// if the callback is of another model, which a tool or a summarizer calls.
func (c *unwrappedCall[M]) describeADKModel(ctx context.Context, in []M, shown *model.Options) *wire.Request {
	adkModel, _ := introspect.GetADKModel[M](ctx)
	if t := newTarget(adkModel, []Option{WithProvider(c.handler.provider)}); t.isClient && c.clientType != "" {
		if described := t.describeRequest(ctx, in, []model.Option{model.WithTools(shown.Tools)}); described != nil && cmp.Or(described.Alias, described.Model) == *shown.Model {
			if described.Freeze(); *shown.MaxTokens == 0 || *shown.MaxTokens == described.MaxOutput {
				return described
			}
		}
	}
	return nil
}

func (c *unwrappedCall[M]) endWhole(output any, err error) {
	r := &reply[M]{body: &c.body}
	_ = r.addOutput(output, nil)
	if metadata := toChatMessage(cmp.Or(r.chunks...)).Extra["gemini_ground_metadata"]; metadata != nil {
		encoded, _ := json.Marshal(metadata)
		if queries := int(gjson.GetBytes(encoded, "webSearchQueries.#").Int()); queries > 0 {
			r.usage.WebSearches = provider.CountBilledSearches(c.req.Model, queries)
			c.session.run.LoadOrStoreValue(searchesKey{c.req.Model}, true)
		}
	}
	c.settle(r, err)
}

// endStream reads the callback's copy of the stream beside the graph.
func (c *unwrappedCall[M]) endStream(output *schema.StreamReader[callbacks.CallbackOutput]) {
	r := &reply[M]{body: &c.body, onOpen: func() {}, expectsFinish: isWellKnownClient(c.clientType),
		skipsExtra: c.clientType != "" || hasSegment(c.record.address, adk.AddressSegmentAgent)}
	var chunkCount atomic.Int64
	readAll := func() (*reply[M], error) {
		return r, forEachChunk(output, func(chunk callbacks.CallbackOutput) error {
			chunkCount.Add(1)
			return r.addOutput(chunk, c.body.call)
		})
	}
	if c.body.call == nil {
		c.settle(readAll())
		return
	}
	open := &openStream{cancel: func() {}, isCopy: true}
	if open.isShadow.Store(c.body.call.Shadow); !c.handler.readToEnd {
		open.cancel = func() { c.cancel(nil) }
	}
	untrack := c.session.trackStream(open)
	if c.enclosing != nil {
		c.enclosing.innerStreams.Add(1)
	}
	go func() {
		defer untrack()
		// The graph can finish while this copy has a backlog, which ends with the usage.
		const minBacklogChunks = 50 // in one grace period; a live stream is slower
		r, err := runWhileBusy(c.ctx, readAll, func() bool { return chunkCount.Swap(0) >= minBacklogChunks })
		c.innerStreams.Wait()
		if toolCalls := c.settle(cmp.Or(r, &reply[M]{}), err); c.enclosing != nil {
			c.enclosing.innerStreams.Done()
		} else {
			c.session.markSettled(toolCalls)
		}
	}()
}

// settle charges the call and returns the tool calls that it asked for.
func (c *unwrappedCall[M]) settle(r *reply[M], err error) []core.ToolCall {
	defer c.cancel(nil)
	run, resp := c.session.run, r.describe(err)
	toolCalls := resp.ToolCalls
	if c.req.Tier == "" { // or else the request has been read
		resp.Tier = cmp.Or(resp.Tier, orZero(c.headerTier.Load()))
	}
	if provider.IsTruncated(resp.FinishReason) {
		resp.ToolCalls = nil // they will not run
	}
	if c.body.call == nil && resp.Started { // it was refused, but its client ignores the context
		run.Escaped(c.ctx, &c.req, resp)
	} else if err = run.AfterModel(c.body.call, resp); err == nil {
		saveReply(c.session, c.record, r.whole)
	} else if stop, ok := errors.AsType[*core.Stop](err); ok && stop.Reason == core.ReasonUnpricedModel && stop.Name == "" {
		run.GuardValues().Store(unnamedKey{orZero(c.info).Type, c.record.address.String()}, true)
	}
	return toolCalls
}

// isWellKnownClient is true for the clients that are known to end a stream with a finish
// reason, and to apply call options just before their start callback.
func isWellKnownClient(clientType string) bool {
	return clientType == "Claude" || clientType == "Gemini" || slices.Contains(openAITypes, clientType)
}

// applyGraphOptions adds to req what the graph's call options change and the callback does not show.
func (h *callbackHandler) applyGraphOptions(req *core.Request, clientType string) {
	if req.DefaultOutput = h.outputCap; req.Model == "" && req.MaxOutput == 0 {
		req.MaxOutput = h.outputCap // it shows nothing, but is sent the option
	}
	if !isWellKnownClient(clientType) {
		return
	}
	common, isHidden := h.collector.collect(func(ctx context.Context) *bodyGuard {
		body, _ := h.bodyGuards.Load(introspect.GetCallbacksID(ctx))
		guard, _ := body.(*bodyGuard)
		return guard
	})
	if clientType != "Claude" {
		return
	} else if isHidden {
		req.Opaque, req.OpaqueReason = core.OpaqueAll, "model.WithModel on an unwrapped claude node; put einobudget.Options before it, or use einobudget.Model"
	}
	configuredCap := req.MaxOutput
	for _, o := range common {
		if name := orZero(o.Model); len(common) == 1 {
			req.Model, req.MaxOutput = cmp.Or(name, req.Model), 0
		} else if strings.Contains(name, "claude") {
			req.Fallbacks = append(req.Fallbacks, name)
		}
		if o.MaxTokens == nil || o.MaxTokens == &h.outputCap && configuredCap > 0 {
			o.MaxTokens = &configuredCap
		}
		req.MaxOutput = max(req.MaxOutput, *o.MaxTokens)
	}
}

// addOutput adds a callback's output. call is nil for a whole reply.
func (r *reply[M]) addOutput(output any, call *core.Call) error {
	var chunk any
	var usage *model.TokenUsage
	if out := model.ConvCallbackOutput(output); out != nil {
		chunk, usage = out.Message, out.TokenUsage
	} else if out := model.ConvAgenticCallbackOutput(output); out != nil {
		chunk, usage = out.Message, out.TokenUsage
	}
	u := orZero(usage)
	r.addUsage(schema.TokenUsage{PromptTokens: u.PromptTokens, CompletionTokens: u.CompletionTokens, PromptTokenDetails: schema.PromptTokenDetails(u.PromptTokenDetails)}, 0)
	m, _ := chunk.(M)
	return r.add(snapshotMessage(m, !r.skipsExtra), call)
}

func (h *callbackHandler) startEmbedding(ctx context.Context, s *session, c *startedComponent, input any) context.Context {
	const marksPerText = 2 // tokens that a model may put around each text
	in := orZero(embedding.ConvCallbackInput(input))
	b := requestBuilder{Builder: prompt.Builder{Request: core.Request{Model: cmp.Or(orZero(in.Config).Model, h.embeddingModel), Embedding: true, Layer: true,
		Counter: tiktoken.Counter{}, ExtraInput: marksPerText * len(in.Texts), ModelSetting: "einobudget.WithEmbeddingModel"}}}
	if b.AddText(core.PartText, in.Texts...); orZero(c.info).Type == "Ollama" {
		b.Provider = "ollama"
	}
	_, isClient := input.(*embedding.CallbackInput) // any other may be a cache, or compute in this process
	b.Deferred = !isClient || b.Model == "" || h.isImplicit
	callCtx, call, err := s.run.BeforeModel(ctx, &b.Request)
	c.onEnd = func(output any, err error) {
		usage := orZero(orZero(embedding.ConvCallbackOutput(output)).TokenUsage)
		if resp := (core.Response{Err: err, Usage: core.Usage{Input: max(usage.PromptTokens, usage.TotalTokens)}}); call != nil {
			_ = s.run.AfterModel(call, resp)
		} else if resp.Usage.Input > 0 { // it was refused, but its client ignores the context
			s.run.Escaped(ctx, &b.Request, resp)
		}
	}
	if err != nil {
		return cancelWithCause(ctx, err)
	}
	return call.Watch(callCtx)
}
