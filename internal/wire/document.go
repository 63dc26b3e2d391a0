package wire

import (
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/hardcap-go/hardcap/internal/jsoncheck"
)

const (
	maxNesting   = jsoncheck.MaxDepth
	maxNodeCount = 2_000_000 // bounds the memory of an index
)

// document is a JSON text with an index of its values, which one pass builds. Edits need
// byte offsets and repeated keys, which decoders drop, and a path library such as gjson
// scans a prompt again for each lookup.
type document struct {
	text      string
	nodes     []node // in the order of the text
	offset    int    // of the next byte to read
	isInvalid bool   // the nodes before a syntax error can still be read
	texts     *textCache
}

// node is the position of a value. Its children follow it, up to the index next.
type node struct {
	keyStart, keyEnd int32 // of a member's key, inside its quotes
	start, end, next int32
	hasEscapedKey    bool
	keyHash          uint8
	memberHashes     uint64 // of an object: a bit for each member's keyHash, so that most lookups need no search
}

// hashKey returns a number below 64 that ignores case.
func hashKey(key string) uint8 {
	if key == "" {
		return 0
	}
	return (uint8(len(key))*5 + key[0]&0x1f*3 + key[len(key)-1]&0x1f) % 64
}

func (d *document) getKey(n *node) string {
	if n.hasEscapedKey {
		return unescapeString(d.text[n.keyStart:n.keyEnd])
	}
	return d.text[n.keyStart:n.keyEnd]
}

// parseText indexes the first value of text, and returns it. Earlier values of d become invalid.
// It does not check the contents of strings.
func (d *document) parseText(text string) value {
	if d.nodes == nil {
		d.nodes = make([]node, 0, min(8+len(text)/24, 128))
	}
	d.text, d.nodes, d.offset, d.isInvalid = text[:min(len(text), math.MaxInt32)], d.nodes[:0], 0, false
	d.readValue(node{}, 0)
	if d.skipSpace(); d.offset < len(text) {
		d.isInvalid = true
	}
	if len(d.nodes) == 0 {
		return value{}
	}
	return value{d, 0}
}

// skipSpace advances to the next token and returns its first byte, or 0 at the end.
func (d *document) skipSpace() byte {
	for ; d.offset < len(d.text); d.offset++ {
		if c := d.text[d.offset]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

// skipByte reads c if it is the next token.
func (d *document) skipByte(c byte) bool {
	if d.skipSpace() != c {
		return false
	}
	d.offset++
	return true
}

// abortParse ends parsing at a syntax error.
func (d *document) abortParse() { d.offset, d.isInvalid = len(d.text), true }

// readValue adds the next value, with the key in n.
func (d *document) readValue(n node, depth int) {
	first, index := d.skipSpace(), len(d.nodes)
	n.start = int32(d.offset)
	switch {
	case first == '{' || first == '[':
		d.nodes = appendDoubling(d.nodes, n)
		d.readChildren(first, depth+1)
	case first == '"' && d.skipString(), first != '"' && d.skipLiteral():
		d.nodes = appendDoubling(d.nodes, n)
	default:
		d.abortParse()
		return
	}
	d.nodes[index].end, d.nodes[index].next = int32(d.offset), int32(len(d.nodes))
}

// readChildren reads the object or array that opens at the offset. It indexes only the
// first of consecutive numbers in an array, which are token IDs or a vector.
func (d *document) readChildren(opening byte, depth int) {
	index, closing := len(d.nodes)-1, opening+2 // in ASCII
	if d.offset++; d.skipByte(closing) {
		return
	}
	for isAfterNumber := false; depth <= maxNesting && len(d.nodes) < maxNodeCount; {
		var child node
		first := d.skipSpace()
		if opening == '{' {
			if child.keyStart = int32(d.offset + 1); first != '"' || !d.skipString() {
				break
			}
			child.keyEnd = int32(d.offset - 1)
			if child.hasEscapedKey = strings.IndexByte(d.text[child.keyStart:child.keyEnd], '\\') >= 0; !d.skipByte(':') {
				break
			}
			child.keyHash = hashKey(d.getKey(&child))
			d.nodes[index].memberHashes |= 1 << child.keyHash
		}
		if isAfterNumber && isNumberStart(first) {
			d.skipLiteral()
		} else {
			d.readValue(child, depth)
		}
		if isAfterNumber = isNumberStart(first); d.skipByte(closing) {
			return
		} else if !d.skipByte(',') {
			break
		}
	}
	d.abortParse()
}

// appendDoubling is append, which grows a long slice by only a quarter and so allocates
// five times its final size.
func appendDoubling[T any](items []T, item T) []T {
	if len(items) == cap(items) {
		items = slices.Grow(items, len(items))
	}
	return append(items, item)
}

func isNumberStart(c byte) bool { return c == '-' || '0' <= c && c <= '9' }

// skipString reads the string that opens at the offset, and reports whether it ends.
func (d *document) skipString() bool {
	for offset := d.offset + 1; ; offset++ {
		length := strings.IndexByte(d.text[offset:], '"')
		if length < 0 {
			return false
		}
		offset += length
		slashCount := 0
		for d.text[offset-slashCount-1] == '\\' {
			slashCount++
		}
		if slashCount%2 == 0 {
			d.offset = offset + 1
			return true
		}
	}
}

// skipLiteral reads a number, true, false or null, and reports whether there is one.
// Parsing continues after an invalid one, such as the NaN that Python writes.
func (d *document) skipLiteral() bool {
	start := d.offset
	for ; d.offset < len(d.text); d.offset++ {
		if c := d.text[d.offset]; c <= ' ' || c == ',' || c == ']' || c == '}' {
			break
		}
	}
	d.isInvalid = d.isInvalid || !gjson.Valid(d.text[start:d.offset])
	return d.offset > start
}
