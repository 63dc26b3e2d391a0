package transport

import (
	"bytes"
	"context"
	"net/http/httptrace"
	"net/url"
	"regexp"
	"strings"
	"sync"

	"github.com/tidwall/sjson"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/core/price"
	"github.com/hardcap-go/hardcap/internal/provider"
	"github.com/hardcap-go/hardcap/internal/wire"
)

// CapFieldSelector selects the cap field of a chat completion whose body is edited before
// its URL is visible, and that cannot be resent. Such a body gets max_tokens, which
// unknown hosts honor. net/http traces a request's headers before it reads the body, so
// the field is renamed in the body's buffer if the headers show a host that needs
// max_completion_tokens. If the client has copied the buffer, max_tokens is sent.
//
// The zero value is ready for one call.
type CapFieldSelector struct {
	mu       sync.Mutex
	run      *core.Run
	isTraced bool

	model, field string // field is the cap field that the guard added, or ""
	outputCap    int
	buffer       []byte // the padded body, until its headers are written

	host, path     string // path is traced only in HTTP/2
	hasAzureAPIKey bool
}

// TraceHeaders returns the context for a call to model, which may be an alias.
func (s *CapFieldSelector) TraceHeaders(ctx context.Context, run *core.Run, model string) context.Context {
	if provider.IsOpenAIModel(run.ResolveAlias(model)) { // the name selects the field
		return ctx
	}
	s.isTraced = true
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaderField: s.readHeader, WroteHeaders: s.selectField})
}

// PrepareBody returns the buffer to send. parsed and rewritten are the results of
// [Hints.AdmitChatBody].
func (s *CapFieldSelector) PrepareBody(run *core.Run, parsed *wire.Request, rewritten []byte) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.run, s.model, s.host, s.field, s.buffer = run, parsed.Model, parsed.Endpoint.Host, "", nil
	s.path, s.hasAzureAPIKey = "", false
	if !s.isTraced && s.host == "" {
		return rewritten
	}
	s.field, s.outputCap = parsed.GetAddedCap()
	if s.field != provider.MaxTokens || s.host != "" {
		return rewritten
	}
	s.buffer = append(rewritten, bytes.Repeat([]byte{' '}, len(provider.MaxCompletionTokens)-len(provider.MaxTokens))...)
	return s.buffer
}

func (s *CapFieldSelector) readHeader(name string, values []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.buffer == nil || len(values) == 0 {
		return
	}
	switch strings.ToLower(name) {
	case "host", ":authority":
		s.host = strings.ToLower(values[0])
	case ":path":
		s.path = values[0]
	case "api-key":
		s.hasAzureAPIKey = true
	}
}

// selectField runs on the goroutine that reads the body next.
func (s *CapFieldSelector) selectField() {
	s.mu.Lock()
	defer s.mu.Unlock()
	buffer := s.buffer
	if s.buffer = nil; buffer == nil || !s.needsCompletionFieldLocked() {
		return
	}
	renamed, _ := sjson.DeleteBytes(bytes.TrimSpace(buffer), provider.MaxTokens)
	renamed, err := sjson.SetBytes(renamed, provider.MaxCompletionTokens, s.outputCap)
	if err == nil && len(renamed) <= len(buffer) {
		copy(buffer, append(renamed, bytes.Repeat([]byte{' '}, len(buffer)-len(renamed))...))
		s.field = provider.MaxCompletionTokens
	}
}

func (s *CapFieldSelector) needsCompletionFieldLocked() bool {
	if correction := s.loadCorrectionLocked(); correction.CapField != "" {
		return correction.CapField == provider.MaxCompletionTokens
	}
	target := provider.Target{Provider: provider.IdentifyHost(&url.URL{Host: s.host}), Host: s.host, Model: s.model}
	if u, err := url.ParseRequestURI(s.path); err == nil {
		target.APIVersion, target.IsDeployment = u.Query().Get("api-version"), strings.Contains(u.Path, "/deployments/")
	} else if s.hasAzureAPIKey && (target.Provider == "" || target.Provider == "azure") { // the client's Azure mode
		target.Provider, target.IsDeployment = "azure", true
	}
	rule := provider.SelectCapField(target)
	return rule == provider.CapRule{Field: provider.MaxCompletionTokens, AcceptsOtherField: true} && price.Lookup("", s.model) == nil
}

func (s *CapFieldSelector) loadCorrectionLocked() wire.Correction {
	value, _ := s.run.GuardValues().Load(correctionKey{s.host, s.model})
	correction, _ := value.(wire.Correction)
	return correction
}

var unsupportedFieldPattern = regexp.MustCompile(`(?i)unsupported|not supported|unrecognized|unknown|extra`)

// RecordError makes later calls to the same host and model use the other cap field, if
// err rejects the one that the guard added. No resend verifies the correction, so an
// error for max_tokens must name max_completion_tokens, which a host could ignore.
func (s *CapFieldSelector) RecordError(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.field == "" || s.host == "" || provider.ClassifyError(err).Status/100 != 4 {
		return
	}
	if text := err.Error(); strings.Contains(text, provider.MaxCompletionTokens) && strings.Contains(text, s.field) &&
		unsupportedFieldPattern.MatchString(text) && provider.ParseCapTooLarge(text, s.outputCap, 0) == 0 {
		correction := s.loadCorrectionLocked()
		correction.CapField = provider.GetOtherCapField(s.field)
		s.run.GuardValues().Store(correctionKey{strings.Clone(s.host), s.model}, correction)
	}
}
