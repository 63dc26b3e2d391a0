package einobudget

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cloudwego/eino/components"
	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/schema"
	"github.com/tidwall/sjson"

	"github.com/hardcap-go/hardcap/adapters/einobudget/internal/introspect"
	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/internal/provider"
	"github.com/hardcap-go/hardcap/internal/transport"
	"github.com/hardcap-go/hardcap/internal/wire"
)

// bodyGuard guards an OpenAI-compatible client that has no transport of ours, through
// the raw bodies that its modifiers are shown.
type bodyGuard struct {
	run       *core.Run
	call      *core.Call
	hints     *transport.Hints
	described *wire.Request // nil if the client's URL is not visible
	dropsCap  bool          // max_tokens comes from the graph option, and may be the wrong field

	capField transport.CapFieldSelector
	admitted *core.Call
	parsed   *wire.Request
	response atomic.Pointer[core.Response] // as far as the raw body shows it
}

var openAITypes = []string{"OpenAI", "Qwen", "OpenRouter"}

func isOpenAIClient(client any) bool {
	typ, _ := components.GetType(client)
	return slices.Contains(openAITypes, typ)
}

// installModifiers adds the modifiers of the call's bodyGuard, if it has one, to the caller's.
func installModifiers(m introspect.Modifiers, getGuard func(context.Context) *bodyGuard) {
	modifyBody, modifyPayload, modifyResponse, modifyChunk := *m.Body, *m.Payload, *m.Response, *m.Chunk
	var g *bodyGuard
	*m.Payload = func(ctx context.Context, in []*schema.Message, body []byte) (_ []byte, err error) {
		if g = getGuard(ctx); g != nil && g.dropsCap {
			body, _ = sjson.DeleteBytes(body, provider.MaxTokens)
		}
		if modifyPayload != nil {
			body, err = modifyPayload(ctx, in, body)
		} else if modifyBody != nil {
			body, err = modifyBody(body)
		}
		if g == nil || err != nil {
			return body, err
		}
		if g.admitted != nil { // a custom model asks its client again
			_ = g.run.AfterModel(g.admitted, *cmp.Or(g.response.Swap(nil), &core.Response{Unsent: true}))
		}
		if g.admitted, g.parsed, body, err = g.hints.AdmitChatBody(g.run, g.call, g.described, body); err == nil && g.parsed != nil {
			body = g.capField.PrepareBody(g.run, g.parsed, body)
		}
		return body, err
	}
	*m.Response = func(ctx context.Context, out *schema.Message, body []byte) (*schema.Message, error) {
		if g.readResponse(body); modifyResponse != nil {
			return modifyResponse(ctx, out, body)
		}
		return out, nil
	}
	*m.Chunk = func(ctx context.Context, out *schema.Message, body []byte, isEnd bool) (*schema.Message, error) {
		if g.readResponse(body); modifyChunk != nil {
			return modifyChunk(ctx, out, body, isEnd)
		}
		return out, nil
	}
}

// readResponse reads a whole response, or a stream's first chunk for its model and tier.
// The chunk with the usage is not shown to a modifier.
func (g *bodyGuard) readResponse(body []byte) {
	if g != nil && g.parsed != nil && g.response.Load() == nil {
		g.response.Store(new(g.hints.ReadChatBody(g.run, g.call, *g.parsed, body)))
	}
}

// optionCollector lets the callback handler see what a graph's call options come to.
// A client applies them with no context, and the caller's may follow ours. So each
// options struct is collected, and used once all clients that were applying options
// have reached their start callback.
type optionCollector struct {
	mu      sync.Mutex
	pending *optionBatch
	latest  []model.Options // of the last batch that had common options
	sawName bool            // some common options already named a model
}

type optionBatch struct {
	common    []*model.Options
	modifiers []introspect.Modifiers
	arrivals  int
	done      chan struct{}
}

// graphOptionMarker precedes the two call options that a graph gives every model node.
type graphOptionMarker struct{ found bool }

func (c *optionCollector) newOptions(outputCap *int) []model.Option {
	return []model.Option{
		model.WrapImplSpecificOptFn(func(marker *graphOptionMarker) { marker.found = true }),
		introspect.NewCommonOption(func(o *model.Options) {
			if *outputCap > 0 && orZero(o.MaxTokens) <= 0 {
				o.MaxTokens = outputCap
			}
			c.update(func(b *optionBatch) {
				if c.sawName = c.sawName || o.Model != nil; o.Model == nil { // as claude and gemini apply them for their callback
					b.common = append(b.common, o)
				}
			})
		}),
		introspect.NewOpenAIOption(func(m introspect.Modifiers) {
			if *m.Body == nil { // without any modifier, the client never looks for one
				*m.Body = func(body []byte) ([]byte, error) { return body, nil }
			}
			c.update(func(b *optionBatch) { b.modifiers = append(b.modifiers, m) })
		}),
	}
}

// removeGraphOptions drops those options, which a wrapper has no need of.
func removeGraphOptions(opts []model.Option) []model.Option {
	for i := len(opts) - 3; i >= 0; i-- {
		if model.GetImplSpecificOptions(&graphOptionMarker{}, opts[i]).found {
			opts = slices.Concat(opts[:i], opts[i+3:])
		}
	}
	return opts
}

func (c *optionCollector) update(fn func(*optionBatch)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pending == nil {
		c.pending = &optionBatch{done: make(chan struct{})}
	}
	fn(c.pending)
}

// collect is called by a client's start callback. It installs the modifiers, and returns
// the common options: the call's own, with those of any call that overlaps it. isHidden
// says that an earlier option named a model, so that none could be told to be the call's.
func (c *optionCollector) collect(getGuard func(context.Context) *bodyGuard) (common []model.Options, isHidden bool) {
	const timeout = 20 * time.Millisecond // a client that fails, or a custom model, never arrives
	var batch *optionBatch
	c.update(func(b *optionBatch) { batch, b.arrivals = b, b.arrivals+1 })
	for timedOut, isDone := false, false; ; timedOut = true {
		c.update(func(b *optionBatch) {
			if isDone = b != batch || timedOut || b.arrivals >= len(b.common)+len(b.modifiers); isDone && b == batch {
				for _, m := range b.modifiers {
					installModifiers(m, getGuard)
				}
				for i, o := range b.common {
					c.latest = append(c.latest[:i:i], *o)
				}
				c.pending = nil
				close(b.done)
			}
			common, isHidden = c.latest, c.latest == nil && c.sawName
		})
		if isDone {
			return common, isHidden
		}
		select {
		case <-batch.done:
		case <-time.After(timeout):
		}
	}
}
