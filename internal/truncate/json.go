package truncate

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/hardcap-go/hardcap/internal/jsoncheck"
)

// Each level of nesting is scanned again, so the depth is bounded. A deeper value is
// truncated as a string.
const (
	maxDepth       = 24
	maxEscapeLevel = 4
)

// position is where a text is in the result.
type position struct {
	depth       int // number of enclosing arrays and objects
	escapeLevel int // number of enclosing JSON strings
}

// measureRune returns the number of characters that r occupies after escaping.
func (p position) measureRune(r rune) int {
	switch {
	case p.escapeLevel == 0:
		return 1
	case r == '"' || r == '\\':
		return 1 << p.escapeLevel
	case r == '\n' || r == '\r' || r == '\t':
		return 1<<(p.escapeLevel-1) + len("n")
	case r < ' ':
		return 1<<(p.escapeLevel-1) + len("u0000")
	}
	return 1
}

// measureText sums measureRune over text. A sum above limit is a lower bound.
func (p position) measureText(text string, limit int) (chars int) {
	if p.escapeLevel == 0 {
		return utf8.RuneCountInString(text[:min(len(text), utf8.UTFMax*max(limit, 0)+1)])
	}
	for _, r := range text {
		if chars += p.measureRune(r); chars > limit {
			break
		}
	}
	return chars
}

// getMaxNoteChars bounds the length of a value that consists of a note.
func (p position) getMaxNoteChars() int { return 72 + 4*p.measureRune('"') }

// hasJSONStart reports whether text starts as an object, an array or a string does.
func hasJSONStart(text string) bool {
	text = strings.TrimSpace(text)
	return text != "" && strings.Contains(`{["`, text[:1])
}

func isJSON(text string) bool { return hasJSONStart(text) && jsoncheck.IsValid(text) }

// IsJSONPrefix reports whether a text that starts with prefix can be JSON, of which
// truncation keeps no particular prefix.
func IsJSONPrefix(prefix string) bool {
	if !hasJSONStart(prefix) {
		return strings.TrimSpace(prefix) == ""
	}
	err := json.NewDecoder(strings.NewReader(prefix)).Decode(new(json.RawMessage))
	return errors.Is(err, io.ErrUnexpectedEOF) || isJSON(prefix)
}

// truncateValue shortens the valid JSON value raw to limit characters at p. If raw is a
// string, decoded is its content.
func (t *truncator) truncateValue(raw, decoded string, limit int, p position) string {
	if p.measureText(raw, limit) <= limit {
		return raw
	}
	if (raw[0] == '{' || raw[0] == '[') && p.depth < maxDepth {
		return t.truncateContainer(gjson.Parse(raw), limit, p)
	}
	limit -= 2 * p.measureRune('"')
	p.escapeLevel++
	if raw[0] == '"' {
		return quoteString(t.truncateText(decoded, limit, p))
	}
	return quoteString(t.truncateMiddle(raw, limit, p))
}

// truncateContainer shortens the longest values of an array or object, and replaces
// the items that still do not fit with one note.
func (t *truncator) truncateContainer(container gjson.Result, limit int, p position) string {
	p.depth++
	s := newSelection(limit-len("[]"), len(","), p)
	isObject, hasObjects := container.IsObject(), false
	for key, value := range container.ForEach {
		if isObject {
			s.addItem(key.Raw+":", value.Raw, value.Str)
		} else {
			s.addItem("", value.Raw, value.Str)
			hasObjects = hasObjects || value.IsObject()
		}
	}
	share := s.computeShare()
	var items []string
	for _, i := range s.head {
		items = append(items, i.key+t.truncateValue(i.value, i.decoded, share, p))
	}
	if s.omittedCount > 0 {
		t.removedChars += s.omittedChars
		note := quoteString(s.formatNote())
		if isObject {
			note = `"...":` + note
		} else if hasObjects { // an array of objects keeps its element type
			note = `{"...":` + note + "}"
		}
		items = append(items, note)
	}
	for _, i := range s.tail {
		items = append(items, i.key+t.truncateValue(i.value, i.decoded, share, p))
	}
	if isObject {
		return "{" + strings.Join(items, ",") + "}"
	}
	return "[" + strings.Join(items, ",") + "]"
}

// quoteString encodes text with exactly the escapes that measureRune counts.
func quoteString(text string) string {
	quoted := []byte{'"'}
	for _, c := range []byte(text) {
		if index := strings.IndexByte("\"\\\n\r\t", c); index >= 0 {
			quoted = append(quoted, '\\', `"\nrt`[index])
		} else if c < ' ' {
			quoted = fmt.Appendf(quoted, `\u%04x`, c)
		} else {
			quoted = append(quoted, c)
		}
	}
	return string(append(quoted, '"'))
}
