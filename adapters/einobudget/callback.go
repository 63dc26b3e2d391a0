package einobudget

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/callbacks"
	"github.com/cloudwego/eino/components"
	"github.com/cloudwego/eino/components/embedding"
	"github.com/cloudwego/eino/compose"
	"github.com/cloudwego/eino/schema"

	"github.com/hardcap-go/hardcap/adapters/einobudget/internal/introspect"
	"github.com/hardcap-go/hardcap/core"
)

// Options guards one invocation of a compiled graph, chain or workflow under the run in
// ctx. With nothing wrapped, it refuses model and tool calls before they run, and sets
// and lowers the cap of OpenAI-compatible models. Make the invocation with the same
// context. With no run in ctx, it fails with [core.ErrNoRun].
func Options(ctx context.Context, opts ...Option) []compose.Option {
	return newCallbackHandler(ctx, newSettings(opts)).getGraphOptions()
}

// callbackHandler guards whatever is not wrapped.
type callbackHandler struct {
	settings
	run           *core.Run
	err           error // no call can be guarded
	depth         int   // of the address at which the graph is invoked
	hasCheckpoint bool
	isForADK      bool
	isImplicit    bool // nobody asked for it, so it leaves a call to any transport that guards it
	collector     optionCollector
	bodyGuards    sync.Map // of started calls, by introspect.GetCallbacksID
}

func newCallbackHandler(ctx context.Context, set settings) *callbackHandler {
	_, err := getSession(ctx) // it takes what a resumed run has saved, before a run inside it can
	return &callbackHandler{settings: set, run: core.RunFrom(ctx), err: err, depth: len(compose.GetCurrentAddress(ctx))}
}

func (h *callbackHandler) getGraphOptions() []compose.Option {
	if h.err != nil {
		return []compose.Option{compose.WithCallbacks(h)}
	}
	return []compose.Option{compose.WithChatModelOption(h.collector.newOptions(&h.outputCap)...), compose.WithCallbacks(h), compose.WithToolsNodeOption(refuseBatch(h, compose.WithToolList))}
}

// failedContext has ended, and gives a graph its cause to return.
type failedContext struct{ context.Context }

func (f failedContext) Err() error { return context.Cause(f.Context) }

func cancelWithCause(ctx context.Context, cause error) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	cancel(cause)
	return ctx
}

// isOwnNode reports whether address is that of a node of the graph or of one of its
// subgraphs. Call options go no further.
func (h *callbackHandler) isOwnNode(address compose.Address) bool {
	return !h.isForADK && len(address) > h.depth+1 && !slices.ContainsFunc(address[h.depth+1:], func(s compose.AddressSegment) bool { return s.Type != compose.AddressSegmentNode })
}

// startedComponent is a component whose start a handler has dealt with. Its end is
// reported to onEnd or to onStream, which may be nil.
type startedComponent struct {
	handler      *callbackHandler
	info         *callbacks.RunInfo
	innerStreams *sync.WaitGroup // of the clients inside a custom model, which settle first
	onEnd        func(output any, err error)
	onStream     func(*schema.StreamReader[callbacks.CallbackOutput])
}

type (
	startedKey struct{}
	lambdaKey  struct{} // holds the handler of the running lambda's graph
)

func getStarted(ctx context.Context, info *callbacks.RunInfo) startedComponent {
	if c, ok := ctx.Value(startedKey{}).(*startedComponent); ok && c.info == info {
		return *c
	}
	return startedComponent{}
}

func (h *callbackHandler) Needed(ctx context.Context, info *callbacks.RunInfo, timing callbacks.CallbackTiming) bool {
	c := getStarted(ctx, info)
	return timing == callbacks.TimingOnStart || timing == callbacks.TimingOnError ||
		timing == callbacks.TimingOnStartWithStreamInput && (h.err != nil || orZero(info).Component == compose.ComponentOfLambda || h.isResumedGraph(ctx, info)) ||
		c.handler == h && (timing == callbacks.TimingOnEnd && c.onEnd != nil || timing == callbacks.TimingOnEndWithStreamOutput && c.onStream != nil)
}

func (h *callbackHandler) OnStart(ctx context.Context, info *callbacks.RunInfo, input callbacks.CallbackInput) context.Context {
	if h.err != nil {
		return failedContext{cancelWithCause(ctx, h.err)}
	} else if other := getStarted(ctx, info).handler; other != nil && other != h { // the innermost handler goes first
		return ctx
	}
	s, c := openSession(cmp.Or(core.RunFrom(ctx), h.run)), &startedComponent{handler: h, info: info}
	_, isEmbedder := input.(*embedding.CallbackInput)
	switch component := orZero(info).Component; {
	case component == components.ComponentOfEmbedding, isEmbedder:
		ctx = h.startEmbedding(ctx, s, c, input)
	case component == compose.ComponentOfToolsNode, component == compose.ComponentOfAgenticToolsNode:
		ctx = h.startBatch(ctx, s, c, input)
	case component == components.ComponentOfChatModel, component == components.ComponentOfAgenticModel, isFromClient(input):
		ctx = h.startModel(ctx, s, c, input)
	case component == components.ComponentOfTool && !isToolAdmitted(ctx):
		ctx = h.startTool(ctx, s, c, input)
	case h.isResumedGraph(ctx, info):
		return s.loadGraphCounts(ctx)
	case component == compose.ComponentOfLambda && h.isOwnNode(compose.GetCurrentAddress(ctx)):
		return context.WithValue(ctx, lambdaKey{}, h) // a model called there has a node's address, but gets no call options
	default:
		return ctx
	}
	return context.WithValue(ctx, startedKey{}, c)
}

func (h *callbackHandler) OnStartWithStreamInput(ctx context.Context, info *callbacks.RunInfo, input *schema.StreamReader[callbacks.CallbackInput]) context.Context {
	input.Close()
	return h.OnStart(ctx, info, nil)
}

func (h *callbackHandler) OnEnd(ctx context.Context, info *callbacks.RunInfo, output callbacks.CallbackOutput) context.Context {
	getStarted(ctx, info).onEnd(output, nil)
	return ctx
}

func (h *callbackHandler) OnEndWithStreamOutput(ctx context.Context, info *callbacks.RunInfo, output *schema.StreamReader[callbacks.CallbackOutput]) context.Context {
	getStarted(ctx, info).onStream(output)
	return ctx
}

func (h *callbackHandler) OnError(ctx context.Context, info *callbacks.RunInfo, err error) context.Context {
	if c := getStarted(ctx, info); c.handler == h && c.onEnd != nil {
		c.onEnd(nil, err)
	}
	if h.isRootGraph(ctx, info) {
		h.saveGraphCounts(ctx, err)
	}
	// The caller of a graph further in may have a use for its error.
	address := compose.GetCurrentAddress(ctx)
	if !h.isForADK && len(address) == h.depth+1 && errors.Is(err, compose.ErrExceedMaxSteps) {
		_ = h.run.Halt(*newMaxStepsStop(err))
	} else if h.isForADK && !hasSegment(address, compose.AddressSegmentTool) && errors.Is(err, adk.ErrExceedMaxIterations) {
		_ = h.run.Halt(*newMaxIterationsStop(err))
	}
	return ctx
}

func hasSegment(address compose.Address, typ compose.AddressSegmentType) bool {
	return slices.ContainsFunc(address, func(s compose.AddressSegment) bool { return s.Type == typ })
}

func isOwnHandler(handler callbacks.Handler) bool {
	_, ok := handler.(*callbackHandler)
	return ok
}

// hasOnlyOwnHandlers reports whether a component that starts in ctx calls back no code but this package's.
func hasOnlyOwnHandlers(ctx context.Context) bool {
	const ownGlobalHandlers = 2 // adkHandler and agentEventHandler
	c := introspect.GetCallbacks(ctx)
	return len(c.Global) == ownGlobalHandlers && !slices.ContainsFunc(c.Handlers, func(h callbacks.Handler) bool { return !isOwnHandler(h) })
}

// refuseByPanic stops a node that may ignore its context; the graph makes the panic the
// node's error. The handlers that saw it start are first told that it failed. eino
// starts with the global handlers, and then goes backwards.
func refuseByPanic(ctx context.Context, info *callbacks.RunInfo, err error) {
	handlers := introspect.GetCallbacks(ctx).Handlers
	i := len(handlers)
	for i > 0 && !isOwnHandler(handlers[i-1]) {
		i--
	}
	if i == 0 { // the guard is the global handler
		i = len(handlers)
	}
	callbacks.OnError(callbacks.InitCallbacks(ctx, info, handlers[i:]...), err)
	panic(err)
}
