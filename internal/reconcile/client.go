package reconcile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/tidwall/gjson"

	"github.com/hardcap-go/hardcap/internal/retryafter"
)

const (
	requestTimeout = time.Minute
	retryTimeout   = 3 * time.Minute // of one page
	maxAttempts    = 6
	maxPages       = 1000
	maxPageBytes   = 32 << 20
)

// client reads one provider's admin API.
type client struct {
	baseURL string // ends in /v1
	key     string
	header  http.Header
}

// parseBaseURL returns the URL that ends in /v1. It accepts plain HTTP only on loopback,
// because requests contain the admin key.
func parseBaseURL(text string) (string, error) {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return "", errors.New("must be a URL without credentials or a query, such as https://proxy.example.com/v1")
	}
	address, _ := netip.ParseAddr(u.Hostname())
	if u.Scheme != "https" && (u.Scheme != "http" || !address.IsLoopback() && u.Hostname() != "localhost") {
		return "", errors.New("must use https, unless its host is a loopback address")
	}
	return strings.TrimSuffix(strings.TrimRight(u.String(), "/"), "/v1") + "/v1", nil
}

// page is one response of a report whose results have the type R.
type page[R any] struct {
	Data []struct {
		StartTime  int64     `json:"start_time"`  // OpenAI
		StartingAt time.Time `json:"starting_at"` // Anthropic
		Results    []R       `json:"results"`
	} `json:"data"`
	HasMore  *bool  `json:"has_more"`
	NextPage string `json:"next_page"`
}

// readReport calls visit for each result on each page of the report at path.
func readReport[R any](ctx context.Context, c *client, path string, query url.Values, visit func(start time.Time, result *R) error) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("reading %s: %w", c.baseURL+path, err)
		}
	}()
	for cursors := map[string]bool{"": true}; len(cursors) <= maxPages; {
		body, err := c.fetchWithRetries(ctx, path+"?"+query.Encode())
		if err != nil {
			return err
		}
		var p page[R]
		if err := json.Unmarshal(body, &p); err != nil {
			return fmt.Errorf("the response is not a report: %w", err)
		}
		if p.Data == nil && p.HasMore == nil {
			return errors.New("the response is not a report: it has neither data nor has_more")
		}
		for _, bucket := range p.Data {
			start := bucket.StartingAt
			if bucket.StartTime != 0 {
				start = time.Unix(bucket.StartTime, 0)
			}
			if start.IsZero() {
				return errors.New("a bucket has no start time")
			}
			for i := range bucket.Results {
				if err := visit(start, &bucket.Results[i]); err != nil {
					return err
				}
			}
		}
		if p.HasMore == nil || !*p.HasMore {
			return nil
		}
		if cursors[p.NextPage] {
			return errors.New("has_more is true, but next_page is empty or repeats an earlier page")
		}
		cursors[p.NextPage] = true
		query.Set("page", p.NextPage)
	}
	return fmt.Errorf("the report has more than %d pages", maxPages)
}

// fetchWithRetries retries a 429, a server error or a failed connection.
func (c *client) fetchWithRetries(ctx context.Context, pathAndQuery string) ([]byte, error) {
	return backoff.Retry(ctx, func() ([]byte, error) { return c.fetchPage(ctx, pathAndQuery) },
		backoff.WithMaxTries(maxAttempts), backoff.WithMaxElapsedTime(retryTimeout))
}

// httpClient follows no redirect: net/http would forward the x-api-key header to any host.
var httpClient = &http.Client{
	Timeout:       requestTimeout,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func (c *client) fetchPage(ctx context.Context, pathAndQuery string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.baseURL+pathAndQuery, nil)
	if err != nil {
		return nil, backoff.Permanent(err)
	}
	req.Header = c.header
	resp, err := httpClient.Do(req)
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err) // without the URL
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxPageBytes+1))
	switch status := resp.StatusCode; {
	case err != nil:
		return nil, err
	case len(body) > maxPageBytes:
		return nil, backoff.Permanent(fmt.Errorf("a page is larger than %d MB", maxPageBytes>>20))
	case status == http.StatusOK:
		return body, nil
	case status/100 == 3:
		return nil, backoff.Permanent(fmt.Errorf("status %d: redirects are not followed, so that the admin key reaches no other host", status))
	}

	message := cmp.Or(gjson.GetBytes(body, "error.message").String(), http.StatusText(resp.StatusCode))
	err = fmt.Errorf("status %d: %.300s", resp.StatusCode, c.redactKey(message))
	switch status := resp.StatusCode; {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return nil, backoff.Permanent(fmt.Errorf("%w; this API needs an admin key of the organization, not an ordinary API key", err))
	case status != http.StatusTooManyRequests && status < 500:
		return nil, backoff.Permanent(err)
	}
	if delay, ok := retryafter.Parse(resp.Header); ok {
		return nil, fmt.Errorf("%w (%w)", err, &backoff.RetryAfterError{Duration: delay})
	}
	return nil, err
}

func (c *client) redactKey(text string) string { return strings.ReplaceAll(text, c.key, "xxxxx") }
