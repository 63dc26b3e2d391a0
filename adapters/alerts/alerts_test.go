package alerts_test

import (
	"context"
	"encoding/json"
	"errors"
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

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// exhaustBudget starts more runs for one user than the budget allows.
func exhaustBudget(t *testing.T, observers ...core.Observer) {
	t.Helper()
	guard, err := core.New(core.Config{Name: "support", Store: core.NewMemoryStore(), Observers: observers,
		Budgets: []core.Budget{{Name: "hourly", Per: []string{"user", "ip"}, Window: core.Rolling(time.Hour), Runs: 2}}})
	requireNoError(t, err)
	ctx := core.WithKey(core.WithKey(t.Context(), "user", "u-17"), "ip", "192.0.2.1")
	for range 5 {
		_, _ = guard.Do(ctx, func(context.Context) error { return nil })
	}
	requireNoError(t, guard.Flush(ctx))
}

func TestKeysAreSentOnlyWhenNamed(t *testing.T) {
	for _, opts := range [][]alerts.Option{nil, {alerts.WithKeys("user")}} {
		posts := make(chan string, 10)
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			posts <- string(body)
		}))
		defer server.Close()
		hook, err := alerts.NewWebhook(server.URL+"\n", opts...)
		requireNoError(t, err)
		var logged strings.Builder
		exhaustBudget(t, hook, alerts.Log(slog.New(slog.NewJSONHandler(&logged, nil)), opts...))
		requireNoError(t, hook.Flush(t.Context()))
		if len(posts) != 1 {
			t.Fatalf("%d posts", len(posts))
		}
		for _, text := range []string{<-posts, logged.String()} {
			if !json.Valid([]byte(text)) || !strings.Contains(text, `"kind":"key_used_up"`) ||
				strings.Contains(text, "u-17") != (opts != nil) || strings.Contains(text, "192.0.2.1") {
				t.Errorf("with %d options: %s", len(opts), text)
			}
		}
	}
}

func TestLogReplacesInvalidUTF8InKeys(t *testing.T) {
	var logged strings.Builder
	event := &core.Event{Kind: core.Alerted, Alert: &core.Alert{Keys: map[string]string{"user": "a\xffb"}}}
	alerts.Log(slog.New(slog.NewTextHandler(&logged, nil)), alerts.WithKeys("user")).Observe(t.Context(), event)
	if !strings.Contains(logged.String(), "a\uFFFDb") {
		t.Error(logged.String())
	}
}

func TestLogReportsStoreErrors(t *testing.T) {
	var logged strings.Builder
	alerts.Log(slog.New(slog.NewTextHandler(&logged, nil))).Observe(t.Context(), &core.Event{Kind: core.StoreError, Guard: "g", Err: errors.New("disk full")})
	if !strings.Contains(logged.String(), `level=ERROR msg="hardcap store error" guard=g error="disk full"`) {
		t.Error(logged.String())
	}
}

// fakeReceiver returns the status for a request body. Status 0 blocks until the request
// times out.
type fakeReceiver func(body string) int

func (f fakeReceiver) RoundTrip(r *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(r.Body)
	status := f(string(body))
	if status == 0 {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	resp := &http.Response{StatusCode: status, Body: http.NoBody, Header: http.Header{}}
	if status == http.StatusTooManyRequests {
		resp.Header.Set("Retry-After", "20")
	}
	return resp, nil
}

func newTestWebhook(t *testing.T, f fakeReceiver) (*alerts.Webhook, *strings.Builder) {
	t.Helper()
	hook, err := alerts.NewWebhook("https://SECRET:SECRET@hooks.invalid/SECRET?token=SECRET")
	requireNoError(t, err)
	logged := new(strings.Builder)
	hook.Client, hook.Logger = &http.Client{Transport: f}, slog.New(slog.NewTextHandler(logged, nil))
	return hook, logged
}

func raiseAlert(hook *alerts.Webhook, kind core.AlertKind, message string) {
	hook.Observe(context.Background(), &core.Event{Kind: core.Alerted, Alert: &core.Alert{Kind: kind, Message: message}})
}

func waitForDeliveries(t *testing.T, hook *alerts.Webhook) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	requireNoError(t, hook.Flush(ctx))
}

// synctest.Test also fails if a goroutine leaks.
func TestWebhookRetries(t *testing.T) {
	for _, c := range []struct {
		statuses      []int
		isUndelivered bool
		minElapsed    time.Duration
	}{
		{[]int{500, 429, 204}, false, 20 * time.Second},
		{[]int{404}, true, 0},
		{[]int{503, 503, 503, 503}, true, 0},
		{[]int{0, 0, 0, 0}, true, 40 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			var bodies []string
			hook, logged := newTestWebhook(t, func(body string) int {
				bodies = append(bodies, body)
				return c.statuses[min(len(bodies), len(c.statuses))-1]
			})
			start := time.Now()
			raiseAlert(hook, core.AlertKill, "<!channel>")
			waitForDeliveries(t, hook)
			if len(bodies) != len(c.statuses) || bodies[0] != bodies[len(bodies)-1] || time.Since(start) < c.minElapsed {
				t.Errorf("%v: after %v, posts %q", c.statuses, time.Since(start), bodies)
			}
			if strings.Contains(logged.String(), "webhook failed") != c.isUndelivered || strings.Contains(logged.String(), "SECRET") {
				t.Errorf("%v: logged %q", c.statuses, logged)
			}
			var post struct{ Text, Message string }
			requireNoError(t, json.Unmarshal([]byte(bodies[0]), &post))
			if post.Message != "<!channel>" || strings.Contains(post.Text, "<") {
				t.Errorf("got %+v", post)
			}
		})
	}
}

func TestBlockedReceiverDelaysNothingAndKeepsRareAlerts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unblock, posts, kills := make(chan struct{}), 0, 0
		hook, logged := newTestWebhook(t, func(body string) int {
			<-unblock
			posts, kills = posts+1, kills+strings.Count(body, `"kill_switch"`)
			return 200
		})
		exhaustBudget(t, hook)
		synctest.Wait()
		for i := range 1500 {
			if raiseAlert(hook, core.AlertOverrun, ""); i == 0 || i == 1400 {
				raiseAlert(hook, core.AlertKill, "")
			}
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := hook.Flush(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Flush returned %v", err)
		}
		close(unblock)
		requireNoError(t, hook.Flush(t.Context()))
		if posts != 1001 || kills != 2 || !strings.Contains(logged.String(), "dropped=502") {
			t.Errorf("%d posts, %d for the kill switch; logged %q", posts, kills, logged)
		}
	})
}

func TestUrgentAlertDoesNotWaitForRetryDelays(t *testing.T) {
	for _, kind := range []core.AlertKind{core.AlertKill, core.AlertDataLoss} {
		synctest.Test(t, func(t *testing.T) {
			start, urgentAt, throttledCount := time.Now(), time.Duration(-1), 0
			hook, _ := newTestWebhook(t, func(body string) int {
				if strings.Contains(body, string(kind)) {
					urgentAt = time.Since(start)
					return http.StatusOK
				}
				throttledCount++
				return http.StatusTooManyRequests
			})
			for range 3 {
				raiseAlert(hook, core.AlertOverrun, "")
			}
			time.Sleep(time.Second)
			raiseAlert(hook, kind, "")
			waitForDeliveries(t, hook)
			if urgentAt != time.Second || throttledCount != 12 || time.Since(start) != 3*time.Minute {
				t.Errorf("%s was posted after %v, expected 1s; %d other posts in %v, expected 12 in 3m", kind, urgentAt, throttledCount, time.Since(start))
			}
		})
	}
}

func TestRedirectIsADeliveryFailure(t *testing.T) {
	server := httptest.NewServer(http.RedirectHandler("/SECRET/login", http.StatusFound))
	defer server.Close()
	hook, err := alerts.NewWebhook(server.URL + "/SECRET")
	requireNoError(t, err)
	var logged strings.Builder
	hook.Logger = slog.New(slog.NewTextHandler(&logged, nil))
	raiseAlert(hook, core.AlertKill, "")
	requireNoError(t, hook.Flush(t.Context()))
	if !strings.Contains(logged.String(), "answered 302") || strings.Contains(logged.String(), "SECRET") {
		t.Errorf("logged %q", &logged)
	}
}

func TestBadAddress(t *testing.T) {
	for _, address := range []string{"", "hooks.invalid/SECRET", "ftp://hooks.invalid/SECRET", "https://hooks.invalid/SECRET%zz", "https:///SECRET"} {
		if _, err := alerts.NewWebhook(address); err == nil || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q: got %v", address, err)
		}
	}
}
