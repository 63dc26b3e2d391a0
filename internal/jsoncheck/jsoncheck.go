// Package jsoncheck validates JSON text as encoding/json does, without copying it and
// in less time.
package jsoncheck

import (
	"strings"

	"github.com/tidwall/gjson"
)

// MaxDepth is the nesting limit of encoding/json. gjson is recursive and has no limit,
// so deeper text could overflow the stack.
const MaxDepth = 10_000

// IsValid reports whether text is one JSON value.
func IsValid(text string) bool { return !exceedsMaxDepth(text) && gjson.Valid(text) }

// exceedsMaxDepth reports whether the first array or object of text nests too deeply.
func exceedsMaxDepth(text string) bool {
	if strings.Count(text, "[")+strings.Count(text, "{") <= MaxDepth {
		return false
	}
	for i, depth := 0, 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '[', '{':
			if depth++; depth > MaxDepth {
				return true
			}
		case ']', '}':
			if depth--; depth <= 0 {
				return false
			}
		}
	}
	return false
}
