// Package introspect is all the reflection on eino's values. [Verify] checks the
// fields that it uses, and guarded calls fail if one is not as expected.
package introspect

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"strings"
	"sync"

	acl "github.com/cloudwego/eino-ext/libs/acl/openai"
	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/callbacks"
	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/compose"
	"github.com/cloudwego/eino/flow/agent/react"
	"github.com/cloudwego/eino/schema"

	"github.com/hardcap-go/hardcap/internal/fieldaccess"
)

// ComponentsPath is the prefix of the import paths of eino's provider clients.
const ComponentsPath = "github.com/cloudwego/eino-ext/"

// Verify returns an error that names the first field that is missing or of another type.
var Verify = sync.OnceValue(func() error {
	var r fieldaccess.Reader
	getOptionFuncs(&r, new(model.Option))
	if r.Err == nil {
		getModifiers(&r, reflect.New(getOpenAIOptionType().In(0).Elem()).Interface())
	}
	readCallbacks(callbacks.InitCallbacks(context.Background(), &callbacks.RunInfo{}, callbacks.NewHandlerBuilder().Build()), &r)
	readGraphOptions(&r, []compose.Option{{}})
	_, toolsErr := GetToolsNodeConfig(new(compose.ToolsNode))
	_, stepsErr := GetCompiledMaxSteps(nil)
	return errors.Join(r.Err, toolsErr, stepsErr)
})

func getOptionFuncs(r *fieldaccess.Reader, option *model.Option) (*func(*model.Options), *any) {
	return fieldaccess.GetPointer[func(*model.Options)](r, option, "apply"), fieldaccess.GetPointer[any](r, option, "implSpecificOptFn")
}

// NewCommonOption returns a call option that calls fn with the common options.
func NewCommonOption(fn func(*model.Options)) (option model.Option) {
	apply, _ := getOptionFuncs(new(fieldaccess.Reader), &option)
	*apply = fn
	return option
}

var getOpenAIOptionType = sync.OnceValue(func() reflect.Type {
	_, specific := getOptionFuncs(new(fieldaccess.Reader), new(acl.WithRequestPayloadModifier(nil)))
	return reflect.TypeOf(*specific)
})

// Modifiers points to the modifiers in one call's options of an OpenAI-compatible
// client. The public options can replace them, but not read the caller's.
type Modifiers struct {
	Body     *func([]byte) ([]byte, error) // used if Payload is nil
	Payload  *acl.RequestPayloadModifier
	Response *acl.ResponseMessageModifier
	Chunk    *acl.ResponseChunkMessageModifier
}

func getModifiers(r *fieldaccess.Reader, options any) Modifiers {
	return Modifiers{
		fieldaccess.GetPointer[func([]byte) ([]byte, error)](r, options, "RequestBodyModifier"),
		fieldaccess.GetPointer[acl.RequestPayloadModifier](r, options, "RequestPayloadModifier"),
		fieldaccess.GetPointer[acl.ResponseMessageModifier](r, options, "ResponseMessageModifier"),
		fieldaccess.GetPointer[acl.ResponseChunkMessageModifier](r, options, "ResponseChunkMessageModifier"),
	}
}

// NewOpenAIOption returns a call option that calls fn in an OpenAI-compatible client.
func NewOpenAIOption(fn func(Modifiers)) (option model.Option) {
	_, specific := getOptionFuncs(new(fieldaccess.Reader), &option)
	*specific = reflect.MakeFunc(getOpenAIOptionType(), func(args []reflect.Value) []reflect.Value {
		fn(getModifiers(new(fieldaccess.Reader), args[0].Interface()))
		return nil
	}).Interface()
	return option
}

// keyRecorder is a context that records the first key that it is asked for.
type keyRecorder struct {
	context.Context
	key any
}

func (k *keyRecorder) Value(key any) any {
	if k.key == nil {
		k.key = key
	}
	return nil
}

func findContextKey(lookUp func(context.Context)) any {
	recorder := &keyRecorder{Context: context.Background()}
	lookUp(recorder)
	return recorder.key
}

var (
	callbacksKey  = findContextKey(func(ctx context.Context) { callbacks.ReuseHandlers(ctx, nil) })
	graphStateKey = findContextKey(func(ctx context.Context) { _ = compose.ProcessState[any](ctx, nil) })
	agentKey      = findContextKey(func(ctx context.Context) { _ = adk.SendEvent(ctx, nil) })
	agenticKey    = findContextKey(func(ctx context.Context) { _ = adk.TypedSendEvent[*schema.AgenticMessage](ctx, nil) })
)

// Callbacks is the callback state of a context.
type Callbacks struct {
	Info             callbacks.RunInfo // of the component that is about to start
	Handlers, Global []callbacks.Handler
}

// GetCallbacksID returns a value that is the same for a client's modifiers and its start callback.
func GetCallbacksID(ctx context.Context) any { return ctx.Value(callbacksKey) }

// GetCallbacks returns the callback state of ctx.
func GetCallbacks(ctx context.Context) Callbacks { return readCallbacks(ctx, new(fieldaccess.Reader)) }

func readCallbacks(ctx context.Context, r *fieldaccess.Reader) Callbacks {
	manager := ctx.Value(callbacksKey)
	c := Callbacks{Handlers: fieldaccess.Get[[]callbacks.Handler](r, manager, "handlers"), Global: fieldaccess.Get[[]callbacks.Handler](r, manager, "globalHandlers")}
	if info := fieldaccess.Get[*callbacks.RunInfo](r, manager, "runInfo"); info != nil {
		c.Info = *info
	}
	return c
}

// WithoutCallbacks returns a context in which no handler is called, not even a global one.
func WithoutCallbacks(ctx context.Context) context.Context {
	managerType := reflect.TypeOf(callbacks.InitCallbacks(ctx, nil).Value(callbacksKey)).Elem()
	return context.WithValue(ctx, callbacksKey, reflect.New(managerType).Interface())
}

// GetReturnDirectlyID returns the ID of the tool call whose result a react or ADK agent
// will return to its caller, or "".
func GetReturnDirectlyID(ctx context.Context) (id string, err error) {
	var r fieldaccess.Reader
	state := fieldaccess.Get[any](&r, ctx.Value(graphStateKey), "state")
	if path := fieldaccess.GetPackagePath(state); path == reflect.TypeFor[react.Agent]().PkgPath() || path == reflect.TypeFor[adk.Runner]().PkgPath() {
		_ = compose.ProcessState(ctx, func(context.Context, any) error { // for its lock
			id = fieldaccess.Get[string](&r, state, "ReturnDirectlyToolCallID")
			return nil
		})
	}
	return id, r.Err
}

// RefundIteration adds one, if refund is set, to what is left of an ADK agent's
// MaxIterations. Otherwise it reports whether that is used up.
func RefundIteration(ctx context.Context, refund bool) (exhausted bool, err error) {
	var r fieldaccess.Reader
	_ = compose.ProcessState(ctx, func(_ context.Context, state any) error {
		if remaining := fieldaccess.GetPointer[int](&r, state, "RemainingIterations"); remaining != nil && refund {
			*remaining++
		} else if remaining != nil {
			exhausted = *remaining <= 0
		}
		return nil
	})
	return exhausted, r.Err
}

// ReadGraphOptions returns the step limit that opts set, and whether they give a checkpoint ID.
func ReadGraphOptions(opts []compose.Option) (maxSteps int, hasCheckpoint bool) {
	return readGraphOptions(new(fieldaccess.Reader), opts)
}

func readGraphOptions(r *fieldaccess.Reader, opts []compose.Option) (maxSteps int, hasCheckpoint bool) {
	for i := range opts {
		maxSteps = cmp.Or(fieldaccess.Get[int](r, &opts[i], "maxRunSteps"), maxSteps)
		hasCheckpoint = cmp.Or(fieldaccess.Get[*string](r, &opts[i], "checkPointID"), fieldaccess.Get[*string](r, &opts[i], "writeToCheckPointID")) != nil || hasCheckpoint
	}
	return maxSteps, hasCheckpoint
}

// GetCompiledMaxSteps returns the step limit that opts set, or 0.
func GetCompiledMaxSteps(opts []compose.GraphCompileOption) (int, error) {
	var r fieldaccess.Reader
	config := reflect.New(reflect.TypeFor[compose.GraphCompileOption]().In(0).Elem())
	for _, opt := range opts {
		reflect.ValueOf(opt).Call([]reflect.Value{config})
	}
	maxSteps := fieldaccess.Get[int](&r, config.Interface(), "maxRunSteps")
	return maxSteps, r.Err
}

// GetToolsNodeConfig returns the configuration from which node was built.
func GetToolsNodeConfig(node *compose.ToolsNode) (*compose.ToolsNodeConfig, error) {
	type handler = func(context.Context, string, string) (string, error)
	r := new(fieldaccess.Reader)
	c := &compose.ToolsNodeConfig{
		Tools:                fieldaccess.Get[[]tool.BaseTool](r, node, "tools"),
		ToolAliases:          fieldaccess.Get[map[string]compose.ToolAliasConfig](r, node, "toolAliasConfigs"),
		UnknownToolsHandler:  fieldaccess.Get[handler](r, node, "unknownToolHandler"),
		ToolArgumentsHandler: fieldaccess.Get[handler](r, node, "toolArgumentsHandler"),
		ExecuteSequentially:  fieldaccess.Get[bool](r, node, "executeSequentially"),
	}
	for _, m := range fieldaccess.Get[[]compose.InvokableToolMiddleware](r, node, "toolCallMiddlewares") {
		c.ToolCallMiddlewares = append(c.ToolCallMiddlewares, compose.ToolMiddleware{Invokable: m})
	}
	for _, m := range fieldaccess.Get[[]compose.StreamableToolMiddleware](r, node, "streamToolCallMiddlewares") {
		c.ToolCallMiddlewares = append(c.ToolCallMiddlewares, compose.ToolMiddleware{Streamable: m})
	}
	for _, m := range fieldaccess.Get[[]compose.EnhancedInvokableToolMiddleware](r, node, "enhancedToolCallMiddlewares") {
		c.ToolCallMiddlewares = append(c.ToolCallMiddlewares, compose.ToolMiddleware{EnhancedInvokable: m})
	}
	for _, m := range fieldaccess.Get[[]compose.EnhancedStreamableToolMiddleware](r, node, "enhancedStreamToolCallMiddlewares") {
		c.ToolCallMiddlewares = append(c.ToolCallMiddlewares, compose.ToolMiddleware{EnhancedStreamable: m})
	}
	return c, r.Err
}

// FindModels returns m if it is one of eino's clients or isWrapped, and otherwise such
// models in its fields, through further custom models.
func FindModels(m any, isWrapped func(any) bool, depth int) (found []any) {
	v := fieldaccess.Dereference(reflect.ValueOf(m))
	if v.Kind() != reflect.Struct || depth == 0 {
		return nil
	}
	if isWrapped(m) || strings.HasPrefix(v.Type().PkgPath(), ComponentsPath) {
		return []any{m}
	}
	if !v.CanAddr() {
		v = fieldaccess.Copy(v).Elem()
	}
	for _, field := range v.Fields() {
		if t := field.Type(); isModel(t) {
			found = append(found, FindModels(fieldaccess.Expose(field).Interface(), isWrapped, depth-1)...)
		} else if t.Kind() == reflect.Slice && isModel(t.Elem()) {
			for _, item := range fieldaccess.Expose(field).Seq2() {
				found = append(found, FindModels(item.Interface(), isWrapped, depth-1)...)
			}
		}
	}
	return found
}

func isModel(t reflect.Type) bool {
	return t.Implements(reflect.TypeFor[model.BaseChatModel]()) || t.Implements(reflect.TypeFor[model.AgenticModel]())
}
