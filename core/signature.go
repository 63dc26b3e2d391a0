package core

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/hardcap-go/hardcap/internal/jsoncheck"
)

// signature identifies a tool call or result. It is stable across processes.
type signature string

func computeDigest(text []byte) signature {
	sum := sha256.Sum256(text)
	return signature(hex.AppendEncode(make([]byte, 0, 32), sum[:16]))
}

// computeResultSignature returns equal signatures for results with the same text and media.
func computeResultSignature(output ToolOutput) signature {
	content := []byte(strings.Join(output.Texts, ""))
	if output.Media != nil {
		media, err := json.Marshal(output.Media)
		if err != nil {
			media = fmt.Append(nil, output.Media)
		}
		content = append(content, media...)
	}
	return computeDigest(content)
}

// computeCallSignature returns equal signatures for arguments that decode to the same
// JSON value, or else are the same text. Empty arguments and null equal {}.
func computeCallSignature(name, arguments string) signature {
	const maxDepth = 32 // each level is parsed again, so depth is bounded
	if arguments = strings.TrimSpace(arguments); arguments == "" || arguments == "null" {
		arguments = "{}"
	}
	text := appendText(make([]byte, 0, len(name)+len(arguments)+32), name)
	if !jsoncheck.IsValid(arguments) {
		return computeDigest(append(text, arguments...))
	}
	return computeDigest(appendCanonical(text, arguments, gjson.Parse(arguments).Str, maxDepth))
}

func appendText(b []byte, s string) []byte {
	return append(append(strconv.AppendInt(b, int64(len(s)), 10), '"'), s...)
}

// appendCanonical appends the valid JSON value raw. If raw is a string, decoded is its
// content.
func appendCanonical(b []byte, raw, decoded string, depth int) []byte {
	switch first := raw[0]; {
	case first == '"':
		return appendText(b, decoded)
	case first == '-' || '0' <= first && first <= '9':
		return appendNumber(b, raw)
	case first != '{' && first != '[' || depth == 0:
		return append(b, raw...)
	}
	type member struct {
		key, raw, decoded string
		index             int
	}
	b = append(b, raw[0])
	members := make([]member, 0, 8)
	for key, value := range gjson.Parse(raw).ForEach {
		if key.Type == gjson.String {
			if len(members) == cap(members) { // append grows a long slice by only a quarter
				members = slices.Grow(members, len(members))
			}
			members = append(members, member{key.Str, value.Raw, value.Str, len(members)})
		} else {
			b = append(appendCanonical(b, value.Raw, value.Str, depth-1), ',')
		}
	}
	slices.SortFunc(members, func(a, b member) int { return cmp.Or(strings.Compare(a.key, b.key), a.index-b.index) })
	for i, m := range members {
		if i+1 < len(members) && members[i+1].key == m.key {
			continue // the last duplicate of a key applies
		}
		b = append(appendCanonical(appendText(b, m.key), m.raw, m.decoded, depth-1), ',')
	}
	return append(b, ']')
}

// appendNumber appends a JSON number as its shortest decimal without an exponent. It does
// not use a float, which would merge large integers.
func appendNumber(b []byte, number string) []byte {
	const maxExponent = 64 // bounds the length of the decimal
	mantissa, exponentText, hasExponent := strings.Cut(strings.ToLower(number), "e")
	mantissa, isNegative := strings.CutPrefix(mantissa, "-")
	integer, fraction, _ := strings.Cut(mantissa, ".")
	if hasExponent {
		exponent, err := strconv.Atoi(exponentText)
		if err != nil || exponent < -maxExponent || exponent > maxExponent {
			return append(b, number...)
		}
		padding := strings.Repeat("0", maxExponent)
		digits, point := padding+integer+fraction+padding, maxExponent+len(integer)+exponent
		integer, fraction = digits[:point], digits[point:]
	}
	integer, fraction = strings.TrimLeft(integer, "0"), strings.TrimRight(fraction, "0")
	if isNegative && (integer != "" || fraction != "") {
		b = append(b, '-')
	}
	b = append(b, cmp.Or(integer, "0")...)
	if fraction != "" {
		b = append(append(b, '.'), fraction...)
	}
	return b
}
