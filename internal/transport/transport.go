// Package transport is the guard's http.RoundTripper. It admits a model call from
// its HTTP request, writes the output cap, and settles from the response.
package transport

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/internal/async"
	"github.com/hardcap-go/hardcap/internal/wire"
)

// DefaultMaxBody is the largest request body that is read, in bytes.
const DefaultMaxBody = 64 << 20

// Transport guards the requests that it passes to Next. Create one with [New].
type Transport struct {
	Next      http.RoundTripper // nil is http.DefaultTransport
	Provider  string            // overrides the host's
	MaxBody   int64
	ReadToEnd bool
	// Implicit marks a transport that the user did not install. It passes on requests
	// that have no run, and any unreadable one that an enclosing call was admitted for.
	Implicit bool
	// Shared marks the transport of a client that other services use too. To an unknown
	// host, it passes on whatever is not recognizably a model call.
	Shared bool

	describeOnly bool // another Transport beneath this one admits the requests
}

// New returns a transport with the default settings.
func New(next http.RoundTripper) *Transport { return &Transport{Next: next, MaxBody: DefaultMaxBody} }

func (t *Transport) getNext() http.RoundTripper {
	if t.Next == nil {
		return http.DefaultTransport
	}
	return t.Next
}

// CloseIdleConnections lets [http.Client.CloseIdleConnections] reach Next.
func (t *Transport) CloseIdleConnections() {
	(&http.Client{Transport: t.getNext()}).CloseIdleConnections()
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(original *http.Request) (*http.Response, error) {
	ctx := original.Context()
	run, capture := core.RunFrom(ctx), getCapture(ctx)
	if run == nil && t.Implicit || t.describeOnly && capture == nil {
		return t.getNext().RoundTrip(original)
	}
	if x := takeRedirectedExchange(original); x != nil {
		return x.followRedirect(original)
	}
	endpoint := wire.Route(original, t.Provider)
	if endpoint.API == wire.Free {
		return t.getNext().RoundTrip(original)
	}
	req, hints := original.WithContext(ctx), new(Hints) // the caller's request is never changed
	parsed, err := t.readRequest(run, req, &endpoint, hints)
	if err != nil && hints.Enclosing != nil {
		_ = run.AfterModel(hints.Enclosing, core.Response{Unsent: true}) // the run keeps any stop
	}
	switch {
	case errors.Is(err, errRead):
		return refuse(req, err)
	case capture != nil:
		return refuse(req, capture.record(parsed))
	case errors.Is(err, errOtherService):
		return t.getNext().RoundTrip(req)
	case run == nil:
		return refuse(req, core.ErrNoRun)
	case err != nil:
		return t.sendUnreadable(run, req, endpoint, err)
	case hints.Enclosing != nil:
		req = req.WithContext(hints.Enclosing.Transfer(ctx))
	}
	x := &exchange{transport: t, run: run, original: original, parsed: parsed, readToEnd: t.ReadToEnd || hints.ReadToEnd, dropsLongText: hints.KeepsText}
	return x.start(req)
}

var (
	errUnknownEndpoint = errors.New("the transport cannot price this endpoint")
	errOtherService    = errors.New("the request is not for a model provider")
)

// readRequest parses req as a model call, and sets hints to those that it applied.
func (t *Transport) readRequest(run *core.Run, req *http.Request, endpoint *wire.Endpoint, hints *Hints) (*wire.Request, error) {
	isOtherHost, isForeign := t.Shared && endpoint.Provider == "" && !wire.Generates(req), endpoint.API == wire.Foreign
	if isOtherHost && (isForeign || endpoint.API == wire.Unknown) || isForeign && !mayBeJSON(req) {
		return nil, errOtherService
	} else if endpoint.API == wire.Unknown {
		return nil, errUnknownEndpoint
	}
	body, err := readBody(req, t.MaxBody, isForeign)
	switch {
	case isForeign && !errors.Is(err, errRead) && (err != nil || !wire.NamesModel(body)):
		return nil, errOtherService
	case err != nil:
		return nil, err
	case isForeign:
		return nil, errUnknownEndpoint
	}
	*hints = *getHints(req.Context(), run, endpoint, t.Provider)
	parsed, err := hints.parse(run, *endpoint, body)
	switch {
	case err != nil:
		return nil, err
	case parsed.Foreign() || isOtherHost && parsed.Model == "":
		return nil, errOtherService
	case usesCountingEndpoint(parsed):
		parsed.Counter = endpointCounter{t.getNext(), endpoint.API, req.URL, req.Header, req.Host, parsed.Documents}
		parsed.CountsOpaqueInput = parsed.HasOnlyDocumentsOpaque()
	}
	return parsed, nil
}

// sendUnreadable handles a request that may be billed but cannot be read. An
// enclosing call's admission can cover it. Otherwise only a run that limits neither
// cost nor tokens admits it.
func (t *Transport) sendUnreadable(run *core.Run, req *http.Request, endpoint wire.Endpoint, cause error) (*http.Response, error) {
	var done func(status int)
	if errors.Is(cause, errUnknownEndpoint) && (t.Implicit || wire.Generates(req)) {
		done, _ = run.Pass(req.Context())
	}
	var call *core.Call
	if done == nil {
		var err error
		if _, call, err = run.BeforeModel(req.Context(), &core.Request{
			Provider: endpoint.Provider, Model: endpoint.Model, InputTokens: 1, FixedCap: true, Layer: true,
			Embedding: endpoint.API < wire.Chat || endpoint.API == wire.Embeddings,
			Opaque:    core.OpaqueAll, OpaqueReason: fmt.Sprintf("%s %.200q: %v", req.Method, req.URL.Path, cause),
		}); err != nil {
			return refuse(req, err)
		}
	}
	// The response outlives the call, so it keeps the caller's context.
	resp, err := t.getNext().RoundTrip(req)
	outcome := core.Response{Err: err}
	if err == nil {
		outcome.Status = resp.StatusCode
	}
	if done != nil {
		done(outcome.Status)
	}
	_ = run.AfterModel(call, outcome) // the run keeps any stop
	return resp, err
}

// sendWithDeadline returns when the request's context ends, even if Next ignores it.
func (t *Transport) sendWithDeadline(req *http.Request) (*http.Response, error) {
	if honorsContext(t.getNext()) {
		return t.getNext().RoundTrip(req)
	}
	type result struct {
		resp *http.Response
		err  error
	}
	task := async.Start(func() (r result) {
		r.resp, r.err = t.getNext().RoundTrip(req) //nolint:bodyclose // the receiver closes it
		return r
	})
	r, returned := task.Wait(req.Context(), 0)
	if !returned {
		go func() {
			defer func() { _ = recover() }() // the caller has returned, and cannot receive a panic
			if late, _ := task.Wait(context.Background(), 0); late.resp != nil && late.resp.Body != nil {
				late.resp.Body.Close()
			}
		}()
		return nil, context.Cause(req.Context())
	}
	if r.err != nil {
		return nil, r.err
	}
	return r.resp, nil
}

func honorsContext(next http.RoundTripper) bool {
	_, ok := next.(*http.Transport)
	return ok
}
