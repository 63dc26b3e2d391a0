package provider

import (
	"errors"
	"net"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/hardcap-go/hardcap/internal/retryafter"
)

// ErrorInfo is what a client's error says about a failed call.
type ErrorInfo struct {
	Status     int // HTTP status, or 0
	RetryAfter time.Duration
	Permanent  bool // trying again cannot help, whatever the status
	Unsent     bool // the request did not leave the client
}

// HTTPError is a response with an error status.
type HTTPError struct {
	StatusCode int
	Header     http.Header
	Body       string
}

func (e *HTTPError) Error() string {
	return "status code: " + strconv.Itoa(e.StatusCode) + ": " + e.Body
}

var (
	statusText = regexp.MustCompile(`(?:status code: |\(HTTP Error |googleapi: Error |StatusCode: )([45]\d\d)\b`)
	grpcText   = regexp.MustCompile(`rpc error: code = (\w+)`)
	retryDelay = regexp.MustCompile(`retryDelay"?:\s*"?(\d+(?:\.\d+)?s)`)

	// The errors with which clients reject a request before they send it.
	rejectedLocally = regexp.MustCompile(`^(?:anthropic: failed to process messages|role \S* not supported|expected (?:exactly one part|part of type)|` +
		`failed to convert (?:function parameters|llms tool)|conflicting options, can't use JSONMode|got \S* message role, want human)|` +
		`failed to create chat completion request|this model (?:is not supported MaxTokens|has beta-limitations)|streaming is required|` +
		`convert schema message fail|input is empty|first non-system message should be user message|only system message in input`)

	// The errors of net/http for a stream that an HTTP/2 server did not process.
	refusedStream   = regexp.MustCompile(`graceful shutdown GOAWAY|REFUSED_STREAM`)
	connectionReset = regexp.MustCompile(`(?:^|: |unexpected )EOF$|connection reset by peer|broken pipe|forcibly closed|server closed idle connection|` +
		`server sent GOAWAY|received GOAWAY|stream error: .*received from peer|` + sanitizedNetworkError)

	grpcStatus = map[string]int{
		"InvalidArgument": 400, "FailedPrecondition": 400, "Unauthenticated": 401, "PermissionDenied": 403,
		"NotFound": 404, "ResourceExhausted": 429, "Internal": 500, "Unimplemented": 501,
	}
)

// ClassifyError reads err without importing the client that returned it: from
// its exported fields where it has them, and otherwise from its text.
func ClassifyError(err error) ErrorInfo {
	var f ErrorInfo
	f.readError(err)
	text := err.Error()
	text = text[:min(len(text), 16<<10)]
	if m := statusText.FindStringSubmatch(text); f.Status == 0 && m != nil {
		f.Status, _ = strconv.Atoi(m[1])
	} else if m := grpcText.FindStringSubmatch(text); f.Status == 0 && m != nil {
		f.Status = grpcStatus[m[1]]
	}
	if m := retryDelay.FindStringSubmatch(text); f.RetryAfter == 0 && m != nil {
		f.RetryAfter, _ = time.ParseDuration(m[1])
	}
	// langchaingo's OpenAI client keeps only the message. Gemini words a
	// per-minute limit almost alike, but names a delay.
	f.Permanent = f.Permanent || quotaExhausted.MatchString(text) ||
		strings.Contains(text, "status code: 429") && strings.Contains(text, "You exceeded your current quota") &&
			f.RetryAfter == 0 && !strings.Contains(text, "ai.google.dev")
	op, isNetwork := errors.AsType[*net.OpError](err)
	f.Unsent = isNetwork && op.Op == "dial" || f.Status == 0 && (rejectedLocally.MatchString(text) || refusedStream.MatchString(text))
	return f
}

// sanitizedNetworkError is what langchaingo's OpenAI client makes of an error from
// http.Client.Do that is not a timeout.
const sanitizedNetworkError = "network error: failed to reach API server"

// IsConnectionReset reports whether err says that the server closed or reset the
// connection or the HTTP/2 stream.
func IsConnectionReset(err error) bool { return connectionReset.MatchString(err.Error()) }

// RoundTripError marks the error of an http.RoundTripper.
type RoundTripError struct{ Err error }

func (e RoundTripError) Error() string { return e.Err.Error() }
func (e RoundTripError) Unwrap() error { return e.Err }

// IsRoundTripError reports whether err is known to have come before any response.
func IsRoundTripError(err error) bool {
	_, isFromClient := errors.AsType[*url.Error](err)
	_, isFromTransport := errors.AsType[RoundTripError](err)
	return isFromClient || isFromTransport || strings.Contains(err.Error(), sanitizedNetworkError)
}

func (f *ErrorInfo) readError(err error) {
	if v := reflect.Indirect(reflect.ValueOf(err)); v.Kind() == reflect.Struct {
		for _, name := range [...]string{"StatusCode", "HTTPStatusCode", "Code", "Type", "Header", "Response"} {
			if field, ok := v.Type().FieldByName(name); ok {
				if value, err := v.FieldByIndexErr(field.Index); err == nil && value.CanInterface() {
					f.readField(value.Interface())
				}
			}
		}
	}
	switch err := err.(type) { //nolint:errorlint // it visits each error of the chain
	case interface{ Unwrap() error }:
		if inner := err.Unwrap(); inner != nil {
			f.readError(inner)
		}
	case interface{ Unwrap() []error }:
		if all := err.Unwrap(); len(all) > 0 {
			f.readError(all[len(all)-1])
		}
	}
}

func (f *ErrorInfo) readField(v any) {
	switch v := v.(type) {
	case int:
		if f.Status == 0 && v >= 400 && v < 600 {
			f.Status = v
		}
	case string:
		f.Permanent = f.Permanent || quotaExhausted.MatchString(`"code":"`+v+`"`)
	case *http.Response:
		if v != nil {
			f.readField(v.StatusCode)
			f.readField(v.Header)
		}
	case http.Header:
		f.RetryAfter = max(f.RetryAfter, getRetryDelay(v))
		f.Permanent = f.Permanent || v.Get("X-Should-Retry") == "false"
	}
}

// getRetryDelay takes the longer of the two headers: Azure has sent 0 in one
// beside 1 in the other.
func getRetryDelay(h http.Header) time.Duration {
	d, _ := retryafter.Parse(h)
	if n, err := strconv.ParseFloat(h.Get("Retry-After-Ms"), 64); err == nil && n > 0 {
		d = max(d, time.Duration(min(n, 1e9)*float64(time.Millisecond)))
	}
	return d
}
