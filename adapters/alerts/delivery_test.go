package alerts_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hardcap-go/hardcap/adapters/alerts"
	"github.com/hardcap-go/hardcap/core"
)

func TestRedirectWithCustomClient(t *testing.T) {
	for status, isDelivered := range map[int]bool{301: false, 302: false, 303: false, 307: true, 308: true} {
		bodies := make(chan string, 10)
		mux := http.NewServeMux()
		mux.Handle("/SECRET", http.RedirectHandler("/target", status))
		mux.HandleFunc("/target", func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			bodies <- string(body) + r.Referer()
		})
		server := httptest.NewServer(mux)
		defer server.Close()
		hook, err := alerts.NewWebhook(server.URL + "/SECRET")
		requireNoError(t, err)
		var logged strings.Builder
		hook.Client, hook.Logger = server.Client(), slog.New(slog.NewTextHandler(&logged, nil))
		raiseAlert(hook, core.AlertKill, "")
		requireNoError(t, hook.Flush(t.Context()))
		if (len(bodies) == 1) != isDelivered || strings.Contains(logged.String(), "webhook failed") == isDelivered || isDelivered && !json.Valid([]byte(<-bodies)) {
			t.Errorf("status %d: expected delivered=%v, logged %q", status, isDelivered, &logged)
		}
	}
}

type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestRetryAfter(t *testing.T) {
	for _, c := range []struct {
		retryAfter, date string
		expected         time.Duration
	}{
		{"120", "", 2 * time.Minute},
		{"Sat, 01 Jan 2000 00:20:00 GMT", "", 20 * time.Minute}, // synctest starts at midnight
		{"Mon, 01 Jan 1990 00:03:00 GMT", "Mon, 01 Jan 1990 00:00:00 GMT", 3 * time.Minute},
		{"99999999999999999999", "", time.Hour},
	} {
		synctest.Test(t, func(t *testing.T) {
			hook, logged := newTestWebhook(t, nil)
			start, attemptCount := time.Now(), 0
			hook.Client.Transport = roundTripperFunc(func(*http.Request) (*http.Response, error) {
				if attemptCount++; attemptCount > 1 {
					return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
				}
				return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: http.NoBody, Header: http.Header{"Retry-After": {c.retryAfter}, "Date": {c.date}}}, nil
			})
			raiseAlert(hook, core.AlertKill, "pending")
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			if err := hook.Flush(ctx); err == nil || !strings.Contains(logged.String(), "detail=pending") {
				t.Errorf("a Flush that timed out returned %v and logged %q", err, logged)
			}
			if err := hook.Flush(t.Context()); err == nil || time.Since(start) != 26*time.Second {
				t.Errorf("Retry-After %s: a Flush with no deadline returned %v", c.retryAfter, err)
			}
			ctx, cancel = context.WithTimeout(t.Context(), 2*time.Hour)
			defer cancel()
			requireNoError(t, hook.Flush(ctx))
			if elapsed := time.Since(start); attemptCount != 2 || elapsed != c.expected {
				t.Errorf("Retry-After %s: %d attempts in %v, expected 2 in %v", c.retryAfter, attemptCount, elapsed, c.expected)
			}
		})
	}
}

func TestClientPanicIsLogged(t *testing.T) {
	hook, logged := newTestWebhook(t, func(string) int { panic("nil token") })
	raiseAlert(hook, core.AlertKill, "")
	requireNoError(t, hook.Flush(t.Context()))
	if !strings.Contains(logged.String(), "nil token") {
		t.Errorf("logged %q", logged)
	}
}

func TestTextHasKeyValues(t *testing.T) {
	hook, err := alerts.NewWebhook("https://hooks.invalid", alerts.WithKeys("user", "team"))
	requireNoError(t, err)
	var post struct{ Text string }
	hook.Client = &http.Client{Transport: fakeReceiver(func(body string) int {
		_ = json.Unmarshal([]byte(body), &post)
		return http.StatusOK
	})}
	keys := map[string]string{"user": "u-17", "team": "`\n<!channel>", "ip": "192.0.2.1"}
	hook.Observe(t.Context(), &core.Event{Kind: core.Alerted, Alert: &core.Alert{Guard: "g", Message: "m", Keys: keys}})
	requireNoError(t, hook.Flush(t.Context()))
	if expected := "hardcap: g: m, team=`\\x60\\n&lt;!channel&gt;`, user=`u-17`"; post.Text != expected {
		t.Errorf("got %q, expected %q", post.Text, expected)
	}
}

func TestUrgentAlertsDoNotWaitForEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, killTimes := time.Now(), []time.Duration{}
		hook, _ := newTestWebhook(t, nil)
		hook.Client.Transport = roundTripperFunc(func(r *http.Request) (*http.Response, error) {
			body, _ := io.ReadAll(r.Body)
			retryAfter := "3600"
			if strings.Contains(string(body), string(core.AlertKill)) {
				retryAfter, killTimes = "2", append(killTimes, time.Since(start))
			}
			return &http.Response{StatusCode: http.StatusTooManyRequests, Body: http.NoBody, Header: http.Header{"Retry-After": {retryAfter}}}, nil
		})
		for _, kind := range []core.AlertKind{core.AlertDataLoss, core.AlertKill, core.AlertDataLoss} {
			raiseAlert(hook, kind, "")
			time.Sleep(time.Second)
		}
		time.Sleep(12 * time.Hour)
		requireNoError(t, hook.Flush(t.Context()))
		if got := fmt.Sprint(killTimes); got != "[1s 3s 5s 7s]" {
			t.Errorf("the kill was posted at %s, expected every 2s from 1s", got)
		}
	})
}
