package wire

import (
	"strings"
	"sync"
)

// RunCache is what one run's requests and responses leave for its later requests. The
// zero value is ready to use; a nil *RunCache keeps nothing.
type RunCache struct {
	mu    sync.Mutex
	byID  map[storedKey]*storedResponse
	texts map[string]string // of the latest request; immutable
}

func (s *RunCache) newTextCache() *textCache {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return &textCache{previous: s.texts}
}

// keepTexts takes the cache of a request that has been read.
func (s *RunCache) keepTexts(doc *document) {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.texts, doc.texts = doc.texts.current, nil
	}
}

// ReleaseTexts drops the texts of the latest request, whose keys retain its body.
func (s *RunCache) ReleaseTexts() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.texts = nil
}

// textCache has the long strings of one request, unescaped. An agent sends them again in
// its next request, which then needs no copy of them. A nil cache keeps nothing.
type textCache struct{ previous, current map[string]string }

func (c *textCache) unescapeText(escaped string) string {
	const minCachedBytes = 1 << 10
	if c == nil || len(escaped) < minCachedBytes || strings.IndexByte(escaped, '\\') < 0 {
		return unescapeString(escaped)
	}
	text, ok := c.previous[escaped]
	if !ok {
		text = unescapeString(escaped)
	}
	if c.current == nil {
		c.current = map[string]string{}
	}
	c.current[escaped] = text
	return text
}
