package alerts

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/internal/retryafter"
)

const (
	maxAttempts    = 4
	attemptTimeout = 10 * time.Second
	maxRetryAfter  = time.Hour // a longer Retry-After is lowered to this
	maxRedirects   = 10
)

// chatEscaper prevents a chat service from parsing a name or a reason as a mention or a
// link.
var chatEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// formatText returns one line for a chat service. Each key value is a code span, in which
// a chat service parses no markup.
func formatText(a *core.Alert) string {
	text := "hardcap: " + a.Guard + ": " + a.Message
	for _, name := range slices.Sorted(maps.Keys(a.Keys)) {
		quoted := fmt.Sprintf("%.256q", a.Keys[name])
		text += ", " + name + "=`" + strings.ReplaceAll(quoted[1:len(quoted)-1], "`", `\x60`) + "`"
	}
	return chatEscaper.Replace(text)
}

// delivery is an alert and the state of its attempts.
type delivery struct {
	alert        core.Alert
	id           string
	attemptCount int
	dueAt        time.Time
	delays       *backoff.ExponentialBackOff
}

func newDelivery(a core.Alert) *delivery {
	return &delivery{alert: a, id: rand.Text(), delays: backoff.NewExponentialBackOff()}
}

// attemptDelivery posts d once. It returns the delay before the next attempt, or 0 if
// there is none.
func (w *Webhook) attemptDelivery(d *delivery) (retryDelay time.Duration, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("the HTTP client panicked: %v", value)
		}
	}()
	body, err := json.Marshal(struct {
		ID   string `json:"id"`
		Text string `json:"text"`
		core.Alert
	}{d.id, formatText(&d.alert), d.alert})
	if err != nil {
		return 0, err
	}
	retryAfter, isPermanent, err := w.postBody(body)
	if d.attemptCount++; err == nil || isPermanent || d.attemptCount == maxAttempts {
		return 0, err
	}
	return cmp.Or(retryAfter, d.delays.NextBackOff()), err
}

// buildClient returns w.Client with a redirect policy that keeps the POST. A 301, 302 or
// 303 would turn it into a GET, whose success would hide that the alert was not delivered.
func (w *Webhook) buildClient() *http.Client {
	client := *cmp.Or(w.Client, new(http.Client))
	client.CheckRedirect = func(req *http.Request, via []*http.Request) error {
		if w.Client == nil || req.Method != http.MethodPost || len(via) >= maxRedirects {
			return http.ErrUseLastResponse
		}
		req.Header.Del("Referer") // the webhook's address is a secret
		if w.Client.CheckRedirect != nil {
			return w.Client.CheckRedirect(req, via)
		}
		return nil
	}
	return &client
}

func (w *Webhook) postBody(body []byte) (retryAfter time.Duration, isPermanent bool, _ error) {
	ctx, cancel := context.WithTimeout(context.Background(), attemptTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url.String(), bytes.NewReader(body))
	if err != nil {
		return 0, true, stripURL(err)
	}
	req.Header.Set("Content-Type", "application/json")
	req.Close = true // an idle connection would keep goroutines running
	resp, err := w.buildClient().Do(req)
	if err != nil {
		return 0, false, stripURL(err)
	}
	resp.Body.Close()
	status := resp.StatusCode
	if status < 300 {
		return 0, false, nil
	}
	isPermanent = status < 500 && status != http.StatusTooManyRequests && status != http.StatusRequestTimeout
	retryAfter, _ = retryafter.Parse(resp.Header)
	return min(retryAfter, maxRetryAfter), isPermanent, fmt.Errorf("the receiver answered %d", status)
}

// stripURL strips the address that net/http puts in its errors.
func stripURL(err error) error {
	for {
		wrapper, ok := errors.AsType[*url.Error](err)
		if !ok {
			return err
		}
		err = wrapper.Err
	}
}
