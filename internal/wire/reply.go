package wire

import (
	"cmp"
	"io"
	"net/http"
	"strings"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/internal/jsoncheck"
	"github.com/hardcap-go/hardcap/internal/provider"
)

// Reply reads the body of a successful response, whole or as it arrives.
type Reply struct {
	eventScanner
	// CountOutput, if set, gets each piece of generated text. An error ends the reply.
	CountOutput func(string) error
	// DropsLongText is set if the caller has its own copy of a stream's text. A text of
	// over maxDuplicateBytes is then left out of the response.
	DropsLongText bool

	req   *Request
	event document // the latest
	resp  core.Response

	text              strings.Builder
	calls             []*toolCall
	serverToolCalls   map[string]int // calls per server-side tool, counted from the content
	finishCount       int            // candidates that have finished
	hasFinalUsage     bool           // the usage is final
	hasCacheTTLs      bool           // the usage reports cache write TTLs
	truncated         bool           // an output cap may have truncated the reply
	mayBeLastEvent    bool           // the latest event may be the last
	done              bool           // the terminal event has come
	isTextDropped     bool
	hasContent        bool // an Anthropic message has output
	headerCacheWrites cacheWrites
	overflowErr       error // from CountOutput
}

const maxDuplicateBytes = 1 << 20

type toolCall struct {
	index     int
	id, name  string
	arguments strings.Builder
}

// Reply returns a reader for the reply to r.
func (r *Request) Reply() *Reply {
	reply := &Reply{req: r}
	if r.Endpoint.hasEventStream {
		reply.scan = (*Reply).scanFrames
	}
	return reply
}

// Done reports whether the stream's terminal event has come.
func (r *Reply) Done() bool { return r.done }

// Overflow returns the error with which CountOutput ended the reply, or nil.
func (r *Reply) Overflow() error { return r.overflowErr }

func (r *Reply) countOutput(text string) {
	if text != "" && r.CountOutput != nil && r.overflowErr == nil {
		r.overflowErr = r.CountOutput(text)
		r.truncated = r.truncated || r.overflowErr != nil
	}
}

func (r *Reply) addText(text string) {
	r.countOutput(text)
	if r.isTextDropped = r.isTextDropped || r.DropsLongText && r.text.Len() > maxDuplicateBytes; r.isTextDropped {
		r.text.Reset()
	} else {
		r.text.WriteString(text)
	}
}

func (r *Reply) hasText() bool { return r.text.Len() > 0 || r.isTextDropped }

// Finished reports whether the model has stopped, although the usage may be still to come.
func (r *Reply) Finished() bool { return r.finishCount >= r.req.candidateCount }

// Whole reads a complete body, in place of [Reply.Feed].
func (r *Reply) Whole(body string) {
	if strings.HasPrefix(strings.TrimSpace(body), "{") && !r.req.Stream {
		r.readEvent(body)
	} else {
		r.Feed([]byte(body))
	}
}

// readEvent reads one JSON value of a stream, or a whole reply.
func (r *Reply) readEvent(data string) {
	r.mayBeLastEvent = false
	v := r.event.parseText(data)
	switch {
	case data == "[DONE]":
		r.done, r.hasFinalUsage = true, r.hasFinalUsage || r.resp.Usage.Output > 0
	case !v.isObject():
	case r.req.Endpoint.API == Responses:
		r.readResponsesEvent(v)
	case r.req.Endpoint.API == Messages:
		r.readAnthropicEvent(v)
	case r.req.Endpoint.API == Gemini:
		r.readGeminiChunk(v)
	case r.req.Endpoint.API == Interactions:
		r.readInteractionEvent(v)
	case r.req.Endpoint.API == Converse:
		r.readConverseReply(v)
	case r.req.Endpoint.API == Ollama:
		r.readOllamaChunk(v)
	case r.req.Endpoint.API == Embeddings:
		r.readEmbeddingsReply(v)
	default:
		r.readChatChunk(v)
	}
}

// Response returns the response parsed so far. err is the error that ended the body, or
// nil at a normal EOF.
func (r *Reply) Response(err error) core.Response {
	if err == nil {
		r.flushLastEvent()
	}
	resp := r.resp
	resp.Text = r.text.String()
	for _, c := range r.calls {
		resp.ToolCalls = append(resp.ToolCalls, core.ToolCall{ID: c.id, Name: c.name, Arguments: cmp.Or(c.arguments.String(), "{}")})
	}
	resp.Partial = !r.hasFinalUsage && !r.req.Embedding
	if r.overflowErr != nil {
		resp.Err, resp.Started = r.overflowErr, true
		return resp
	}
	if resp.Err != nil { // an error that came before anything else is a rejection
		resp.Started = resp.ID != "" || resp.Text != "" || resp.Model != ""
		return resp
	}
	resp.Started = true
	if !r.done && !r.hasFinalUsage {
		if resp.Err = err; err == nil && r.req.Stream && r.finishCount == 0 {
			resp.Err = io.ErrUnexpectedEOF
		}
	}
	return resp
}

// recordFinishReason records the end of one candidate. A truncation reason takes
// precedence over other reasons.
func (r *Reply) recordFinishReason(reason string) {
	if reason == "" {
		return
	}
	r.finishCount++
	if provider.IsTruncated(reason) {
		r.truncated, r.resp.FinishReason = true, reason
	}
	r.resp.FinishReason = cmp.Or(r.resp.FinishReason, reason)
}

// recordError records an error in the body of a response with a success status.
func (r *Reply) recordError(v value) {
	if !v.exists() || v.getRaw() == `""` || v.getRaw() == "{}" {
		return
	}
	status := v.getMaxCount("code")
	switch kind := v.getValue("type").getString() + v.getValue("code").getString(); {
	case status >= 400 && status < 600:
	case strings.Contains(kind, "overloaded"):
		status = 529
	case strings.Contains(kind, "rate_limit"), strings.Contains(kind, "insufficient_quota"):
		status = http.StatusTooManyRequests
	default:
		status = http.StatusBadGateway // the provider may have done the work
	}
	r.resp.Err = &provider.HTTPError{StatusCode: status, Body: v.getRaw()}
	r.mayBeLastEvent = true
}

func (r *Reply) addToolCall(index int, id, name, arguments string) {
	c := &toolCall{index: index, id: id, name: name}
	c.arguments.WriteString(arguments)
	r.calls = append(r.calls, c)
}

// findToolCall returns the recent tool call with this index in a stream, or nil.
func (r *Reply) findToolCall(index int) *toolCall {
	for i := len(r.calls) - 1; i >= max(len(r.calls)-128, 0); i-- {
		if r.calls[i].index == index {
			return r.calls[i]
		}
	}
	return nil
}

// checkToolArguments marks the reply as truncated if the tool call with this index has
// ended with incomplete arguments.
func (r *Reply) checkToolArguments(index int) {
	c := r.findToolCall(index)
	r.truncated = r.truncated || c != nil && c.arguments.Len() > 0 && !jsoncheck.IsValid(c.arguments.String())
}

// recordServerToolUses records that the provider has run tool at least n times.
func (r *Reply) recordServerToolUses(tool string, n int) {
	if n > r.resp.ServerTools[tool] {
		if r.resp.ServerTools == nil {
			r.resp.ServerTools = map[string]int{}
		}
		r.resp.ServerTools[tool] = n
	}
	r.resp.Usage.WebSearches, r.resp.Usage.FileSearches = r.resp.ServerTools["web_search"], r.resp.ServerTools["file_search"]
}

// countServerToolCall counts one call of a server-side tool, which the usage may
// already include.
func (r *Reply) countServerToolCall(tool string) {
	if r.serverToolCalls == nil {
		r.serverToolCalls = map[string]int{}
	}
	r.serverToolCalls[tool]++
	r.recordServerToolUses(tool, r.serverToolCalls[tool])
}

func (r *Reply) readOllamaChunk(o value) {
	r.recordError(o.getValue("error"))
	r.resp.Model = cmp.Or(r.resp.Model, o.getValue("model").getString())
	r.addText(o.getValue("response").getString())
	r.readChatMessage(o.getValue("message"))
	if o.getValue("done").getBool() {
		r.recordFinishReason(o.getValue("done_reason").getString())
		r.resp.Usage.Input, r.resp.Usage.Output = o.getMaxCount("prompt_eval_count"), o.getMaxCount("eval_count")
		r.done, r.hasFinalUsage = true, true
	}
}

func (r *Reply) readEmbeddingsReply(o value) {
	r.recordError(o.getValue("error"))
	r.readOpenAIUsage(o.getValue("usage"))
	u := &r.resp.Usage
	u.Input, u.Output = u.Input+u.Output+o.getMaxCount("prompt_eval_count")+o.getValue("usageMetadata").getMaxCount("promptTokenCount"), 0
	for prediction := range o.getItems("predictions") {
		u.Input += prediction.getPath("embeddings.statistics.token_count").getCount()
	}
}
