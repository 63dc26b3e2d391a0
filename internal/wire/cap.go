package wire

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/core/price"
	"github.com/hardcap-go/hardcap/internal/provider"
)

// Defaults for the limit that the caller has not set, on hosts that cap answer tokens
// and reasoning tokens separately.
const (
	defaultAnswerTokens    = 4_000
	defaultReasoningTokens = 12_000
)

// capFields describes the body fields that carry a request's output cap.
type capFields struct {
	caps            []fieldSpan
	thinkingBudgets []fieldSpan // set if no cap field covers reasoning tokens
	capField        string      // the chat completion cap field, if the guard selected it
	needsRewrite    bool        // the original body has no cap that covers all output

	addedCap          int  // the value that Rewrite gave capField, if the body lacked that field
	sentCap           int  // the cap that Rewrite added to a request without one
	omitsCap          bool // the provider rejected the cap as too large
	addsStreamOptions bool
}

// Correction records which of the guard's request changes a host has rejected for one
// model.
type Correction struct {
	NoStreamOptions bool
	CapField        string // overrides the provider's default cap field
	// MaxOutput bounds the model's output when no cap is sent. A cap of that size or
	// more is held but not sent.
	MaxOutput int
}

// readChatCap finds the fields that cap a chat completion. A caller's cap in a field
// that does not bound all output is moved.
func (r *Request) readChatCap(root value) {
	e := &r.Endpoint
	target := provider.Target{Provider: r.Provider, Host: e.Host, Model: r.Model, APIVersion: e.apiVersion, IsDeployment: e.Model != ""}
	if r.Provider == "" && e.Host == "" {
		target.Provider = provider.InferHost(r.Model)
	} else if provider.HasOnlyPrices(r.Provider, e.Host) {
		target.Provider = ""
	}
	rule := provider.SelectCapField(target)
	if field := e.Correction.CapField; field != "" {
		rule.Field, rule.AcceptsOtherField = field, false
	}
	r.ExtraOutput += rule.Margin

	otherField := provider.GetOtherCapField(rule.Field)
	if root.hasValue(otherField) { // null is preserved: some models reject a number in this field
		r.caps = root.findSpans(otherField)
	}
	switch inOtherField := slices.ContainsFunc(r.caps, func(s fieldSpan) bool { return s.key == otherField }); {
	case root.hasValue(rule.Field) || !inOtherField:
		r.caps = append(r.caps, root.ensureSpans(rule.Field)...)
		if !root.hasValue(rule.Field) {
			r.capField = rule.Field
		}
	case !rule.AcceptsOtherField:
		for i := range r.caps {
			s := &r.caps[i]
			s.start, s.prefix = s.keyStart, `"`+rule.Field+`":`
		}
		r.caps, r.capField = append(r.caps, root.findSpans(rule.Field)...), rule.Field
	}
	r.needsRewrite = r.capField != "" && target.Provider != "" // an unknown host is assumed to honor either field

	thinkingSwitch := root.getValue("enable_thinking")
	reasons := thinkingSwitch.getBool() || r.Reasons ||
		!thinkingSwitch.exists() && root.getValue("thinking").getValue("type").getString() != "disabled" && price.Reasons(r.Model)
	answerCap, thinkingBudget := getLimit(r.caps), root.getMaxCount("thinking_budget")
	switch {
	case target.Provider == "" && thinkingSwitch.getBool(): // as on SiliconFlow, whose cap excludes reasoning
		if r.ExtraOutput += thinkingBudget; thinkingBudget == 0 {
			r.markOpaque(core.OpaqueOutput, "enable_thinking with no thinking_budget, which the output cap may not cover")
		}
	case !rule.MaxTokensExcludesReasoning:
	case !reasons:
		if root.hasValue(provider.MaxTokens) { // sufficient if reasoning is off, but rejected together with the other field
			r.needsRewrite = root.hasValue(provider.MaxCompletionTokens) || !root.hasValue("thinking") && !thinkingSwitch.exists() && !provider.IsCappedByMaxTokens(target.Provider, r.Model)
		}
	case rule.Field == provider.MaxTokens:
		r.Reasons, r.thinkingBudgets = true, root.ensureSpans("thinking_budget")
		if answerCap > 0 {
			r.MaxOutput = answerCap + cmp.Or(thinkingBudget, defaultReasoningTokens)
		} else if thinkingBudget > 0 {
			r.DefaultOutput = thinkingBudget + defaultAnswerTokens
		}
		r.needsRewrite = r.needsRewrite || thinkingBudget == 0
	default:
		if r.Reasons = true; r.needsRewrite && answerCap > 0 { // the caller's cap excluded reasoning
			r.MaxOutput = answerCap + cmp.Or(thinkingBudget, defaultReasoningTokens)
			for i := range r.caps {
				r.caps[i].value = value{}
			}
		}
	}
}

// Freeze makes r describe the unmodified body, for a caller that cannot rewrite it.
func (r *Request) Freeze() {
	if r.FixedCap = true; r.needsRewrite {
		r.MaxOutput = 0
	}
}

// writeCap limits all output to tokens.
func (r *Request) writeCap(tokens int) {
	if r.MaxOutput == 0 {
		if maxOutput := r.Endpoint.Correction.MaxOutput; r.omitsCap || maxOutput > 0 && tokens >= maxOutput {
			return
		}
		r.sentCap = tokens
	}
	if r.thinkingBudgets != nil {
		budget := getLimit(r.thinkingBudgets)
		answer := cmp.Or(getLimit(r.caps), max(tokens/4, tokens-cmp.Or(budget, tokens), 1024))
		answer = max(min(answer, max(tokens/2, tokens-cmp.Or(budget, defaultReasoningTokens))), 1)
		r.lowerLimit(r.thinkingBudgets, max(tokens-answer, 1))
		tokens = answer
	}
	for _, s := range r.caps {
		if s.prefix != "" { // it is new, or moves to another field
			r.addedCap = min(cmp.Or(s.value.getCount(), tokens), tokens)
			r.writeValue(s, strconv.Itoa(r.addedCap))
		} else {
			r.lowerLimit([]fieldSpan{s}, tokens)
		}
	}
}

// GetAddedCap returns the chat completion field that Rewrite added and its value, or "".
func (r *Request) GetAddedCap() (field string, tokens int) {
	if r.addedCap == 0 {
		return "", 0
	}
	return r.capField, r.addedCap
}

// Correct reads errorBody, the body of a 400 response to the rewritten request. If it
// rejects a field that the guard added, Correct returns the request to send instead;
// otherwise it returns nil.
func (r *Request) Correct(errorBody string) *Request {
	correction, omitsCap := r.Endpoint.Correction, r.omitsCap
	switch maxOutput := provider.ParseCapTooLarge(errorBody, r.sentCap, len(r.body)); {
	case r.addsStreamOptions && (strings.Contains(errorBody, "stream_options") || strings.Contains(errorBody, "include_usage")):
		correction.NoStreamOptions = true
	case maxOutput > 0 && r.sentCap > 0 && r.thinkingBudgets == nil:
		correction.MaxOutput, omitsCap = maxOutput, true
	case maxOutput == 0 && r.capField != "" && correction.CapField == "" && strings.Contains(errorBody, r.capField):
		correction.CapField = provider.GetOtherCapField(r.capField)
	default:
		return nil
	}
	corrected := r.WithCorrection(correction)
	corrected.omitsCap = omitsCap
	return corrected
}
