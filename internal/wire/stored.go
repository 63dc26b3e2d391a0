package wire

import (
	"strings"

	"github.com/hardcap-go/hardcap/core"
)

// The Responses and Interactions APIs store responses. A request that references one of
// its run's by ID is held at that size instead of the context window.

type storedKey struct{ host, model, id string }

// storedResponse is a response, whose usage bounds it and its reasoning items.
type storedResponse struct {
	outputTokens       int
	conversationTokens int // input tokens that a continuation can read; 0 if unknown
	reasoningTokens    int // in the conversation; a later turn's usage may omit them
}

func (s *RunCache) findResponse(r *Request, id string) *storedResponse {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byID[storedKey{r.Endpoint.Host, r.Model, id}]
}

// addStoredConversation adds the conversation of the previous response id to
// ExtraInput.
func (r *Request) addStoredConversation(id string) {
	if previous := r.cache.findResponse(r, id); previous != nil && previous.conversationTokens > 0 {
		r.ExtraInput += previous.conversationTokens
		r.storedReasoningTokens += previous.reasoningTokens
		return
	}
	r.markOpaque(core.OpaqueInput, "a conversation that the provider stores")
}

// addStoredReasoning adds the stored reasoning item id to ExtraInput.
func (r *Request) addStoredReasoning(id string) {
	previous := r.cache.findResponse(r, id)
	if previous == nil {
		r.markOpaque(core.OpaqueInput, "reasoning that the provider stores")
		return
	}
	r.ExtraInput = min(r.ExtraInput+previous.outputTokens, maxCount)
	r.storedReasoningTokens = min(r.storedReasoningTokens+previous.outputTokens, maxCount)
}

// recordStoredResponse records the token counts of a response whose usage is final.
func (r *Reply) recordStoredResponse(reasoningIDs []string) {
	const maxEntries = 4096
	req, u := r.req, r.resp.Usage
	s := req.cache
	if s == nil || !r.hasFinalUsage || u.Input == 0 {
		return
	}
	response := &storedResponse{outputTokens: u.Output, reasoningTokens: req.storedReasoningTokens + u.Reasoning}
	if req.Opaque == 0 && !req.mayTruncateInput {
		response.conversationTokens = u.Input + u.Output + req.storedReasoningTokens
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byID == nil {
		s.byID = map[storedKey]*storedResponse{}
	}
	for _, id := range append(reasoningIDs, r.resp.ID) {
		if id != "" && len(s.byID) < maxEntries {
			s.byID[storedKey{strings.Clone(req.Endpoint.Host), req.Model, strings.Clone(id)}] = response
		}
	}
}
