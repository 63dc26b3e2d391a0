package transport

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/internal/streambuffer"
	"github.com/hardcap-go/hardcap/internal/wire"
)

const (
	// lingerTimeout is how long a stream may stay open after its terminal event, or
	// after Close if the model has finished. Reading to its end gives the usage, and
	// lets the connection be used again.
	lingerTimeout = 250 * time.Millisecond
	// A stream is cancelled at maxStreamBytes plus maxBytesPerToken for each token of
	// its cap, whatever it contains.
	maxStreamBytes, maxBytesPerToken = 64 << 20, 1 << 10
	maxBacklogReads                  = 256 // of up to 4 KiB each
)

// stream is the body of a streamed response. It is read ahead of its reader, and
// its last bytes are withheld until the call is settled.
type stream struct {
	*exchange
	upstream *http.Response
	trailer  *http.Header // of the reader's response
	buffer   *streambuffer.Buffer[[]byte]
	closed   atomic.Bool
	unread   []byte // the reader's own

	released     chan struct{} // closed once the call is settled or abandoned
	markReleased func()

	mu       sync.Mutex
	reply    *wire.Reply
	ended    bool
	withheld []byte // received, and not yet in buffer
}

// startStream returns a copy of upstream, since net/http writes its trailer on the
// goroutine that reads the body.
func (x *exchange) startStream(upstream *http.Response) *http.Response {
	resp := *upstream
	s := &stream{exchange: x, upstream: upstream, trailer: &resp.Trailer, buffer: streambuffer.New[[]byte](maxBacklogReads), released: make(chan struct{}), reply: x.parsed.Reply()}
	s.markReleased = sync.OnceFunc(func() { close(s.released) })
	s.reply.ReadHeader(upstream.Header)
	s.reply.CountOutput, s.reply.DropsLongText = x.call.CountOutput, x.dropsLongText
	resp.Body, resp.Trailer = s, upstream.Trailer.Clone()
	go s.readUpstream()
	return &resp
}

// recorder keeps the bytes that a decoder consumes. It is an io.ByteReader, so that
// the decoder does not read ahead.
type recorder struct {
	source   *bufio.Reader
	consumed []byte
}

func (r *recorder) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	r.consumed = append(r.consumed, p[:n]...)
	return n, err
}

func (r *recorder) ReadByte() (byte, error) {
	b, err := r.source.ReadByte()
	if err == nil {
		r.consumed = append(r.consumed, b)
	}
	return b, err
}

func (s *stream) readUpstream() {
	// The body may ignore its context.
	stopWatching := context.AfterFunc(s.ctx, func() { s.finish(context.Cause(s.ctx)) })
	if s.isDetached {
		defer context.AfterFunc(s.callerCtx, func() { s.interrupt(context.Cause(s.callerCtx)) })()
	}
	source, err := io.Reader(s.upstream.Body), error(nil)
	chunk, encoded := make([]byte, 4<<10), (*recorder)(nil)
	if encoding := getEncoding(s.upstream.Header); encoding == "gzip" || encoding == "deflate" {
		// With room for its whole window, each Read returns all that the decoder has consumed.
		chunk, encoded = make([]byte, 33<<10), &recorder{source: bufio.NewReader(source)}
		source, err = newDecoder(s.upstream.Header, encoded, encoded.source)
	}
	var lingerTimer *time.Timer
	bytesLeft := maxStreamBytes + maxBytesPerToken*s.call.MaxOutput
	for n := 0; err == nil; {
		n, err = source.Read(chunk)
		done, overflow := s.feed(chunk[:n], encoded)
		if bytesLeft -= n; bytesLeft < 0 && !s.call.Shadow {
			overflow = s.run.Halt(core.Stop{Reason: core.ReasonOutputTokens, Name: s.parsed.Model, Detail: "the stream passed 64 MiB without ending and was cancelled"})
		}
		if err = cmp.Or(overflow, err); done && lingerTimer == nil && err == nil {
			lingerTimer = time.AfterFunc(lingerTimeout, func() { s.finish(nil) })
			defer lingerTimer.Stop()
		}
	}
	if stopWatching() {
		s.finish(err)
	}
}

// feed parses decoded bytes, and passes on those that need not wait. It reports
// whether the terminal event has come, and the error of a stream that passed its cap.
func (s *stream) feed(p []byte, encoded *recorder) (done bool, overflow error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return false, io.ErrClosedPipe
	}
	if held := s.reply.Feed(p); encoded == nil {
		s.withheld = append(s.withheld, p...)
		s.releaseLocked(len(s.withheld) - held)
	} else if s.withheld, encoded.consumed = append(s.withheld, encoded.consumed...), encoded.consumed[:0]; held == 0 {
		s.releaseLocked(len(s.withheld))
	}
	return s.reply.Done(), s.reply.Overflow()
}

// releaseLocked gives the reader the first n withheld bytes.
func (s *stream) releaseLocked(n int) {
	if n > 0 {
		s.buffer.Push(s.withheld[:n:n])
		s.withheld = s.withheld[n:]
	}
}

// finish settles the call, once, and closes the upstream body.
func (s *stream) finish(err error) {
	if s.settleOnce(err) {
		s.upstream.Body.Close()
	}
}

// settleOnce replaces the withheld bytes by any stop, so that no client takes a
// truncated response for a whole one.
func (s *stream) settleOnce(err error) (first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return false
	}
	s.ended = true
	defer s.markReleased()
	end := io.EOF
	if errors.Is(err, io.EOF) {
		end, err = trailerEOF{s.upstream.Trailer}, nil
	} else if s.reply.Done() {
		err = nil
	}
	stop := s.settle(s.reply.Response(err))
	if stop == nil {
		s.releaseLocked(len(s.withheld))
	}
	s.buffer.Close(cmp.Or(stop, err, end))
	return true
}

// trailerEOF carries the upstream trailer to the reader's goroutine.
type trailerEOF struct{ trailer http.Header }

func (trailerEOF) Error() string { return io.EOF.Error() }

func (s *stream) Read(p []byte) (int, error) {
	if s.closed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	if len(s.unread) == 0 {
		next, ok, err := s.buffer.Next()
		if end, isEOF := errors.AsType[trailerEOF](err); isEOF {
			if err = io.EOF; *s.trailer == nil {
				*s.trailer = end.trailer
			} else {
				maps.Copy(*s.trailer, end.trailer)
			}
		}
		if !ok {
			return 0, err
		}
		s.unread = next
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// Close returns once the call is settled or abandoned.
func (s *stream) Close() error {
	s.closed.Store(true)
	s.mu.Lock()
	awaitsUsage := s.reply.Finished() && !s.reply.Done()
	s.mu.Unlock()
	switch {
	case s.readToEnd:
	case awaitsUsage:
		defer time.AfterFunc(lingerTimeout, func() { s.interrupt(context.Canceled) }).Stop()
	default:
		s.interrupt(context.Canceled)
	}
	<-s.released
	return nil
}
