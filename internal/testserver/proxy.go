package testserver

import (
	"context"
	"net"
	"strings"
	"sync"
)

// Proxy forwards TCP connections to a server, and drops or delays their data on demand.
// Its methods are safe for concurrent use.
type Proxy struct {
	Addr string

	target string
	stop   context.CancelFunc
	wg     sync.WaitGroup

	mu                     sync.Mutex
	repliesToDrop, dropped int
	roundTripCount         int
	isAwaitingReply        bool
	onDrop                 func()
	resumed                chan struct{} // not nil while stalled
}

// StartProxy starts a proxy to the address of a server.
func StartProxy(target string) (*Proxy, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	context.AfterFunc(ctx, func() { l.Close() })
	p := &Proxy{Addr: l.Addr().String(), target: target, stop: stop}
	p.wg.Go(func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			p.wg.Go(func() { p.serveConnection(ctx, client) })
		}
	})
	return p, nil
}

// URL turns a URL of the server into one of the proxy.
func (p *Proxy) URL(direct string) string { return strings.Replace(direct, p.target, p.Addr, 1) }

// DropReplies drops the server's next n replies and closes their connections, so the
// client sees a failure of an operation that the server has applied.
func (p *Proxy) DropReplies(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.repliesToDrop = n
}

// DropNextReply drops one reply, and calls beforeClose before the client sees the failure.
func (p *Proxy) DropNextReply(beforeClose func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.repliesToDrop, p.onDrop = 1, beforeClose
}

// Dropped returns the number of replies dropped.
func (p *Proxy) Dropped() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.dropped
}

// CountRoundTrips returns how often a reply has followed a request. It is exact for a client
// that sends one request at a time.
func (p *Proxy) CountRoundTrips() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.roundTripCount
}

// Stall blocks all traffic, without closing connections, until Resume.
func (p *Proxy) Stall() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.resumed == nil {
		p.resumed = make(chan struct{})
	}
}

// Resume forwards the traffic that Stall blocked.
func (p *Proxy) Resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.resumed != nil {
		close(p.resumed)
		p.resumed = nil
	}
}

// Close ends the proxy and its connections.
func (p *Proxy) Close() {
	p.stop()
	p.wg.Wait()
}

func (p *Proxy) serveConnection(ctx context.Context, client net.Conn) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	p.wg.Go(func() { p.relayData(ctx, server, client, false); disconnect() })
	p.wg.Go(func() { p.relayData(ctx, client, server, true); disconnect() })
	<-ctx.Done()
}

func (p *Proxy) relayData(ctx context.Context, to, from net.Conn, isReply bool) {
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if err != nil || !p.shouldForward(ctx, isReply) {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}

// shouldForward blocks during a stall, and reports whether to forward the data.
func (p *Proxy) shouldForward(ctx context.Context, isReply bool) bool {
	p.mu.Lock()
	if isReply && p.isAwaitingReply {
		p.roundTripCount++
	}
	p.isAwaitingReply = !isReply
	resumed, shouldDrop := p.resumed, isReply && p.repliesToDrop > 0
	if shouldDrop {
		if p.onDrop != nil {
			defer p.onDrop()
		}
		p.onDrop = nil
		p.repliesToDrop--
		p.dropped++
	}
	p.mu.Unlock()
	if resumed != nil {
		select {
		case <-resumed:
		case <-ctx.Done():
			return false
		}
	}
	return !shouldDrop
}
