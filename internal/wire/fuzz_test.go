package wire

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

var apis = [...]API{Chat, Responses, Messages, Gemini, Ollama, Embeddings, Converse, Interactions}

// decodeCaps returns the caps that encoding/json finds in a body.
func decodeCaps(t *testing.T, api API, body string) (caps []any) {
	var root map[string]any
	decoder := json.NewDecoder(strings.NewReader(body))
	decoder.UseNumber()
	if err := decoder.Decode(&root); err != nil {
		t.Fatalf("%v in %s", err, body)
	}
	for _, path := range map[API][]string{
		Chat: {"max_tokens", "max_completion_tokens"}, Responses: {"max_output_tokens"}, Messages: {"max_tokens"}, Ollama: {"options.num_predict"},
		Converse: {"inferenceConfig.maxTokens"}, Interactions: {"generation_config.max_output_tokens"},
		Gemini: {"generationConfig.maxOutputTokens", "generationConfig.max_output_tokens", "generation_config.maxOutputTokens", "generation_config.max_output_tokens"},
	}[api] {
		o := root
		if parent, key, nested := strings.Cut(path, "."); nested {
			o, _ = root[parent].(map[string]any)
			path = key
		}
		if o[path] != nil {
			caps = append(caps, o[path])
		}
	}
	return caps
}

// FuzzRequest checks that every accepted body is rewritten to JSON in which
// encoding/json finds the cap.
func FuzzRequest(f *testing.F) {
	for api := range uint8(len(apis)) {
		for _, body := range []string{
			`{}`,
			`{"system":"` + strings.Repeat(`\\\"\u00e9`, 20) + `","max_tokens":"` + strings.Repeat("9", 200) + `"}`,
			`{"model":"gpt-4o","max_tokens":5,"max\u005ftokens":null,"max_completion_tokens":"9e9","stream":true,"stream_options":{},"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"x"}}]}]}`,
			`{"generation_config":{"max_output_tokens":1.5},"generationConfig":7,"options":{},"contents":{"parts":[{"inlineData":{"mimeType":"audio/wav"}}]},"tools":[{"googleSearch":{}}]}`,
			`{"tools":[{"type":"web_search_20250305","max_uses":99},{"type":"openrouter:web_search"}],"input":[[1,2],{"type":"reasoning","id":"r"}],"max_tool_calls":0,"fallbacks":[{"model":"m"}]}`,
		} {
			f.Add(api, body)
		}
	}
	f.Fuzz(func(t *testing.T, apiIndex uint8, body string) {
		api := apis[int(apiIndex)%len(apis)]
		r, err := Parse(Endpoint{API: api}, body, nil)
		if err != nil {
			return
		}
		getRemainingUses := func(string) int { return 3 }
		r.HoldTools(getRemainingUses)
		sent := cmp.Or(strings.Join(r.Rewrite(100, getRemainingUses), ""), body)
		if !json.Valid([]byte(body)) { // syntax errors inside a string are left to the provider
			return
		}
		caps := decodeCaps(t, api, sent)
		if r.FixedCap || r.Embedding {
			return
		}
		for _, v := range caps {
			number, _ := v.(json.Number)
			if n, err := number.Float64(); err != nil || n < 1 || n > 100 {
				t.Fatalf("a cap of %v in %s", v, sent)
			}
		}
		if len(caps) == 0 {
			t.Fatalf("no cap in %s", sent)
		}
	})
}

// FuzzText checks that long prompt text decodes as it does with encoding/json.
func FuzzText(f *testing.F) {
	f.Add(`a\n\"\\\/\b\f\r\t\u003c\ud83d\ude00\ud83d-\udc00\ud83d\u0041é\\`)
	f.Fuzz(func(t *testing.T, escaped string) {
		quoted := `"` + strings.Repeat(" ", 1024) + escaped + `"`
		var expected string
		isValid := json.Unmarshal([]byte(quoted), &expected) == nil && utf8.ValidString(quoted)
		stored := new(RunCache)
		for range 2 { // the second time from the cache
			r, err := Parse(Endpoint{API: Responses}, `{"instructions":`+quoted+`,"input":[{"content":[{"text":`+quoted+`}]}]}`, stored)
			if isValid && (err != nil || r.Prompt[1].Text != expected || r.Prompt[3].Text != expected) {
				t.Fatalf("read %+v, %v; expected %q", r, err, expected)
			}
		}
	})
}

// FuzzStream checks that the parsed response does not depend on chunk boundaries.
func FuzzStream(f *testing.F) {
	for api := range uint8(len(apis)) {
		for _, body := range []string{
			"data: {\"choices\":[{\"delta\":{\"content\":\"a\",\"tool_calls\":[{\"id\":\"1\",\"function\":{\"name\":\"f\"}}]},\r\ndata: \"finish_reason\":\"length\"}],\"usage\":{\"prompt_tokens\":3,\"cost\":1e-5}}\r\n\r\ndata: [DONE]\r\n\r\n",
			"event: x\ndata: {\"type\":\"message_start\",\"message\":{\"usage\":{\"input_tokens\":4,\"iterations\":[{\"model\":\"m\",\"input_tokens\":1}]}}}\n\ndata: {\"type\":\"error\",\"error\":{\"code\":429}}",
			"data: {\"type\":\"response.completed\",\"response\":{\"output\":[{\"type\":\"function_call\"}],\"usage\":{\"input_tokens\":1}}}\r\r",
			`[{"candidates":[{"content":{"parts":[{"text":"\"}"}]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":2}},{"done":true,"eval_count":1}]`,
		} {
			f.Add(api, uint8(3), []byte(body))
		}
	}
	f.Fuzz(func(t *testing.T, apiIndex, size uint8, body []byte) {
		r, _ := Parse(Endpoint{API: apis[int(apiIndex)%len(apis)], Stream: true}, "{}", new(RunCache))
		whole, chunked := r.Reply(), r.Reply()
		whole.Feed(body)
		for fed, released := 0, 0; fed < len(body); {
			chunk := body[fed:min(fed+int(size)+1, len(body))]
			fed += len(chunk)
			held := chunked.Feed(chunk)
			if held < 0 || fed-held < released {
				t.Fatalf("%d of %d bytes are held after %d were released", held, fed, released)
			}
			released = fed - held
		}
		expected, got := whole.Response(nil), chunked.Response(nil)
		if !reflect.DeepEqual(got, expected) || got.Usage.Input < 0 || got.Usage.Output < 0 || got.Usage.Cost < 0 {
			t.Fatalf("chunked %+v\nwhole %+v", got, expected)
		}
	})
}

// FuzzDocument checks a document's validity, keys and values against encoding/json.
func FuzzDocument(f *testing.F) {
	for _, text := range []string{
		` { "a\u0062" : [ -1.5e3 , "]\\" , null, true ] , "":{"c":"\"}"},"d":false,"d":1}`, `[[],{},null,0,1,2,"\\\"",3,[{"a":[1]}] ]`,
		`{"a":1,}`, `[1,2,]`, `[1,2x]`, `{"a" 1}`, `{"a":}`, `{"a":NaN}`, `{"a":"b`, `{"a":1}}`, `[1 2]`, `{1:2}`, ``, "{}\x00", strings.Repeat("[", maxNesting+2),
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var doc document
		root := doc.parseText(text)
		hasUncheckedString := strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == '\\' }) && strings.Contains(text, `"`)
		if isValid := json.Valid([]byte(text)); isValid == doc.isInvalid && (isValid || !hasUncheckedString) && len(text) < 2*maxNesting {
			t.Fatalf("isInvalid is %v for %q", doc.isInvalid, text)
		} else if isValid && utf8.ValidString(text) && len(text) < maxNesting {
			compareValue(t, root, strings.TrimSpace(text))
		}
	})
}

func compareValue(t *testing.T, v value, expected string) {
	if v.getRaw() != expected {
		t.Fatalf("read %q, expected %q", v.getRaw(), expected)
	}
	var members map[string]json.RawMessage
	var items []json.RawMessage
	if v.isObject() && json.Unmarshal([]byte(expected), &members) == nil {
		last := map[string]value{}
		for member := range v.iterateMembers {
			last[member.getKey()] = member
		}
		for key, raw := range members {
			compareValue(t, last[key], string(raw))
		}
	} else if v.isArray() && json.Unmarshal([]byte(expected), &items) == nil {
		items = slices.CompactFunc(items, func(a, b json.RawMessage) bool { return isNumberStart(a[0]) && isNumberStart(b[0]) })
		actual := slices.Collect(v.iterateItems)
		if len(actual) != len(items) {
			t.Fatalf("%d items in %q, expected %d", len(actual), expected, len(items))
		}
		for i, item := range actual {
			compareValue(t, item, string(items[i]))
		}
	}
}

func TestValueLimitExcludesTokenIDs(t *testing.T) {
	for item, expected := range map[string]string{"1,": "<nil>", "{},": "its body has over 2000000 JSON values"} {
		if _, err := Parse(Endpoint{API: Embeddings}, `{"input":[`+strings.Repeat(item, maxNodeCount)+`1]}`, nil); fmt.Sprint(err) != expected {
			t.Errorf("%s: got %v, expected %s", item, err, expected)
		}
	}
}

func TestUsageIsReadAfterAnInvalidNumber(t *testing.T) {
	r, _ := Parse(Endpoint{API: Chat}, "{}", nil)
	reply := r.Reply()
	reply.Whole(`{"choices":[{"logprobs":[-Infinity,NaN],"finish_reason":"stop"}],"usage":{"prompt_tokens":3,"completion_tokens":2}}`)
	if usage := reply.Response(nil).Usage; usage.Input != 3 || usage.Output != 2 {
		t.Errorf("got %+v, expected 3 input and 2 output tokens", usage)
	}
}
