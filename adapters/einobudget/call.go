package einobudget

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/cloudwego/eino/callbacks"
	"github.com/cloudwego/eino/components"
	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/schema"

	"github.com/hardcap-go/hardcap/adapters/einobudget/internal/introspect"
	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/internal/transport"
	"github.com/hardcap-go/hardcap/internal/wire"
)

func (g *guardedModel[M]) Generate(ctx context.Context, in []M, opts ...model.Option) (out M, err error) {
	c, err := g.beginCall(ctx, in, opts, false)
	if err != nil || c.saved != nil {
		return c.saved, err
	}
	out, err = core.Generate(ctx, c.req, func(ctx context.Context, call *core.Call) (M, core.Response) {
		var r reply[M]
		err := c.send(ctx, call, &r, func(chunk M) error { return r.add(chunk, nil) })
		resp := r.describe(err)
		return r.whole, resp
	})
	if err = c.finish(out, err); err != nil {
		return nil, c.convertToInterrupt(ctx, err)
	}
	return out, nil
}

func (g *guardedModel[M]) Stream(ctx context.Context, in []M, opts ...model.Option) (*schema.StreamReader[M], error) {
	c, err := g.beginCall(ctx, in, opts, true)
	if err != nil {
		return nil, err
	} else if c.saved != nil {
		return schema.StreamReaderFromArray([]M{c.saved}), nil
	}
	callCtx, cancel := context.WithCancel(ctx)
	open := &openStream{cancel: cancel}
	if g.targets[0].inherit(ctx).readToEnd {
		open.cancel = func() {}
	}
	stream, err := relayStream(func(out *streamWriter[M]) error {
		defer cancel()
		defer c.session.trackStream(open)()
		type result struct {
			whole    M
			withheld []M
		}
		got, err := core.Generate(callCtx, c.req, func(ctx context.Context, call *core.Call) (got result, resp core.Response) {
			open.isShadow.Store(call.Shadow)
			r := reply[M]{onOpen: func() { out.open(nil) }}
			err := c.send(ctx, call, &r, func(chunk M) error {
				// A tool call cannot be taken back, so it waits while a wrap-up call may replace it.
				overflow := r.add(snapshotMessage(chunk, true), call)
				if len(got.withheld) > 0 || call.Wraps() && len(toChatMessage(chunk).ToolCalls) > 0 {
					got.withheld = append(got.withheld, chunk)
				} else if ctx.Err() == nil {
					out.Push(chunk)
				}
				return cmp.Or(overflow, ctx.Err())
			})
			resp = r.describe(err)
			got.whole, resp.Delivered = r.whole, r.chunkCount > len(got.withheld)
			return got, resp
		})
		if err = c.finish(got.whole, err); err == nil {
			for _, chunk := range got.withheld {
				out.Push(chunk)
			}
		}
		return err
	}, open.cancel)
	return stream, c.convertToInterrupt(ctx, err)
}

// modelCall is one call of a wrapped model, over all its attempts.
type modelCall[M message] struct {
	*guardedModel[M]
	session   *session
	record    *record
	in        []M
	opts      []model.Option
	req       *core.Request
	described []*wire.Request // for each target; nil where the transport did not describe the request
	saved     M               // the reply from before a stop
}

// beginCall describes a call to core, unless the resumed stop has its reply.
func (g *guardedModel[M]) beginCall(ctx context.Context, in []M, opts []model.Option, stream bool) (c *modelCall[M], err error) {
	c = &modelCall[M]{guardedModel: g, in: getSavedInput(ctx, in), opts: removeGraphOptions(opts), described: make([]*wire.Request, len(g.targets))}
	if c.session, err = getSession(ctx); err != nil {
		return c, err
	}
	if len(g.targets) == 0 || slices.ContainsFunc(g.targets, func(t target[M]) bool { return t.model == nil }) {
		return c, errors.New("einobudget: the model is nil, or the router has no route")
	}
	common := model.GetCommonOptions(&model.Options{Tools: g.targets[0].tools}, c.opts...)
	base := describeMessages(c.in, common, stream)
	c.session.addOfferedTools(common.Tools)
	if g.routes == nil && g.targets[0].delegates { // the wrappers inside it do the rest
		c.req = &core.Request{Deferred: true, Stream: stream}
		return c, nil
	}
	c.record = newRecord(ctx, base.Prompt, core.ToolCall{})
	isSaved, err := c.session.loadSavedResult(c.record, &c.saved)
	if count, ok := ctx.Value(iterationCounterKey{}).(iterationCounter); ok && err == nil {
		base.Last, err = count(ctx, isSaved)
	}
	if isSaved || err != nil {
		return c, err
	}
	requests := make([]*core.Request, len(g.targets))
	for i := range g.targets {
		requests[i] = c.newRequest(ctx, i, base)
	}
	if c.req = requests[0]; g.routes != nil {
		c.req, err = core.SelectRoute(ctx, g.routes, requests)
	}
	return c, err
}

// newRequest leaves admission to the transport in a client. Where that is too late (for
// routing and wrap-up) or out of reach, the transport first describes the request.
func (c *modelCall[M]) newRequest(ctx context.Context, index int, req core.Request) *core.Request {
	t := &c.targets[index]
	set := t.inherit(ctx)
	req.Provider, req.Model, req.DefaultOutput = set.provider, cmp.Or(req.Model, set.name), set.outputCap
	req.Deferred, req.Heeds = t.isClient || t.hasModifier, t.isClient && hasOnlyOwnHandlers(ctx)
	if t.client == nil || req.Deferred && c.routes == nil && !c.session.run.CanWrapUp(ctx, &core.Request{WrapUp: core.WrapAppend}) {
		if t.hasModifier {
			c.described[index] = t.getSample(ctx, c.opts) // for its endpoint
		}
		return &req
	}
	described := t.describeRequest(ctx, c.in, t.addTools(c.opts))
	if described == nil && !t.isClient { // a custom model converts the messages for its client
		if described = t.describeRequest(ctx, []M{newUserMessage[M]("?")}, t.addTools(c.opts)); described != nil {
			described.Prompt, described.Opaque, described.Media = req.Prompt, described.Opaque|req.Opaque, req.Media
		}
	}
	if c.described[index] = described; described == nil {
		return &req
	}
	if !t.isClient && !isOpenAIClient(t.client) && orZero(t.getSample(ctx, c.opts)).MaxOutput != sampleCap { // model.WithMaxTokens does not bound all output
		described.Freeze()
		described.CapSetting = "einobudget.Model"
	}
	if described.Stream, described.Last, described.Heeds = req.Stream, req.Last, req.Heeds; described.HasTools {
		described.WrapUp = described.GetWrapUpMode()
	}
	return &described.Request
}

// describeRequest returns the HTTP request that t's client would send, or nil. It calls
// none of the user's callbacks or modifiers.
func (t *target[M]) describeRequest(ctx context.Context, in []M, opts []model.Option) *wire.Request {
	ctx = context.WithValue(introspect.WithoutCallbacks(ctx), transport.HintsKey{}, t.inherit(ctx).getHints())
	opts = append(slices.Clip(opts), introspect.NewOpenAIOption(func(m introspect.Modifiers) { *m.Payload, *m.Body = nil, nil }))
	return transport.Describe(ctx, func(ctx context.Context) {
		if stream, err := t.copyClient().Stream(ctx, in, opts...); err == nil {
			_ = forEachChunk(stream, func(M) error { return nil }) // some clients send only once they are read
		}
	})
}

const sampleCap = 1777

// getSample returns the request that t's client makes of a short prompt with
// model.WithMaxTokens(sampleCap), or nil. Callers must not change it.
func (t *target[M]) getSample(ctx context.Context, opts []model.Option) *wire.Request {
	key := [2]string{t.inherit(ctx).provider, orZero(model.GetCommonOptions(nil, opts...).Model)}
	sample, ok := t.samples.Load(key)
	if !ok {
		described := t.describeRequest(ctx, []M{newUserMessage[M]("?")}, append(slices.Clip(opts), model.WithMaxTokens(sampleCap)))
		if described == nil {
			return nil
		}
		described.Freeze()
		sample, _ = t.samples.LoadOrStore(key, described)
	}
	return sample.(*wire.Request)
}

func (t *target[M]) addTools(opts []model.Option) []model.Option {
	if t.passesTools {
		return append([]model.Option{model.WithTools(t.tools)}, opts...)
	}
	return slices.Clip(opts)
}

// admissionToken tells the callback handler that a wrapper has admitted the next client to start.
type admissionToken struct {
	coversAll bool // a transport admits each request
	model     string
	taken     atomic.Bool
	// modifierCount is the number of OpenAI-compatible calls that have taken the wrapper's modifier and
	// not yet started. A callback's type cannot tell: after a failover, ADK shows the first model's.
	modifierCount atomic.Int32
}

type admissionTokenKey struct{}

// coversCallback reports whether the model whose start callback shows this name needs no
// admission. Only a client uses the token up, not a custom model around it.
func (t *admissionToken) coversCallback(clientType, name string) bool {
	if t.coversAll || clientType == "" {
		return t.coversAll || !t.taken.Load()
	} else if t.modifierCount.Add(-1) >= 0 {
		return true
	}
	t.modifierCount.Add(1)
	return !t.taken.Swap(true) && (clientType == "Claude" || cmp.Or(name, t.model) == t.model) // claude's ignores call options
}

// send makes one attempt as core admitted it, and passes the reply to onChunk.
func (c *modelCall[M]) send(ctx context.Context, call *core.Call, r *reply[M], onChunk func(M) error) (err error) {
	t, described := &c.targets[call.Route], c.described[call.Route]
	sender, in, opts, hints := t.model, c.in, t.addTools(c.opts), t.inherit(ctx).getHints()
	hints.KeepsText = true
	r.isDelegated, r.expectsFinish = t.delegates, t.client != nil
	token := &admissionToken{coversAll: t.isClient, model: cmp.Or(c.req.Alias, c.req.Model)}
	if token.taken.Store(c.req.Deferred); t.isClient {
		sender = t.copyClient()
	} else if !t.delegates {
		if call.MaxOutput > 0 && (described == nil || !described.FixedCap && !isOpenAIClient(t.client)) {
			opts = append(opts, model.WithMaxTokens(call.MaxOutput))
		}
		r.body = &bodyGuard{run: c.session.run, call: call, hints: hints, described: described}
		if described == nil {
			ctx = r.body.capField.TraceHeaders(ctx, c.session.run, c.req.Model)
		}
		opts = append(opts, introspect.NewOpenAIOption(func(m introspect.Modifiers) {
			token.modifierCount.Add(1)
			installModifiers(m, func(context.Context) *bodyGuard { return r.body })
		}))
	}
	if !t.delegates {
		ctx = context.WithValue(context.WithValue(ctx, admissionTokenKey{}, token), transport.HintsKey{}, hints)
	}
	if wrapUp, deliver := call.WrapUp, onChunk; wrapUp != nil {
		if wrapUp.Replace {
			in = nil
		}
		in, opts = append(slices.Clip(in), newUserMessage[M](wrapUp.Note)), append(opts, disableTools[M](wrapUp.Replace))
		onChunk = func(chunk M) error { return deliver(removeToolCalls(chunk)) }
	}
	if t.isSilent { // fire its callbacks on its behalf
		typ, _ := components.GetType(t.model)
		ctx = callbacks.OnStart(callbacks.EnsureRunInfo(ctx, typ, getComponent[M]()), in)
	}
	if r.onOpen == nil {
		out, err := sender.Generate(ctx, in, opts...)
		if err != nil {
			return t.reportError(ctx, err)
		} else if t.isSilent {
			callbacks.OnEnd(ctx, out)
		}
		return onChunk(out)
	}
	stream, err := sender.Stream(ctx, in, opts...)
	if err != nil {
		return t.reportError(ctx, err)
	} else if t.isSilent {
		_, stream = callbacks.OnEndWithStreamOutput(ctx, stream)
	}
	r.onOpen()
	return forEachChunk(stream, onChunk)
}

func (t *target[M]) reportError(ctx context.Context, err error) error {
	if t.isSilent {
		callbacks.OnError(ctx, err)
	}
	return err
}

func getComponent[M message]() components.Component {
	if _, isAgentic := any(M(nil)).(*schema.AgenticMessage); isAgentic {
		return components.ComponentOfAgenticModel
	}
	return components.ComponentOfChatModel
}

// disableTools forbids tool calls. The tools stay unless drop is set, since some
// providers require them for as long as the history holds calls.
func disableTools[M message](drop bool) model.Option {
	return introspect.NewCommonOption(func(o *model.Options) {
		if o.ToolChoice, o.AgenticToolChoice, o.AllowedToolNames = nil, nil, nil; drop {
			o.Tools, o.DeferredTools, o.ToolSearchTool = []*schema.ToolInfo{}, nil, nil
		} else if getComponent[M]() == components.ComponentOfAgenticModel {
			o.AgenticToolChoice = &schema.AgenticToolChoice{Type: schema.ToolChoiceForbidden}
		} else {
			o.ToolChoice = new(schema.ToolChoiceForbidden)
		}
	})
}

// finish saves the reply of a call that has ended with err, and returns err.
func (c *modelCall[M]) finish(out M, err error) error {
	if err == nil && c.record != nil {
		saveReply(c.session, c.record, snapshotMessage(out, true))
	}
	return err
}
