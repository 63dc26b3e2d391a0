package core

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http/httptrace"
	"sync"
	"time"

	"github.com/hardcap-go/hardcap/internal/provider"
)

// requestWatch traces a call's HTTP requests through its context. It detects what
// clients do not report and what affects the charge: a request that never connected,
// one that was resent after its response was lost, and a deferred one being sent.
type requestWatch struct {
	call   *Call
	cancel context.CancelCauseFunc

	mu sync.Mutex
	requestState
	refused bool // no further request must be sent
}

// requestState is the progress of a call's latest HTTP request.
type requestState struct {
	sentAt            time.Time
	host              string // with its port; the proxy's, if there is one
	dialed, connected bool
	awaitingResponse  bool // a request was sent, and no response byte has arrived
	responded         bool
}

var errLostResponse = errors.New("hardcap: the reply was lost and the client sent the request again")

// abortRequest ends the watched context, if there is one.
func (w *requestWatch) abortRequest(cause error) {
	if w != nil {
		w.mu.Lock()
		w.refused = true
		w.mu.Unlock()
		w.cancel(cause)
	}
}

// refuseRequests lets a request that has a connection finish, and aborts any other.
func (w *requestWatch) refuseRequests() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.refused = true; w.dialed && !w.awaitingResponse && !w.responded {
		w.cancel(context.Canceled)
	}
}

// onGetConn admits a request that no admission covers. It first settles a previous
// request whose response was lost, so that it holds nothing while it waits. A request
// that failed early, by GOAWAY or a reset, is free and leaves its admission to the next.
func (w *requestWatch) onGetConn(host string) {
	w.mu.Lock()
	isResend, isRefused := w.awaitingResponse, w.refused
	if isResend && time.Since(w.sentAt) < gatewayFailureTime {
		isResend, w.connected = false, false
	}
	w.host, w.dialed, w.awaitingResponse, w.responded = host, true, false, false
	w.mu.Unlock()
	if isRefused {
		w.cancel(context.Canceled)
		return
	}
	sender := w.call
	if isResend {
		sender = sender.getSender()
		lost := sender.detachReservation()
		if lost == nil {
			return // an inner layer admits each request
		}
		_ = sender.run.AfterModel(lost, Response{Err: errLostResponse})
		_ = sender.run.AfterModel(w.call.takeDelegate(), Response{Err: errLostResponse})
	} else if !sender.isUndelegated() {
		return
	}
	req := sender.getFixedRequest()
	req.Provider = provider.RefineForHost(req.Provider, host)
	_, _ = w.call.Admit(req) // a refusal aborts the request
}

// onGotConn closes an HTTP/1 connection that a refused request got, since net/http
// writes to it without checking the context again. HTTP/2 does check.
func (w *requestWatch) onGotConn(info httptrace.GotConnInfo) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.refused {
		w.connected, w.awaitingResponse, w.sentAt = true, true, time.Now()
	} else if conn, isTLS := info.Conn.(*tls.Conn); info.Conn != nil && (!isTLS || conn.ConnectionState().NegotiatedProtocol != "h2") {
		_ = info.Conn.Close()
	}
}

func (w *requestWatch) onFirstByte() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.awaitingResponse, w.responded = false, true
}

// Watch returns a context with which to send the call's request, so that one
// that is resent after a lost response is charged twice, and one that never connects is free. A
// deferred call that nothing has admitted is admitted as its request starts. ctx
// comes from [Run.BeforeModel]. [Generate] does this itself.
func (c *Call) Watch(ctx context.Context) context.Context {
	w := &requestWatch{call: c, requestState: requestState{sentAt: c.run.getNow()}}
	c.watch = w
	ctx, w.cancel = context.WithCancelCause(ctx)
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GetConn: w.onGetConn, GotConn: w.onGotConn, GotFirstResponseByte: w.onFirstByte})
}

// GetHost returns the host and port to which a watched call last connected, or "".
func (c *Call) GetHost() string {
	if c.findWatch() == nil {
		return ""
	}
	return c.getRequestState().host
}
