package wire

import (
	"iter"
	"math"
	"strconv"
	"strings"
)

// maxCount bounds every count that is read, so that sums cannot overflow.
const maxCount = 1 << 28

// value is a JSON value in a document. The zero value is a missing one, and like a value
// of another type it gives zero results.
type value struct {
	doc   *document
	index int32
}

func parseJSON(text string) value { return new(document).parseText(text) }

func (v value) getNode() *node { return &v.doc.nodes[v.index] }

// getRaw returns the JSON of v.
func (v value) getRaw() string {
	if v.doc == nil {
		return ""
	}
	n := v.getNode()
	return v.doc.text[n.start:n.end]
}

// getFirstByte returns the byte that identifies the type of v. A missing value is null.
func (v value) getFirstByte() byte {
	if v.doc == nil {
		return 'n'
	}
	return v.doc.text[v.getNode().start]
}

func (v value) exists() bool      { return v.getFirstByte() != 'n' }
func (v value) isObject() bool    { return v.getFirstByte() == '{' }
func (v value) isArray() bool     { return v.getFirstByte() == '[' }
func (v value) isContainer() bool { return v.isObject() || v.isArray() }
func (v value) isString() bool    { return v.getFirstByte() == '"' }
func (v value) isNumber() bool    { return isNumberStart(v.getFirstByte()) }

// getKey returns the key of a member of an object.
func (v value) getKey() string { return v.doc.getKey(v.getNode()) }

// getString returns the text of a string.
func (v value) getString() string {
	if !v.isString() {
		return ""
	}
	n := v.getNode()
	return v.doc.texts.unescapeText(v.doc.text[n.start+1 : n.end-1])
}

// getText returns the text of a string, or the JSON of any other value but null.
func (v value) getText() string {
	if v.isString() || !v.exists() {
		return v.getString()
	}
	return v.getRaw()
}

// getFloat reads a number, quoted or not.
func (v value) getFloat() float64 {
	if !v.isNumber() && !v.isString() {
		return 0
	}
	n, _ := strconv.ParseFloat(v.getText(), 64)
	return n
}

// getCount is getFloat rounded up, from 0 to maxCount.
func (v value) getCount() int {
	if n := v.getFloat(); n > 0 {
		return int(math.Ceil(min(n, maxCount)))
	}
	return 0
}

// getBool reads a boolean, quoted or not, or a number.
func (v value) getBool() bool {
	text := v.getText()
	return strings.EqualFold(text, "true") || strings.EqualFold(text, "t") || v.getFloat() != 0
}

// iterateChildren yields the members or elements of v in order, with repeated keys.
func (v value) iterateChildren(yield func(value) bool) {
	if v.doc != nil {
		nodes := v.doc.nodes
		for index, end := v.index+1, nodes[v.index].next; index < end && yield(value{v.doc, index}); {
			index = nodes[index].next
		}
	}
}

// iterateMembers yields the children of an object.
func (v value) iterateMembers(yield func(value) bool) {
	if v.isObject() {
		v.iterateChildren(yield)
	}
}

// iterateItems yields the children of an array, and any other value but null itself.
func (v value) iterateItems(yield func(value) bool) {
	if v.isArray() {
		v.iterateChildren(yield)
	} else if v.exists() {
		yield(v)
	}
}

func (v value) countChildren() (count int) {
	for range v.iterateChildren {
		count++
	}
	return count
}

// findMember returns the first member after previous, or from the start if that is the zero
// value, whose key is one of names. It ignores case, as servers written in Go do.
func (v value) findMember(previous value, names []string) value {
	if v.doc == nil {
		return value{}
	}
	nodes, hashes := v.doc.nodes, uint64(0)
	for _, name := range names {
		hashes |= 1 << hashKey(name)
	}
	if hashes &= nodes[v.index].memberHashes; hashes == 0 {
		return value{}
	}
	index := v.index + 1
	if previous.doc != nil {
		index = nodes[previous.index].next
	}
	for end := nodes[v.index].next; index < end; index = nodes[index].next {
		if hashes>>nodes[index].keyHash&1 == 0 {
			continue
		}
		key := v.doc.getKey(&nodes[index])
		for _, name := range names {
			if len(key) == len(name) && (key == name || strings.EqualFold(key, name)) {
				return value{v.doc, index}
			}
		}
	}
	return value{}
}

// getValues yields every non-null member whose key is one of names.
func (v value) getValues(names ...string) iter.Seq[value] {
	return func(yield func(value) bool) {
		for member := v.findMember(value{}, names); member.doc != nil; member = v.findMember(member, names) {
			if member.exists() && !yield(member) {
				return
			}
		}
	}
}

// getValue returns the last of getValues, since JSON parsers keep the last duplicate.
func (v value) getValue(names ...string) (last value) {
	for member := range v.getValues(names...) {
		last = member
	}
	return last
}

// getPath applies getValue for each name of a dotted path.
func (v value) getPath(path string) value {
	for name := range strings.SplitSeq(path, ".") {
		v = v.getValue(name)
	}
	return v
}

func (v value) hasValue(names ...string) bool { return v.getValue(names...).exists() }

// getMaxCount returns the largest count among getValues.
func (v value) getMaxCount(names ...string) (n int) {
	for member := range v.getValues(names...) {
		n = max(n, member.getCount())
	}
	return n
}

// getItems yields the items of each of getValues.
func (v value) getItems(names ...string) iter.Seq[value] {
	return func(yield func(value) bool) { v.yieldItems(names, yield) }
}

func (v value) yieldItems(names []string, yield func(value) bool) {
	for member := range v.getValues(names...) {
		for item := range member.iterateItems {
			if !yield(item) {
				return
			}
		}
	}
}
