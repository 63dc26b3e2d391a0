package transport

import (
	"cmp"
	"context"
	"net/url"

	"github.com/hardcap-go/hardcap/adapters/tiktoken"
	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/internal/provider"
	"github.com/hardcap-go/hardcap/internal/wire"
)

// Hints is what the user has told an adapter about a model, for the transport
// beneath it. The zero value changes nothing.
type Hints struct {
	Provider string
	// Model replaces the name in the request; with KeepsKnownModel, only a name that
	// the price table lacks.
	Model           string
	KeepsKnownModel bool
	DefaultOutput   int    // the cap for a request that has none
	CapSetting      string // the option that set DefaultOutput
	ExtraInput      int
	ReadToEnd       bool
	KeepsText       bool // the adapter keeps a stream's text, so the transport need not
	FixedCap        bool // the provider ignores the cap, and never produces more than DefaultOutput
	// Enclosing is the request's admission, where the context could not carry it.
	Enclosing *core.Call
}

// HintsKey holds a *Hints in a context or, for code that cannot change the context, a
// [HintsFunc] among a run's values.
type HintsKey struct{}

// HintsFunc returns the hints for the model request with this context, or nil.
type HintsFunc func(context.Context) *Hints

// getHints returns the hints for a request to endpoint, and applies them to it.
func getHints(ctx context.Context, run *core.Run, endpoint *wire.Endpoint, providerID string) *Hints {
	if run == nil || endpoint.API == wire.Embeddings {
		return new(Hints)
	}
	hints, _ := ctx.Value(HintsKey{}).(*Hints)
	if lookUp, ok := run.LoadOrStoreValue(HintsKey{}, nil).(HintsFunc); ok && hints == nil {
		hints = lookUp(ctx)
	}
	if hints == nil {
		return new(Hints)
	}
	endpoint.Provider, endpoint.Alias, endpoint.KeepsKnownModel = cmp.Or(providerID, hints.Provider, endpoint.Provider), hints.Model, hints.KeepsKnownModel
	return hints
}

type (
	runCacheKey   struct{}
	correctionKey struct{ host, model string }
)

// getRunCache returns what run keeps between its requests, or nil if run is nil.
func getRunCache(run *core.Run) *wire.RunCache {
	if run == nil {
		return nil
	}
	cache, exists := run.LoadOrStoreValue(runCacheKey{}, nil).(*wire.RunCache)
	if !exists {
		cache = run.LoadOrStoreValue(runCacheKey{}, new(wire.RunCache)).(*wire.RunCache)
		run.BeforeEnd(cache.ReleaseTexts) // a Stop retains its run
	}
	return cache
}

// parse reads a request body with all that the run and its guard know. run may be nil.
func (h *Hints) parse(run *core.Run, endpoint wire.Endpoint, body string) (*wire.Request, error) {
	endpoint.Run = run
	parsed, err := wire.Parse(endpoint, body, getRunCache(run))
	if err != nil || run == nil {
		return parsed, err
	}
	if correction, ok := run.GuardValues().Load(correctionKey{endpoint.Host, parsed.Model}); ok {
		parsed = parsed.WithCorrection(correction.(wire.Correction))
	}
	parsed.HoldTools(run.ToolCallsLeft)
	parsed.Counter, parsed.ExtraInput = tiktoken.Counter{}, parsed.ExtraInput+h.ExtraInput
	if h.FixedCap {
		parsed.FixedCap, parsed.MaxOutput, parsed.CapSetting = true, h.DefaultOutput, h.CapSetting
	} else if h.DefaultOutput > 0 {
		parsed.DefaultOutput, parsed.CapSetting = h.DefaultOutput, h.CapSetting
	}
	if parsed.Prediction != "" { // held at its tokens, if those can be counted
		text := core.Request{Provider: parsed.Provider, Model: parsed.Model, Fallbacks: parsed.Fallbacks, Prompt: []core.Part{{Text: parsed.Prediction}}}
		if tokens, _ := parsed.Counter.Count(context.Background(), &text); tokens > 0 {
			parsed.ExtraOutput -= max(len(parsed.Prediction)-tokens, 0)
		}
	}
	return parsed, nil
}

// AdmitChatBody guards a chat completion for a client that shows its body but not its
// HTTP request. It admits body under call, and returns that admission and body,
// parsed and as it is to be sent. described is the result of [Describe], or nil if the URL is unknown.
func (h *Hints) AdmitChatBody(run *core.Run, call *core.Call, described *wire.Request, body []byte) (*core.Call, *wire.Request, []byte, error) {
	endpoint := wire.Endpoint{API: wire.Chat, Provider: h.Provider, Alias: h.Model, KeepsKnownModel: h.KeepsKnownModel}
	text := string(body)
	var parsed *wire.Request
	var err error
	if described != nil {
		parsed, err = h.parse(run, described.Endpoint, text)
	}
	if parsed == nil || parsed.BodyModel != cmp.Or(described.Alias, described.Model) { // a failover has another client
		parsed, err = h.parse(run, endpoint, text)
	}
	if err == nil && h.isHostHidden(parsed) {
		if id, ok := run.GuardValues().Load(costReporterKey{parsed.Model}); ok {
			endpoint.Provider = id.(string)
			parsed, err = h.parse(run, endpoint, text)
		}
	}
	if err != nil {
		admitted, err := call.Admit(&core.Request{Layer: true, FixedCap: true, Opaque: core.OpaqueAll, OpaqueReason: "after its modifier, " + err.Error()})
		return admitted, nil, body, err
	}
	parsed.CannotResend = true
	admitted, err := call.Admit(&parsed.Request)
	if err != nil || admitted.Shadow {
		return admitted, parsed, body, err
	}
	if pieces := parsed.Rewrite(admitted.MaxOutput, run.ToolCallsLeft); pieces != nil {
		body = make([]byte, 0, len(body)+128)
		for _, piece := range pieces {
			body = append(body, piece...)
		}
	}
	return admitted, parsed, body, nil
}

// costReporterKey holds, among a guard's values, the provider with a cost figure that
// last served a model whose host is hidden.
type costReporterKey struct{ model string }

// isHostHidden reports whether only the connection can show who reports the cost of
// parsed. It is false for a stream, whose cost figure a modifier is never shown.
func (h *Hints) isHostHidden(parsed *wire.Request) bool {
	return h.Provider == "" && parsed.Endpoint.Host == "" && !parsed.Stream
}

// ReadChatBody reads the response to a request from [Hints.AdmitChatBody].
func (h *Hints) ReadChatBody(run *core.Run, call *core.Call, parsed wire.Request, body []byte) core.Response {
	if h.isHostHidden(&parsed) {
		key := costReporterKey{parsed.Model}
		parsed.Provider = provider.IdentifyHost(&url.URL{Host: call.GetHost()})
		if field, _ := provider.GetCostField(parsed.Provider); field != "" {
			run.GuardValues().Store(key, parsed.Provider)
		} else {
			run.GuardValues().Delete(key)
		}
	}
	reply := parsed.Reply()
	reply.Whole(string(body))
	return reply.Response(nil)
}
