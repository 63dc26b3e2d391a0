package provider

import (
	"encoding/binary"
	"math/bits"
	"strings"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// UsesTokenMarkers reports whether model's tokenizer adds word and case markers,
// and so can use more tokens than a text has bytes. Claude's does.
func UsesTokenMarkers(model string) bool { return strings.Contains(strings.ToLower(model), "claude") }

// CountTokenMarkers bounds the tokens that such a tokenizer uses beyond len(text):
// the growth under NFC, 2 for each run of letters that is not all lowercase ASCII,
// and 2 for each combining mark. The formula held on every count recorded by
// sanderland/ctok.
func CountTokenMarkers(text string) (count int) {
	mayNormalize, inMarkedRun := false, false
	for i := 0; i < len(text); i++ {
		if !inMarkedRun && text[i]-'A' >= 26 && text[i] < utf8.RuneSelf {
			if i += indexUpperOrNonASCII(text[i:]); i == len(text) {
				break
			}
		}
		b := text[i]
		isLetter := b-'A' < 26 || b-'a' < 26
		if b >= utf8.RuneSelf {
			r, size := utf8.DecodeRuneInString(text[i:])
			class := classifyRune(r)
			i, isLetter, mayNormalize = i+size-1, class.isLetter, mayNormalize || class.mayNormalize
			if class.isMark {
				count += 2
			}
		}
		if isLetter && !inMarkedRun {
			count += 2
		}
		inMarkedRun = isLetter
	}
	if mayNormalize {
		if normalized := norm.NFC.String(text); len(normalized) > len(text) {
			return len(normalized) - len(text) + CountTokenMarkers(normalized)
		}
	}
	return count
}

type runeClass struct {
	isLetter, isMark bool
	mayNormalize     bool // NFC can change a text that contains the rune
}

// runeClasses caches classifyRune by blocks of 256 runes. A search of Unicode's tables
// for each rune would be most of the guard's time for a prompt that is not ASCII.
var runeClasses [unicode.MaxRune>>8 + 1]atomic.Pointer[[256]runeClass]

func classifyRune(r rune) runeClass {
	block := runeClasses[r>>8].Load()
	if block == nil {
		block = new([256]runeClass)
		for offset := range rune(len(block)) {
			member := r&^0xff + offset
			isStable := norm.NFC.IsNormalString(string(member)) && norm.NFC.PropertiesString(string(member)).BoundaryBefore()
			block[offset] = runeClass{unicode.IsLetter(member), unicode.IsMark(member), !isStable}
		}
		runeClasses[r>>8].Store(block)
	}
	return block[r&0xff]
}

// indexUpperOrNonASCII returns the index of the first such byte, or len(text). It tests 8
// bytes at a time: adding 0x80-c to an ASCII byte sets its high bit if it is at least c.
func indexUpperOrNonASCII(text string) (index int) {
	const eachByte = 0x0101010101010101
	for ; index+8 <= len(text); index += 8 {
		word := binary.LittleEndian.Uint64([]byte(text[index : index+8]))
		isUpper := (word + eachByte*(0x80-'A')) &^ (word + eachByte*(0x80-'Z'-1))
		if matches := (word | isUpper) & (eachByte * 0x80); matches != 0 {
			return index + bits.TrailingZeros64(matches)/8
		}
	}
	for index < len(text) && text[index]-'A' >= 26 && text[index] < utf8.RuneSelf {
		index++
	}
	return index
}
