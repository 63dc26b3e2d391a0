package alerts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hardcap-go/hardcap/core"
)

const (
	maxQueued = 1000
	// flushTimeout bounds a Flush whose context has no deadline, as for [core.Guard.Flush].
	flushTimeout = 25 * time.Second
)

// Webhook is an observer that posts each alert as JSON in the background. It runs a
// goroutine only while alerts are queued.
//
// The body is the [core.Alert] with two more fields: "id", which is the same for each
// retry, and "text", a line that chat services can display, with the [WithKeys] values.
type Webhook struct {
	// Client, if set before use, sends the requests; its transport can add headers. It
	// follows only 307 and 308 redirects, and the default client follows none.
	Client *http.Client
	// Logger, if set before use, logs undelivered alerts instead of [slog.Default].
	Logger *slog.Logger

	options
	url *url.URL

	mu      sync.Mutex
	queue   []*delivery // in order of arrival
	current *delivery   // the element of queue that was attempted last, which is never dropped
	dropped int
	idle    chan struct{} // non-nil while the goroutine runs; closed when it ends
	queued  chan struct{} // signals that an alert was added
}

// NewWebhook returns an observer that posts to an http or https address. No
// error or log line shows more of the address than its host.
func NewWebhook(address string, opts ...Option) (*Webhook, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("hardcap: the webhook's address is not a URL of the form https://host/path")
	}
	return &Webhook{options: newOptions(opts), url: u}, nil
}

// Observe queues an alert without blocking.
func (w *Webhook) Observe(ctx context.Context, e *core.Event) context.Context {
	if e.Kind != core.Alerted {
		return ctx
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	// One more than maxQueued allows for the alert that is being posted.
	if w.queue = append(w.queue, newDelivery(w.filterKeys(e.Alert))); len(w.queue) > maxQueued+1 {
		w.dropAlertLocked()
	}
	if w.idle == nil {
		w.idle, w.queued = make(chan struct{}), make(chan struct{}, 1)
		go w.drainQueue()
	} else if len(w.queued) == 0 {
		w.queued <- struct{}{}
	}
	return ctx
}

// dropAlertLocked drops the oldest alert of the most common kind, so that many alerts
// of one kind cannot evict the others.
func (w *Webhook) dropAlertLocked() {
	counts, mostCommon := map[core.AlertKind]int{}, core.AlertKind("")
	for _, d := range w.queue {
		if counts[d.alert.Kind]++; counts[d.alert.Kind] > counts[mostCommon] {
			mostCommon = d.alert.Kind
		}
	}
	i := slices.IndexFunc(w.queue, func(d *delivery) bool { return d.alert.Kind == mostCommon && d != w.current })
	w.queue = slices.Delete(w.queue, i, i+1)
	w.dropped++
}

// Flush waits until every queued alert has been delivered or has failed. At shutdown,
// call it after [core.Guard.Flush]. If ctx ends first, it logs each undelivered alert. If
// ctx has no deadline, the timeout is 25 seconds.
func (w *Webhook) Flush(ctx context.Context) error {
	if _, hasDeadline := ctx.Deadline(); !hasDeadline {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, flushTimeout)
		defer cancel()
	}
	w.mu.Lock()
	idle := w.idle
	w.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-ctx.Done():
		}
	}
	w.mu.Lock()
	var undelivered []*delivery
	if idle != nil && idle == w.idle {
		undelivered = slices.Clone(w.queue)
	}
	dropped := w.dropped
	w.mu.Unlock()
	if len(undelivered) == 0 {
		return nil
	}
	for _, d := range undelivered {
		w.logAlert("hardcap webhook has not delivered an alert", d.alert, context.Cause(ctx))
	}
	w.logDropped(dropped)
	return fmt.Errorf("hardcap: alerts (%d) are still waiting for %s: %w", len(undelivered), w.url.Host, context.Cause(ctx))
}

// findNextLocked returns the delivery that is due first. Kill-switch and data-loss alerts
// each have their own schedule, and take priority. The others are sent in order, so a
// retry delay pauses them all.
func (w *Webhook) findNextLocked(now time.Time) (next *delivery) {
	var firstOther *delivery
	for _, d := range w.queue {
		if d.alert.Kind != core.AlertKill && d.alert.Kind != core.AlertDataLoss {
			firstOther = cmp.Or(firstOther, d)
		} else if next == nil || d.dueAt.Before(next.dueAt) {
			next = d
		}
	}
	if next == nil || firstOther != nil && next.dueAt.After(now) && firstOther.dueAt.Before(next.dueAt) {
		return firstOther
	}
	return next
}

func (w *Webhook) drainQueue() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.queue) > 0 {
		now := time.Now()
		if d := w.findNextLocked(now); d.dueAt.After(now) {
			w.mu.Unlock()
			select {
			case <-time.After(d.dueAt.Sub(now)):
			case <-w.queued:
			}
			w.mu.Lock()
		} else {
			w.sendLocked(d)
		}
	}
	close(w.idle)
	w.queue, w.current, w.idle = nil, nil, nil
}

// sendLocked attempts d, and then reschedules or removes it. It releases the mutex meanwhile.
func (w *Webhook) sendLocked(d *delivery) {
	dropped := w.dropped
	w.current, w.dropped = d, 0
	w.mu.Unlock()
	w.logDropped(dropped)
	retryDelay, err := w.attemptDelivery(d)
	if err != nil && retryDelay == 0 {
		w.logAlert("hardcap webhook failed", d.alert, err)
	}
	w.mu.Lock()
	if d.dueAt = time.Now().Add(retryDelay); retryDelay == 0 {
		w.queue = slices.DeleteFunc(w.queue, func(other *delivery) bool { return other == d })
	}
}

func (w *Webhook) logDropped(count int) {
	if count > 0 {
		getLoggerOrDefault(w.Logger).Error("hardcap webhook queue is full", "host", w.url.Host, "dropped", count)
	}
}

func (w *Webhook) logAlert(message string, a core.Alert, err error) {
	getLoggerOrDefault(w.Logger).Error(message, "host", w.url.Host, "error", err, "guard", a.Guard, "kind", string(a.Kind), "detail", a.Message)
}
