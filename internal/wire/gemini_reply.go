package wire

import (
	"cmp"
	"iter"
	"strings"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/internal/provider"
)

// readGeminiChunk reads a reply or one of its chunks. A stream has no terminal event, so
// any chunk with a finish reason may be the last.
func (r *Reply) readGeminiChunk(v value) {
	previousFinishCount := r.finishCount
	r.resp.ID, r.resp.Model = cmp.Or(v.getValue("responseId").getString(), r.resp.ID), cmp.Or(v.getValue("modelVersion").getString(), r.resp.Model)
	r.recordError(v.getValue("error"))
	r.recordFinishReason(getEnumName(v.getPath("promptFeedback.blockReason"), ""))
	for candidate := range v.getItems("candidates") {
		r.readCandidate(candidate)
	}
	r.mayBeLastEvent = r.mayBeLastEvent || r.finishCount > previousFinishCount
	// Parse only the first usage (for an interrupted stream) and the final usage.
	if r.finishCount > 0 || !r.req.Stream || r.resp.Usage.Input == 0 {
		r.hasFinalUsage = r.readGeminiUsage(v.getValue("usageMetadata")) && (r.Finished() || !r.req.Stream) || r.hasFinalUsage
	}
}

func (r *Reply) readCandidate(v value) {
	r.recordFinishReason(getEnumName(v.getValue("finishReason"), "", "STOP", "MAX_TOKENS"))
	queries := v.getPath("groundingMetadata.webSearchQueries").countChildren()
	if queries > 1 && provider.BillsSearchPerPrompt(r.req.Model) {
		queries = 1
	}
	if r.recordServerToolUses("web_search", queries); v.getMaxCount("index") > 0 {
		return
	}
	for part := range v.getValue("content").getItems("parts") {
		if text := part.getValue("text"); text.exists() && !part.getValue("thought").getBool() {
			r.addText(text.getString())
		} else if call := part.getValue("functionCall"); call.hasValue("name") {
			r.addToolCall(0, call.getValue("id").getString(), call.getValue("name").getString(), call.getValue("args").getRaw())
		} else if part.hasValue("executableCode") {
			r.countServerToolCall("code_execution")
		}
	}
}

// geminiUsageFields names the counts of a usage object, which differ between Gemini's APIs.
type geminiUsageFields struct {
	input, toolInput, output, thoughts, cached                   string
	inputDetails, toolInputDetails, outputDetails, cachedDetails string // by modality
}

var contentUsageFields = geminiUsageFields{
	input: "promptTokenCount", toolInput: "toolUsePromptTokenCount", output: "candidatesTokenCount", thoughts: "thoughtsTokenCount", cached: "cachedContentTokenCount",
	inputDetails: "promptTokensDetails", toolInputDetails: "toolUsePromptTokensDetails", outputDetails: "candidatesTokensDetails", cachedDetails: "cacheTokensDetails",
}

func (f *geminiUsageFields) parseUsage(o value) core.Usage {
	thoughts := o.getMaxCount(f.thoughts)
	u := core.Usage{
		Input:  o.getMaxCount(f.input) + o.getMaxCount(f.toolInput),
		Output: o.getMaxCount(f.output) + thoughts, Reasoning: thoughts, CacheRead: o.getMaxCount(f.cached),
	}
	addModalityTokens(o.getItems(f.inputDetails, f.toolInputDetails), &u.InputAudio, &u.InputImage, &u.InputVideo)
	addModalityTokens(o.getItems(f.cachedDetails), &u.CacheReadAudio, &u.CacheReadImage, new(int))
	addModalityTokens(o.getItems(f.outputDetails), &u.OutputAudio, &u.OutputImage, &u.OutputVideo)
	return u
}

func (r *Reply) readGeminiUsage(o value) bool {
	u := contentUsageFields.parseUsage(o)
	if u.Input == 0 {
		return false
	}
	u.WebSearches = r.resp.Usage.WebSearches
	r.resp.Usage = u
	r.resp.Tier = provider.NormalizeTier(cmp.Or(o.getValue("serviceTier").getString(), strings.TrimPrefix(o.getValue("trafficType").getString(), "ON_DEMAND_")), "")
	return true
}

func addModalityTokens(details iter.Seq[value], audio, image, video *int) {
	for detail := range details {
		n := detail.getMaxCount("tokenCount") + detail.getMaxCount("tokens")
		switch strings.ToUpper(getEnumName(detail.getValue("modality"), "", "TEXT", "IMAGE", "VIDEO", "AUDIO")) {
		case "AUDIO":
			*audio += n
		case "IMAGE":
			*image += n
		case "VIDEO":
			*video += n
		}
	}
}

// getEnumName returns the name of a protobuf enum value, which Google's older SDKs
// request as a number. names[i] is the name of value i.
func getEnumName(v value, names ...string) string {
	if n := v.getCount(); v.isNumber() && n < len(names) {
		return names[n]
	}
	return v.getText()
}
