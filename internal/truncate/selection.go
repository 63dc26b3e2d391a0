package truncate

import (
	"fmt"
	"slices"
	"unicode/utf8"
)

// item is a part, an array element, or an object member.
type item struct {
	key, value string // key includes its colon
	decoded    string // the content of a value that is a JSON string
	fixedChars int    // of the key and the separator
	valueChars int    // exact up to the selection's limit
}

// selection keeps the first and last items of a sequence that fit in limit characters
// when each value is truncated to minShare.
type selection struct {
	position
	limit, minShare, separatorChars int

	head, tail                 []item
	tailBuffer                 []item // empty, at the start of the array that contains tail
	usedChars                  int
	omittedCount, omittedChars int
}

func newSelection(limit, separatorChars int, p position) *selection {
	const maxTruncatedItems = 32 // beyond this, whole items are more useful than fragments
	return &selection{position: p, limit: limit, separatorChars: separatorChars, minShare: max(limit/maxTruncatedItems, p.getMaxNoteChars())}
}

func (s *selection) getMinChars(i item) int { return i.fixedChars + min(i.valueChars, s.minShare) }

func (s *selection) addItem(key, value, decoded string) {
	i := item{key, value, decoded, s.measureText(key, s.limit) + s.separatorChars, s.measureText(value, s.limit)}
	s.usedChars += s.getMinChars(i)
	if s.omittedCount == 0 && len(s.tail) == 0 && (s.usedChars <= s.limit/2 || len(s.head) == 0 && s.usedChars <= s.limit) {
		s.head = append(s.head, i)
		return
	}
	if len(s.tail) == cap(s.tail) { // reuse the space of the omitted items
		s.tailBuffer = slices.Grow(s.tailBuffer, 2*len(s.tail)+1)
		s.tail = append(s.tailBuffer, s.tail...)
	}
	s.tail = append(s.tail, i)
	s.omitItemsUntil(s.limit)
}

// omitItemsUntil omits items from the middle until the rest fit in limit characters.
func (s *selection) omitItemsUntil(limit int) {
	for s.usedChars > max(limit, 0) {
		var omitted item
		if len(s.tail) > 0 {
			omitted, s.tail = s.tail[0], s.tail[1:]
		} else {
			omitted, s.head = s.head[len(s.head)-1], s.head[:len(s.head)-1]
		}
		s.usedChars -= s.getMinChars(omitted)
		s.omittedCount++
		chars := omitted.fixedChars + omitted.valueChars
		if s.escapeLevel > 0 || chars > s.limit { // it includes escapes, or is not exact
			chars = utf8.RuneCountInString(omitted.key) + utf8.RuneCountInString(omitted.value) + s.separatorChars
		}
		s.omittedChars += chars
	}
}

// computeShare ends the selection, and returns the largest limit for each value under
// which the items and the note fit.
func (s *selection) computeShare() int {
	available := s.limit
	if s.omittedCount > 0 {
		available -= s.getMaxNoteChars()
		s.omitItemsUntil(available)
	}
	var sizes []int
	for _, i := range slices.Concat(s.head, s.tail) {
		available -= i.fixedChars
		sizes = append(sizes, i.valueChars)
	}
	slices.Sort(sizes)
	for index, size := range sizes {
		if share := available / (len(sizes) - index); size > share {
			return share
		}
		available -= size
	}
	return s.limit
}

func (s *selection) formatNote() string {
	return fmt.Sprintf(itemsNote, s.omittedCount, s.omittedChars)
}
