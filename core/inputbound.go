package core

import (
	"context"
	"slices"
	"time"

	"github.com/hardcap-go/hardcap/core/price"
	"github.com/hardcap-go/hardcap/internal/async"
	"github.com/hardcap-go/hardcap/internal/imagesize"
	"github.com/hardcap-go/hardcap/internal/provider"
)

const (
	promptOverheadTokens  = 1024 // tokens that a provider may add to any request
	messageOverheadTokens = 64   // tokens that it may add for each further message
	maxPreviousRequests   = 16   // per run
)

// previousRequest is a finished request whose actual usage bounds the requests that
// extend it.
type previousRequest struct {
	req    *Request
	tokens int // input and output
}

// inputBound is an upper bound on the tokens of a request's Prompt.
type inputBound struct {
	tokens          int  // the lowest bound so far
	bytes           int  // the byte bound
	counted         bool // no counter remains to be called
	exact           bool // tokens is a count, not a bound from bytes
	hasImages       bool
	hasUnsizedImage bool // an image has no known token formula
	extends         *Request
}

func boundInputByBytes(req *Request) inputBound {
	if req.InputTokens > 0 {
		return inputBound{tokens: req.InputTokens, counted: true, exact: true}
	}
	b := inputBound{bytes: promptOverheadTokens}
	for i := range req.Prompt {
		p := &req.Prompt[i]
		if p.Kind != PartImage {
			b.bytes += p.boundBytes() // token markers are added only where they can matter
			continue
		}
		n, ok := p.Bound(req.Model)
		for _, model := range req.Fallbacks {
			other, known := p.Bound(model)
			n, ok = max(n, other), ok && known
		}
		b.bytes, b.hasImages, b.hasUnsizedImage = b.bytes+n, true, b.hasUnsizedImage || !ok
	}
	b.tokens = b.bytes
	return b
}

// Bound returns an upper bound on the part's tokens for model, without tokenizing. It
// returns false for an image if the model's formula is unknown.
func (p *Part) Bound(model string) (int, bool) {
	if p.Kind == PartImage {
		width, height := imagesize.Of(p.Text)
		return price.ImageTokens(model, width, height, p.Detail)
	}
	return p.boundText(provider.UsesTokenMarkers(model)), true
}

// boundText is Bound for a part that is not an image.
func (p *Part) boundText(usesTokenMarkers bool) int {
	if usesTokenMarkers && p.Kind != PartRole && p.Kind != PartBlob {
		return len(p.Text) + provider.CountTokenMarkers(p.Text)
	}
	return p.boundBytes()
}

// boundBytes is boundText without token markers.
func (p *Part) boundBytes() int {
	if p.Kind == PartRole {
		return len(p.Text) + 4
	}
	return len(p.Text)
}

// addTokenMarkers raises a bound that is based only on bytes, for a model that can use
// more tokens than bytes.
func (b *inputBound) addTokenMarkers(req *Request) {
	if b.exact || b.tokens < b.bytes {
		return
	}
	for _, p := range req.Prompt {
		if p.Kind == PartText || p.Kind == PartSetup {
			b.tokens += provider.CountTokenMarkers(p.Text)
		}
	}
}

// isComparable reports whether the request's usage can bound that of a later request.
func (b *inputBound) isComparable(req *Request) bool {
	// Ollama leaves cached input out of its count.
	return len(req.Prompt) > 0 && req.Opaque == 0 && !b.hasUnsizedImage && len(req.Fallbacks) == 0 && !req.Embedding && req.Provider != "ollama"
}

// tightenFromPrevious lowers the bound using previous requests that req extends.
func (b *inputBound) tightenFromPrevious(req *Request, known []previousRequest, usesTokenMarkers bool) {
	if !b.isComparable(req) {
		return
	}
	for _, e := range known {
		if added, isExtension, ok := boundAddedTokens(e.req, req, usesTokenMarkers); ok {
			b.tokens = min(b.tokens, e.tokens+added)
			if isExtension {
				b.extends = e.req
			}
		}
	}
}

// boundAddedTokens bounds the tokens that next has beyond prev. Only the last part of
// prev may differ, as it does for an agent that keeps its history in one text.
func boundAddedTokens(prev, next *Request, usesTokenMarkers bool) (added int, isExtension, ok bool) {
	last := len(prev.Prompt) - 1
	if prev.Model != next.Model || prev.Provider != next.Provider || prev.Thinking != next.Thinking ||
		prev.Reasons != next.Reasons || last >= len(next.Prompt) || !slices.Equal(prev.Prompt[:last], next.Prompt[:last]) {
		return 0, false, false
	}
	previousPart, nextPart := &prev.Prompt[last], &next.Prompt[last]
	if isExtension = *previousPart == *nextPart; !isExtension {
		if previousPart.Kind != PartText || nextPart.Kind != PartText {
			return 0, false, false
		}
		common := countCommonPrefix(previousPart.Text, nextPart.Text)
		added = (&Part{Text: nextPart.Text[common:]}).boundText(usesTokenMarkers) + messageOverheadTokens
		isExtension = len(previousPart.Text)-common < messageOverheadTokens
	}
	for i := range next.Prompt[last+1:] {
		switch p := &next.Prompt[last+1+i]; p.Kind {
		case PartSetup:
			return 0, false, false
		case PartImage:
			n, _ := p.Bound(next.Model)
			added += n
		case PartRole:
			added += max(p.boundBytes(), messageOverheadTokens)
		default:
			added += p.boundText(usesTokenMarkers)
		}
	}
	return added, isExtension, true
}

func countCommonPrefix(a, b string) int {
	const blockSize = 128
	n, end := 0, min(len(a), len(b))
	for n+blockSize <= end && a[n:n+blockSize] == b[n:n+blockSize] {
		n += blockSize
	}
	for n < end && a[n] == b[n] {
		n++
	}
	return n
}

// applyCounters calls counters in order until one returns a count. A counter that fails
// or times out leaves the bound unchanged.
func (b *inputBound) applyCounters(ctx context.Context, timeout time.Duration, req *Request, counters ...Counter) (err error) {
	type countResult struct {
		tokens int
		err    error
	}
	b.counted = true
	ctx, cancel := context.WithTimeout(ctx, min(timeout, 15*time.Second))
	defer cancel()
	for _, counter := range counters {
		if counter == nil {
			continue
		}
		got, returned := async.Run(ctx, gracePeriod, func() (got countResult) {
			got.tokens, got.err = counter.Count(ctx, req)
			return got
		})
		switch {
		case !returned:
			err = context.Cause(ctx)
		case got.err != nil:
			err = got.err
		case got.tokens > 0:
			b.tokens, b.exact = min(b.tokens, got.tokens), true
			return nil
		}
	}
	return err
}
