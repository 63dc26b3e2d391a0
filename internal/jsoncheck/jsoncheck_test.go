package jsoncheck

import (
	"encoding/json"
	"strings"
	"testing"
)

func FuzzIsValid(f *testing.F) {
	for _, text := range []string{
		` {"a\u00e9":[-1.5e+3,0,true,null,"\"\\"],"":{}} `, "\"\xff\"", "\"\n\"", `"\x"`, `"\u12"`,
		``, `-`, `01`, `1.`, `1e`, `NaN`, `tru`, `[1,]`, `[,1]`, `[1 2]`, `{"a":1,}`, `{"a"}`, `{1:2}`, `{}{}`, `[}`, "{}\x00",
	} {
		f.Add(text)
	}
	f.Fuzz(compareWithEncodingJSON)
}

func TestDepthLimit(t *testing.T) {
	for _, depth := range []int{MaxDepth, MaxDepth + 1} {
		for _, opening := range []string{`[`, `["]",`, `["[",`, `["\"]",`, `["\\",`} {
			compareWithEncodingJSON(t, strings.Repeat(opening, depth)+"1"+strings.Repeat("]", depth))
		}
		compareWithEncodingJSON(t, strings.Repeat(`{"}":`, depth)+"1"+strings.Repeat("}", depth))
		compareWithEncodingJSON(t, "["+strings.Repeat("[],", depth)+"1]")
		compareWithEncodingJSON(t, "[]"+strings.Repeat("[", depth))
	}
}

func compareWithEncodingJSON(t *testing.T, text string) {
	if expected := json.Valid([]byte(text)); IsValid(text) != expected {
		t.Errorf("IsValid(%.80q) is not %v", text, expected)
	}
}
