package wire

import (
	"cmp"
	"slices"
	"strconv"
)

// fieldSpan is the byte range of a field's value, or the offset at which the field can
// be inserted. Edits are applied by offset, because a JSON path addresses only the
// first of duplicate keys.
type fieldSpan struct {
	key                  string
	keyStart, start, end int
	prefix, suffix       string // written before and after a new value
	value                value
}

type edit struct {
	start, end int
	text       string
}

// findSpans returns the span of each member whose key matches one of names.
func (v value) findSpans(names ...string) (found []fieldSpan) {
	for m := v.findMember(value{}, names); m.doc != nil; m = v.findMember(m, names) {
		n := m.getNode()
		found = append(found, fieldSpan{key: m.getKey(), keyStart: int(n.keyStart) - 1, start: int(n.start), end: int(n.end), value: m})
	}
	return found
}

// ensureSpans is findSpans, plus an insertion span for names[0] if no key matches one
// of names case-sensitively.
func (v value) ensureSpans(names ...string) []fieldSpan {
	found := v.findSpans(names...)
	if slices.ContainsFunc(found, func(s fieldSpan) bool { return slices.Contains(names, s.key) }) {
		return found
	}
	offset := int(v.getNode().start) + 1
	added := fieldSpan{key: names[0], start: offset, end: offset, prefix: `"` + names[0] + `":`}
	if v.countChildren() > 0 {
		added.suffix = ","
	}
	return append(found, added)
}

// ensureNestedSpans applies ensureSpans to the object in each of parents. A parent that
// is not an object is replaced by one.
func ensureNestedSpans(parents []fieldSpan, names ...string) (found []fieldSpan) {
	for _, p := range parents {
		if p.value.isObject() {
			found = append(found, p.value.ensureSpans(names...)...)
		} else {
			found = append(found, fieldSpan{key: names[0], start: p.start, end: p.end, prefix: p.prefix + `{"` + names[0] + `":`, suffix: "}" + p.suffix})
		}
	}
	return found
}

// getLimit returns the limit in spans, or 0. It uses the last value of a duplicate key,
// and the largest value across different keys.
func getLimit(spans []fieldSpan) (n int) {
	var seen []string
	for _, s := range slices.Backward(spans) {
		if len(seen) < 16 && !slices.Contains(seen, s.key) {
			n, seen = max(n, s.value.getCount()), append(seen, s.key)
		}
	}
	return n
}

func (r *Request) writeValue(s fieldSpan, value string) {
	r.edits = append(r.edits, edit{s.start, s.end, s.prefix + value + s.suffix})
}

// lowerLimit writes n into each span whose value is not an integer from 1 to n.
func (r *Request) lowerLimit(spans []fieldSpan, n int) {
	for _, s := range spans {
		if current := s.value.getCount(); !s.value.isNumber() || current == 0 || current > n || float64(current) != s.value.getFloat() {
			r.writeValue(s, strconv.Itoa(n))
		}
	}
}

// Rewrite returns the segments of the body with the output cap set to limit (unless
// limit is 0), server-side tool limits set and stream usage requested. All other bytes
// are preserved. It returns nil if nothing changes. Call it only once.
func (r *Request) Rewrite(limit int, getRemainingUses Left) []string {
	r.writeToolLimits(getRemainingUses)
	if limit > 0 && !r.FixedCap {
		r.writeCap(limit)
	}
	if len(r.edits) == 0 {
		return nil
	}
	slices.SortStableFunc(r.edits, func(a, b edit) int { return cmp.Compare(a.start, b.start) })
	segments, offset := make([]string, 0, 2*len(r.edits)+1), 0
	for _, e := range r.edits {
		segments, offset = append(segments, r.body[offset:e.start], e.text), e.end
	}
	return append(segments, r.body[offset:])
}
