package transport

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

var errRead = errors.New("hardcap: reading the request body")

// mayBeJSON reports whether a body is worth reading for a model's name. One of
// unknown length must be declared as JSON, since others may wait for the response.
func mayBeJSON(req *http.Request) bool {
	mediaType, _, _ := strings.Cut(strings.ToLower(req.Header.Get("Content-Type")), ";")
	if req.ContentLength <= 0 {
		return req.Body != nil && mediaType == "application/json"
	}
	return mediaType == "" || mediaType == "text/plain" || strings.Contains(mediaType, "json")
}

// readBody returns the text of a request's body, and gives req a body that yields
// the same bytes again. With firstValueOnly, it does not wait for the end of a body
// of unknown length.
func readBody(req *http.Request, limit int64, firstValueOnly bool) (string, error) {
	newSizeError := func() error {
		return fmt.Errorf("its body is over %d bytes, the limit that httpbudget.WithMaxBody sets", limit)
	}
	source := req.Body
	switch {
	case source == nil:
		return "", nil
	case req.ContentLength > limit:
		return "", newSizeError()
	case req.ContentLength <= 0 && firstValueOnly && getEncoding(req.Header) == "":
		var consumed strings.Builder
		var value json.RawMessage
		err := json.NewDecoder(io.TeeReader(io.LimitReader(source, limit), &consumed)).Decode(&value)
		req.Body = readCloser{io.MultiReader(strings.NewReader(consumed.String()), source), source}
		return string(value), err
	}
	raw, err := readAll(io.LimitReader(source, limit+1), req.ContentLength)
	if err != nil {
		return "", fmt.Errorf("%w: %w", errRead, err)
	}
	if int64(len(raw)) > limit {
		req.Body = readCloser{io.MultiReader(strings.NewReader(raw), source), source}
		return "", newSizeError()
	}
	source.Close()
	setBody(req, raw)
	text, err := decode(req.Header, raw, limit+1)
	if int64(len(text)) > limit {
		return "", newSizeError()
	}
	return text, err
}

type readCloser struct {
	io.Reader
	io.Closer
}

// readAll reads source to its end. A size below 1 is unknown.
func readAll(source io.Reader, size int64) (string, error) {
	var text strings.Builder
	text.Grow(int(min(max(size, 0), DefaultMaxBody)))
	_, err := io.CopyBuffer(&text, source, make([]byte, min(max(size, 1<<10), 8<<10)))
	return text.String(), err
}

func setBody(req *http.Request, pieces ...string) {
	// net/http sends a strings.Reader with the headers, which for a small body
	// saves more than joining costs.
	const small = 8 << 10
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	req.ContentLength, req.TransferEncoding = int64(size), nil
	req.GetBody = func() (io.ReadCloser, error) {
		switch {
		case size == 0:
			return http.NoBody, nil
		case size <= small || len(pieces) == 1:
			return io.NopCloser(strings.NewReader(strings.Join(pieces, ""))), nil
		}
		readers := make([]io.Reader, len(pieces))
		for i, piece := range pieces {
			readers[i] = strings.NewReader(piece)
		}
		return io.NopCloser(fullReader{io.MultiReader(readers...)}), nil
	}
	req.Body, _ = req.GetBody()
}

// fullReader reads across pieces, so that a short one is not a packet of its own.
type fullReader struct{ r io.Reader }

func (f fullReader) Read(p []byte) (int, error) {
	n, err := io.ReadFull(f.r, p)
	if n > 0 {
		return n, nil
	}
	return 0, err
}

// replaceBody gives req another text, encoded as the old one was.
func replaceBody(req *http.Request, pieces []string) {
	var encoded strings.Builder
	if w := newEncoder(req.Header, &encoded); w != nil {
		_, _ = io.WriteString(w, strings.Join(pieces, "")) // a Builder cannot fail
		w.Close()
		pieces = []string{encoded.String()}
	}
	setBody(req, pieces...)
	if req.Header.Get("Content-Length") != "" {
		req.Header = req.Header.Clone()
		req.Header.Del("Content-Length")
	}
}
