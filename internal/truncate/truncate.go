// Package truncate shortens tool results to a number of characters, in time linear in
// their length. Valid JSON stays valid, and a note replaces whatever is removed.
package truncate

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

const (
	textNote  = "\n[... %d characters cut ...]\n"
	itemsNote = "[... %d items omitted, %d characters cut ...]"
)

// Text returns text in at most limit characters, and the number of characters removed.
// If limit is shorter than the note, only the note remains. A negative limit means no
// limit.
func Text(text string, limit int) (string, int) {
	if limit < 0 || len(text) <= limit {
		return text, 0
	}
	var t truncator
	result := t.truncateText(text, limit, position{})
	return result, t.countRemovedChars([]string{text}, []string{result})
}

// Parts is [Text] for texts that share one limit. The result has the indexes of parts,
// and an omitted part is empty. The first prefixBytes of parts[0] are kept; that prefix
// must be within [MaxPrefixBytes], and [IsJSONPrefix] must be false for it.
func Parts(parts []string, limit, prefixBytes int) ([]string, int) {
	if len(parts) == 1 {
		text, removedChars := Text(parts[0], limit)
		if text == parts[0] {
			return parts, 0
		}
		return []string{text}, removedChars
	}
	if limit < 0 || fitsLimit(parts, limit) {
		return parts, 0
	}
	prefix := parts[0][:prefixBytes]
	s := newSelection(limit-utf8.RuneCountInString(prefix), 0, position{})
	s.addItem("", parts[0][prefixBytes:], "")
	for _, part := range parts[1:] {
		s.addItem("", part, "")
	}
	share := s.computeShare()
	t, result := truncator{removedChars: s.omittedChars}, make([]string, len(parts))
	for i, item := range s.head {
		result[i] = t.truncateText(item.value, share, position{})
	}
	if s.omittedCount > 0 {
		result[len(s.head)] = s.formatNote()
	}
	for i, item := range s.tail {
		result[len(s.head)+s.omittedCount+i] = t.truncateText(item.value, share, position{})
	}
	result[0] = prefix + result[0]
	return result, t.countRemovedChars(parts, result)
}

// MaxPrefixBytes is the length of the head that truncation to limit always keeps of a
// text that is not JSON.
func MaxPrefixBytes(limit int) int {
	const maxNoteChars = 64
	return (limit - maxNoteChars) / 2
}

func fitsLimit(texts []string, limit int) bool {
	for _, text := range texts {
		if limit -= (position{}).measureText(text, min(limit, len(text))); limit < 0 {
			return false
		}
	}
	return true
}

func countChars(texts []string) (count int) {
	for _, text := range texts {
		count += utf8.RuneCountInString(text)
	}
	return count
}

// truncator counts the characters that its notes report.
type truncator struct {
	removedChars int
	hasJSON      bool // a text was truncated as JSON
}

// countRemovedChars includes the whitespace removed from JSON, which has no note.
func (t *truncator) countRemovedChars(inputs, outputs []string) int {
	if !t.hasJSON {
		return t.removedChars
	}
	return max(t.removedChars, countChars(inputs)-countChars(outputs))
}

// truncateText shortens text, which may be JSON, to limit characters at p.
func (t *truncator) truncateText(text string, limit int, p position) string {
	if p.measureText(text, limit) <= limit {
		return text
	}
	if p.escapeLevel <= maxEscapeLevel && isJSON(text) {
		t.hasJSON = true
		return t.truncateValue(strings.TrimSpace(text), gjson.Parse(text).Str, limit, p)
	}
	return t.truncateMiddle(text, limit, p)
}

// truncateMiddle keeps the head and tail of text, with a note between them.
func (t *truncator) truncateMiddle(text string, limit int, p position) string {
	if p.measureText(text, limit) <= limit {
		return text
	}
	removedChars := utf8.RuneCountInString(text)
	available := max(limit-p.measureText(fmt.Sprintf(textNote, removedChars), limit), 0)
	headEnd, tailStart := 0, len(text)
	for tailChars := available / 2; ; removedChars-- {
		r, size := utf8.DecodeRuneInString(text[headEnd:])
		if available-p.measureRune(r) < tailChars {
			break
		}
		headEnd, available = headEnd+size, available-p.measureRune(r)
	}
	for ; ; removedChars-- {
		r, size := utf8.DecodeLastRuneInString(text[:tailStart])
		if available -= p.measureRune(r); available < 0 {
			break
		}
		tailStart -= size
	}
	t.removedChars += removedChars
	return text[:headEnd] + fmt.Sprintf(textNote, removedChars) + text[tailStart:]
}
