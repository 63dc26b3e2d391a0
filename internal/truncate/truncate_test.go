package truncate

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

func encodeJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func generateValue(random *rand.Rand, depth int) any {
	switch kind := random.IntN(6); {
	case depth == 0 || kind == 0:
		return strings.Repeat([]string{"a", "語", "\"\\", "\n\x01<", "😀 "}[random.IntN(5)], random.IntN(1<<random.IntN(10)))
	case kind == 1:
		return random.Int64()
	case kind == 2:
		text, _ := json.MarshalIndent([]any{generateValue(random, depth-1)}, "", "\t")
		return string(text)
	case kind == 3:
		object := map[string]any{}
		for i := range random.IntN(8) {
			object[fmt.Sprint(i, strings.Repeat("k\"", random.IntN(1<<random.IntN(7))))] = generateValue(random, depth-1)
		}
		return object
	}
	array := make([]any, random.IntN(12))
	for i := range array {
		array[i] = generateValue(random, depth-1)
	}
	return array
}

// checkNestedJSON checks the strings that generateValue encoded as JSON.
func checkNestedJSON(t *testing.T, text string) {
	t.Helper()
	if !json.Valid([]byte(text)) {
		t.Fatalf("invalid JSON: %s", text)
	}
	var visitValue func(_, value gjson.Result) bool
	visitValue = func(_, value gjson.Result) bool {
		if value.Type == gjson.JSON {
			value.ForEach(visitValue)
		} else if strings.HasPrefix(value.Str, "[") && !strings.HasPrefix(value.Str, "[...") {
			checkNestedJSON(t, value.Str)
		}
		return true
	}
	visitValue(gjson.Result{}, gjson.Parse(text))
}

func TestRandomJSONStaysValidWithinLimit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		input, limit := encodeJSON([]any{generateValue(random, 4)}), random.IntN(1<<(6+random.IntN(8)))
		output, removedChars := Text(input, limit)
		checkNestedJSON(t, output)
		if chars := utf8.RuneCountInString(output); limit >= 100 && chars > limit || !utf8.ValidString(output) {
			t.Fatalf("%d characters under limit %d: %s", chars, limit, output)
		}
		if utf8.RuneCountInString(input) <= limit && (output != input || removedChars != 0) {
			t.Fatalf("input within limit %d was changed: %s", limit, output)
		}
	}
}

func TestRecordsStayWholeAndNoteCountsOmittedRecords(t *testing.T) {
	var records []any
	for i := range 300 {
		records = append(records, map[string]any{"id": i, "name": strings.Repeat("n", 30)})
	}
	input := encodeJSON(map[string]any{"a": "first", "body": encodeJSON(records), "total": 300})
	output, removedChars := Text(input, 8000)
	body := gjson.Get(output, "body").Str
	note := regexp.MustCompile(`(\d+) items omitted, (\d+) characters cut`).FindStringSubmatch(body)
	if note == nil || len(output) > 8000 || len(output) < 7700 || gjson.Get(output, "total").Int() != 300 {
		t.Fatalf("%d characters: %s", len(output), output)
	}
	omittedCount, _ := strconv.Atoi(note[1])
	ids := gjson.Get(body, "#.id").Array()
	if len(ids)+omittedCount != 300 || ids[0].Int() != 0 || ids[len(ids)-1].Int() != 299 || removedChars < len(input)-8000 {
		t.Errorf("%d records kept, %d omitted, %d characters removed", len(ids), omittedCount, removedChars)
	}
}

func TestPartsShareLimitAndKeepPrefix(t *testing.T) {
	for _, partCount := range []int{1, 2, 5, 400} {
		parts := []string{strings.Repeat("0123456789", 500)}
		for len(parts) < partCount {
			parts = append(parts, encodeJSON([]any{len(parts), strings.Repeat("x", 900)}))
		}
		prefixBytes := MaxPrefixBytes(1000)
		output, removedChars := Parts(parts, 1000, prefixBytes)
		if chars := countChars(output); chars > 1000 || chars < 800 || removedChars < countChars(parts)-1000 || !strings.HasPrefix(output[0], parts[0][:prefixBytes]) {
			t.Errorf("%d parts: %d characters kept, %d removed: %q", partCount, chars, removedChars, output)
		}
		if last := output[partCount-1]; partCount > 1 && !json.Valid([]byte(last)) {
			t.Errorf("%d parts: the last is %q", partCount, last)
		}
	}
}

func TestRemovedCharsAreCountedExactly(t *testing.T) {
	const element = `"語\n"` // 6 characters with its comma
	array := "[" + strings.Repeat(element+",", 999) + element + "]"
	for _, input := range []string{array, encodeJSON(array)} {
		output, _ := Text(input, 500)
		note := regexp.MustCompile(`(\d+) items omitted, (\d+) characters cut`).FindStringSubmatch(output)
		if omittedCount := 1000 - strings.Count(output, "語"); note == nil || note[1] != strconv.Itoa(omittedCount) || note[2] != strconv.Itoa(6*omittedCount) {
			t.Errorf("expected a note of %d items of 6 characters: %s", omittedCount, output)
		}
	}
	if output, removedChars := Text("[1,"+strings.Repeat(" ", 900)+"2]", 500); output != "[1,2]" || removedChars != 900 {
		t.Errorf("got %q and %d removed characters, expected [1,2] and 900", output, removedChars)
	}
}

func TestIsJSONPrefix(t *testing.T) {
	for prefix, expected := range map[string]bool{
		"": true, " \n": true, `{"a":[1,`: true, `"ab\`: true, "{}\n": true, `[tr`: true,
		"text": false, "[INFO] started": false, "{}\n{": false, "12": false,
	} {
		if IsJSONPrefix(prefix) != expected {
			t.Errorf("IsJSONPrefix(%q) is not %v", prefix, expected)
		}
	}
}

// Quadratic time would take hours for each of these inputs.
func TestLargeInputs(t *testing.T) {
	const size = 5 << 20
	text := strings.Repeat("line\n", size/5)
	for name, input := range map[string]string{
		"text":           text,
		"numbers":        "[" + strings.Repeat("1,", size/2) + "1]",
		"members":        "{" + strings.Repeat(`"key":{"a":"b"},`, size/16) + `"z":1}`,
		"nested arrays":  strings.Repeat("[", 5000) + encodeJSON(text) + strings.Repeat("]", 5000),
		"nested strings": encodeJSON(encodeJSON([]string{encodeJSON(text)})),
		"long key":       "{" + encodeJSON(text) + ":1}",
		"long number":    "[" + strings.Repeat("1", size) + "]",
		"unclosed":       strings.Repeat("[", size),
	} {
		start := time.Now()
		output, removedChars := Text(input, 50_000)
		if len(output) > 50_000 || removedChars < size-60_000 || json.Valid([]byte(output)) != (name != "text" && name != "unclosed") {
			t.Errorf("%s: %d bytes kept, %d characters removed", name, len(output), removedChars)
		}
		t.Log(name, time.Since(start))
	}
}
