package wire

import (
	"strconv"
	"strings"
	"unicode/utf16"
)

// unescapedBytes maps the second byte of a two-byte escape to its value.
var unescapedBytes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// unescapeString decodes JSON escapes. Invalid escapes are preserved.
func unescapeString(s string) string {
	offset := strings.IndexByte(s, '\\')
	if offset < 0 {
		return s
	}
	var b strings.Builder
	b.Grow(len(s))
	for ; offset >= 0 && offset+1 < len(s); offset = strings.IndexByte(s, '\\') {
		b.WriteString(s[:offset])
		s = s[offset:]
		size := 2
		if c := unescapedBytes[s[1]]; c != 0 {
			b.WriteByte(c)
		} else if r, ok := parseCodeUnit(s); !ok {
			b.WriteString(s[:2])
		} else {
			if size = 6; utf16.IsSurrogate(r) {
				if low, _ := parseCodeUnit(s[6:]); utf16.DecodeRune(r, low) > 0xffff {
					r, size = utf16.DecodeRune(r, low), 12
				}
			}
			b.WriteRune(r)
		}
		s = s[size:]
	}
	b.WriteString(s)
	return b.String()
}

func parseCodeUnit(s string) (rune, bool) {
	if len(s) < 6 || s[:2] != `\u` {
		return 0, false
	}
	n, err := strconv.ParseUint(s[2:6], 16, 16)
	return rune(n), err == nil
}
