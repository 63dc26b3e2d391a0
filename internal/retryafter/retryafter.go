// Package retryafter parses the Retry-After header.
package retryafter

import (
	"net/http"
	"strconv"
	"time"
)

// Parse returns the delay of a Retry-After in seconds or as a date, and whether header has
// a valid one. A date is relative to the response's Date, because the server's clock may
// differ.
func Parse(header http.Header) (delay time.Duration, isValid bool) {
	const maxSeconds = 1e9 // fits a Duration
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds >= 0 {
		return time.Duration(min(seconds, maxSeconds) * float64(time.Second)), true
	}
	retryAt, err := http.ParseTime(value)
	if err != nil {
		return 0, false
	}
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(retryAt.Sub(now), 0), true
}
