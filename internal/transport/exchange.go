package transport

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/internal/provider"
	"github.com/hardcap-go/hardcap/internal/wire"
)

// exchange is one model call, from its admission until it is settled.
type exchange struct {
	transport                *Transport
	run                      *core.Run
	original                 *http.Request
	parsed                   *wire.Request
	readToEnd, dropsLongText bool

	call       *core.Call
	callerCtx  context.Context // with the call's deadline
	ctx        context.Context // of the upstream request
	cancel     context.CancelCauseFunc
	isDetached bool // ctx does not end with callerCtx
}

// start admits the request and sends it.
func (x *exchange) start(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	isSigned := strings.HasPrefix(req.Header.Get("Authorization"), "AWS4-") // the signature covers the body
	if isSigned {
		x.parsed.Freeze()
	}
	ctx, call, err := x.run.BeforeModel(ctx, &x.parsed.Request)
	if err != nil {
		return refuse(req, err)
	}
	x.call, x.callerCtx = call, ctx
	if x.isDetached = !x.parsed.Stream || provider.BillsCancelledStream(x.parsed.Provider, x.parsed.Model); x.isDetached {
		ctx, req.Cancel = context.WithoutCancel(ctx), nil //nolint:staticcheck // http.Client.Timeout sets it beside the context's deadline
	}
	x.ctx, x.cancel = context.WithCancelCause(call.Watch(ctx))
	roundTrip := func() (*http.Response, error) {
		if call.Shadow || isSigned {
			return x.receive(x.send(req))
		}
		acceptReadableEncoding(req)
		return x.receive(x.sendCorrected(req))
	}
	if x.isDetached {
		return x.runDetached(roundTrip)
	}
	return roundTrip()
}

// sendCorrected writes the guard's fields into req and sends it. If the provider
// rejects one of them, it corrects that field, resends, and records the correction.
func (x *exchange) sendCorrected(req *http.Request) (*http.Response, error) {
	const maxCorrections = 3 // stream_options, the cap's field and its size
	for corrections := 0; ; corrections++ {
		attempt := *req
		if pieces := x.parsed.Rewrite(x.call.MaxOutput, x.run.ToolCallsLeft); pieces != nil {
			replaceBody(&attempt, pieces)
		} else if corrections > 0 {
			attempt.Body, _ = req.GetBody()
		}
		resp, err := x.send(&attempt)
		if err != nil {
			return nil, err
		}
		if resp.StatusCode < 300 && corrections > 0 {
			key := correctionKey{strings.Clone(x.parsed.Endpoint.Host), x.parsed.Model}
			x.run.GuardValues().Store(key, x.parsed.Endpoint.Correction)
		}
		if resp.StatusCode != http.StatusBadRequest && resp.StatusCode != http.StatusUnprocessableEntity || corrections == maxCorrections {
			return resp, nil
		}
		raw, _ := x.bufferResponse(resp) // the new body repeats a read error
		text, _ := decode(resp.Header, raw, maxBufferedBytes)
		corrected := x.parsed.Correct(text)
		if corrected == nil {
			return resp, nil
		}
		resp.Body.Close()
		x.parsed = corrected
	}
}

// send makes one HTTP request. If there is no response it settles the call.
func (x *exchange) send(req *http.Request) (resp *http.Response, err error) {
	defer func() {
		if resp == nil { // after a panic too
			defer x.cancel(nil)
			err = x.run.AfterModel(x.call, core.Response{Err: provider.RoundTripError{Err: cmp.Or(err, errNoResponse)}})
			if marked, ok := errors.AsType[provider.RoundTripError](err); ok {
				err = marked.Err
			}
		} else if resp.Body == nil {
			resp.Body = http.NoBody
		}
	}()
	return x.transport.sendWithDeadline(req.WithContext(x.ctx))
}

var errNoResponse = errors.New("hardcap: the next transport gave no response")

// failRoundTrip returns err, and a stop in the form that clients do not retry.
func (x *exchange) failRoundTrip(err error) (*http.Response, error) {
	if errors.Is(err, core.ErrStopped) {
		return refuse(&http.Request{Header: x.original.Header, Method: x.original.Method, URL: x.original.URL}, err)
	}
	return nil, err
}

// receive settles the call from resp, now or as its body is read.
func (x *exchange) receive(resp *http.Response, err error) (*http.Response, error) {
	if err != nil {
		return x.failRoundTrip(err)
	}
	resp.Request = x.original
	switch status := resp.StatusCode; {
	case status >= http.StatusMovedPermanently && status <= http.StatusSeeOther && resp.Header.Get("Location") != "":
		x.awaitRedirect(resp)
	case status < 300 && (x.parsed.Stream || strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream")):
		return x.startStream(resp), nil
	default:
		x.settleWhole(resp)
	}
	return resp, nil
}

// settle returns the stop, if the guard's cap or deadline ended the response.
// Other errors are for the client to find in the response itself.
func (x *exchange) settle(outcome core.Response) (stop error) {
	defer x.cancel(nil)
	if err := x.run.AfterModel(x.call, outcome); errors.Is(err, core.ErrStopped) {
		return err
	}
	return nil
}

// After a 301, 302 or 303 the client sends a GET, whose response may be the
// completion. The call stays open for that GET, which finds it through the
// redirect's Response.Request.

type redirectKey struct{}

func (x *exchange) awaitRedirect(resp *http.Response) {
	raw, err := x.bufferResponse(resp)
	resp.Body.Close()
	pending := new(atomic.Pointer[exchange])
	pending.Store(x)
	resp.Body, resp.Request = newBody(raw, err), x.original.WithContext(context.WithValue(x.original.Context(), redirectKey{}, pending))
	// Only a 303 says that the provider has done the work.
	outcome := core.Response{Status: resp.StatusCode}
	if resp.StatusCode == http.StatusSeeOther {
		outcome = core.Response{Started: true}
	}
	settleUnfollowed := func() {
		if pending.Swap(nil) != nil {
			_ = x.settle(outcome) // the run keeps any stop
		}
	}
	x.run.BeforeEnd(settleUnfollowed)
	time.AfterFunc(time.Second, settleUnfollowed)
}

func takeRedirectedExchange(req *http.Request) *exchange {
	if req.Response == nil || req.Response.Request == nil {
		return nil
	}
	if pending, ok := req.Response.Request.Context().Value(redirectKey{}).(*atomic.Pointer[exchange]); ok {
		return pending.Swap(nil)
	}
	return nil
}

// followRedirect continues the call with req, on req's context: a client with a
// Timeout has cancelled the first request's.
func (x *exchange) followRedirect(req *http.Request) (*http.Response, error) {
	x.cancel(nil)
	var cancel context.CancelFunc
	if deadline, ok := x.callerCtx.Deadline(); ok {
		x.ctx, cancel = context.WithDeadline(req.Context(), deadline)
	} else {
		x.ctx, cancel = context.WithCancel(req.Context())
	}
	x.original, x.isDetached, x.cancel = req, false, func(error) { cancel() }
	return x.receive(x.send(req))
}
