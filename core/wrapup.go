package core

import (
	"cmp"
	"fmt"
	"sort"
	"strings"
)

// WrapMode is how a caller can turn a model call into a wrap-up call.
type WrapMode uint8

// The wrap-up modes. Both send the request with tools disabled.
const (
	WrapReplace WrapMode = iota + 1 // by replacing all messages with one
	WrapAppend                      // as WrapReplace, or by appending a message
)

// WrapUp tells the caller to make the run's final call, with tools disabled and Note as
// a user message. The caller must drop any tool call in the reply.
type WrapUp struct {
	Note string
	// Replace is set if Note is to be sent alone. Note then contains as much of the
	// conversation as fits.
	Replace bool
}

const (
	wrapUpNote = "Stop here: there is no room for more steps, and tools are off. " +
		"Give your best brief answer now from what is known so far, and say what is left undone."
	transcriptHead = "This is your work on a request so far.\n\n"
	// wrapUpInputTokens is reserved for the note and the start of new tool results.
	wrapUpInputTokens = 1536
)

// canWrapUp reports whether the call could be its run's wrap-up call. A call inside a
// tool or another layer cannot, because its reply does not go to the user.
func (r *Run) canWrapUp(req *Request, f frame) bool {
	if req.WrapUp == 0 || !r.policy.WrapUp || r.policy.Shadow || f.tool != nil && f.tool.run == r {
		return false
	}
	for outer := f.call; outer != nil && outer.run == r; outer = outer.outer {
		if outer.req.WrapUp != 0 {
			return false
		}
	}
	return true
}

// sizeWithWrapUpLocked sizes an ordinary call if a wrap-up call would still fit after
// it, and otherwise sizes the wrap-up call.
func (e *estimate) sizeWithWrapUpLocked(a *admission, available amounts) *Stop {
	r := e.run
	if a.wrapUp != nil {
		e.input.tokens, e.input.bytes, a.wrapUp = a.originalInput.tokens, a.originalInput.bytes, nil
	}
	if r.progress.wrapUp.done != nil && e.retry == 0 {
		return new(*r.progress.wrapUp.done)
	}
	cause := cmp.Or(r.progress.wrapUp.due, r.progress.wrapUp.done, e.req.Last)
	if deadline := r.getDeadlineLocked(true); cause == nil && deadline.at <= r.tree.getElapsed() {
		cause = deadline.newStop()
	}
	if cause == nil {
		outputCap, _ := e.getOutputCapRange(false)
		wrapUpReserve := e.estimateMaxUsage(e.input.tokens+wrapUpInputTokens, e.getWrapUpOutput(outputCap))
		wrapUpReserve.steps = 1
		stop := e.selectOutputCapLocked(a, available, wrapUpReserve, true, false)
		if stop == nil || !stop.Reason.isRunLimit() || e.getResizeOptions().canAvoid(stop) {
			return stop
		}
		cause = stop
	}

	a.originalInput = new(e.input)
	stop := e.sizeWrapUpCallLocked(a, available, wrapUpNote, false)
	if e.req.WrapUp != WrapAppend || stop != nil && !e.getResizeOptions().canAvoid(stop) {
		stop = e.sizeTranscriptLocked(a, available)
	}
	if stop != nil {
		e.input, a.wrapUp = *a.originalInput, nil
		if e.getResizeOptions().canAvoid(stop) {
			return stop
		}
		r.progress.setWrapUpReserveLocked(amounts{})
		return new(*cause)
	}
	a.wrapUpCause = cause
	return nil
}

// getWrapUpOutput returns the output tokens to reserve. A reasoning model needs more
// than the minimum cap before it produces any text.
func (e *estimate) getWrapUpOutput(outputCap capChoice) int {
	if e.priceSet.info.reasons || e.req.Reasons {
		return max(outputCap.minimum, min(outputCap.limit, defaultOutput))
	}
	return outputCap.minimum
}

func (e *estimate) sizeWrapUpCallLocked(a *admission, available amounts, note string, replace bool) *Stop {
	a.wrapUp = &WrapUp{Note: note, Replace: replace}
	added := len(note) + messageOverheadTokens
	if e.input.tokens, e.input.bytes = a.originalInput.tokens+added, a.originalInput.bytes+added; replace {
		e.input.tokens, e.input.bytes = promptOverheadTokens+added, promptOverheadTokens+added
	}
	return e.selectOutputCapLocked(a, available, amounts{}, true, false)
}

// sizeTranscriptLocked sizes a wrap-up call whose only message is as much of the
// conversation as fits.
func (e *estimate) sizeTranscriptLocked(a *admission, available amounts) *Stop {
	const framing = promptOverheadTokens + messageOverheadTokens + len(transcriptHead) + len(wrapUpNote) + 2
	e.input.tokens = 0
	outputCap, _ := e.getOutputCapRange(false)
	remaining := a.getMinRemainingLocked(true, false)
	if e.run.progress.wrapUp.reserve.steps > 0 {
		outputCap.minimum = e.getWrapUpOutput(outputCap)
	}
	exceedsLimits := func(text int) bool {
		return int64(framing+text+e.extraInput) > resolveLimit(e.run.limits.enforced.input, noLimit) || !e.estimateMaxUsage(framing+text, outputCap.minimum).fitsIn(remaining)
	}
	parts := e.req.Prompt
	// Every part is truncated to the same length, so that short parts stay complete.
	partBytes := sort.Search(a.originalInput.bytes, func(partBytes int) bool { return exceedsLimits(writeTranscript(nil, parts, partBytes+1)) })
	var b strings.Builder
	const minPartBytes = 200 // below this, truncate the middle of the whole transcript instead
	writeTranscript(&b, parts, max(partBytes, minPartBytes))
	text := b.String()
	if partBytes < minPartBytes {
		text = truncateBytes(text, sort.Search(len(text), func(n int) bool { return exceedsLimits(n + 1) }))
	}
	return e.sizeWrapUpCallLocked(a, available, transcriptHead+text+"\n\n"+wrapUpNote, true)
}

// writeTranscript writes parts as plain text to b, if it is not nil, with at most
// partBytes of each, and returns a bound on the length.
func writeTranscript(b *strings.Builder, parts []Part, partBytes int) (n int) {
	for _, p := range parts {
		switch p.Kind {
		case PartRole:
			if n += len(p.Text) + 4; b != nil {
				fmt.Fprintf(b, "\n[%s]\n", p.Text)
			}
		case PartText:
			if n += min(len(p.Text), partBytes) + 1; b != nil {
				b.WriteString(truncateBytes(p.Text, partBytes) + "\n")
			}
		}
	}
	return n
}

// truncateBytes keeps the head and tail of s in at most n bytes.
func truncateBytes(s string, n int) string {
	const gap = " [...] "
	if len(s) <= n {
		return s
	}
	if n -= len(gap); n <= 0 {
		return ""
	}
	return strings.ToValidUTF8(s[:n/2]+gap+s[len(s)-(n-n/2):], "")
}

// isWrapUpDue reports whether the run has met a limit and is still to make its
// last call.
func (r *Run) isWrapUpDue() bool {
	r.tree.Lock()
	defer r.tree.Unlock()
	return r.progress.wrapUp.due != nil && r.status.getErrorLocked() == nil
}
