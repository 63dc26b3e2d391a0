package truncate

import (
	"strings"
	"testing"
)

func BenchmarkParts(b *testing.B) {
	const size = 5_000_000
	repeatToSize := func(text string) string { return strings.Repeat(text, size/len(text)) }
	rows := `{"rows":[` + repeatToSize(`{"id":42,"city":"東京","tags":["a","b"],"note":"It has \"shipped\"."},`) + `{}]}`
	for _, input := range [][2]string{
		{"ASCII text", repeatToSize("One line of a log.\n")},
		{"other text", repeatToSize("Größe 42, 東京 warehouse.\n")},
		{"rows", rows},
		{"rows in a string", encodeJSON(map[string]string{"body": rows})},
		{"numbers", "[" + repeatToSize("0.25,") + "1]"},
		{"long string", encodeJSON(map[string]any{"data": map[string]string{"html": repeatToSize("<p>A \"line\" of a page.</p>\n")}})},
		{"JSON lines", repeatToSize(`{"id":42,"level":"info"}` + "\n")},
	} {
		b.Run(input[0], func(b *testing.B) {
			b.SetBytes(int64(len(input[1])))
			b.ReportAllocs()
			for b.Loop() {
				Parts(input[1:], 50_000, 0)
			}
		})
	}
}
