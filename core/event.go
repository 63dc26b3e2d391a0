package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"
)

// Observer receives a guard's events. It is called synchronously on the call's
// goroutine, so it must be fast; only alerts come from the background. A panic in it
// is logged with [slog.Default], and changes neither the call nor its accounting.
type Observer interface {
	// Observe returns ctx, or for a start event a context derived from it. That
	// context is given to the call and to the matching end event. The event is
	// valid until Observe returns and must not be changed.
	Observe(ctx context.Context, e *Event) context.Context
}

// EventKind identifies the type of an event.
type EventKind string

// The kinds of event. Each start has one end, also when the call is refused.
const (
	RunStart   EventKind = "run_start"
	RunEnd     EventKind = "run_end"
	ModelStart EventKind = "model_start"
	ModelEnd   EventKind = "model_end"
	ToolStart  EventKind = "tool_start"
	ToolEnd    EventKind = "tool_end"
	AgentStart EventKind = "agent_start" // see [Run.StartAgent]
	AgentEnd   EventKind = "agent_end"
	Overrun    EventKind = "overrun"     // a model call used more than was held
	BudgetUse  EventKind = "budget_use"  // the level of a budget without Per, after a charge
	Alerted    EventKind = "alert"       // see [Alert]
	StoreError EventKind = "store_error" // a write in the background failed, or a call failed open
)

// Event describes one action of a guard. Keys, Request.Prompt, Response.Text, tool
// arguments, Result and the report's Progress contain user content.
type Event struct {
	Kind  EventKind
	Guard string
	RunID string
	Keys  map[string]string

	Agent string // AgentStart and AgentEnd: the agent's name

	// Set for model calls.
	Provider  string // the request's, or else the one that the price table infers
	Request   *Request
	Response  *Response // nil for a refused call
	MaxOutput int       // the cap that was sent
	Held      Money
	Usage     Usage  // as charged
	Estimated bool   // Cost is an estimate
	Reported  bool   // the token counts of Usage are the provider's own
	Retry     int    // 0 for the first attempt
	WrapUp    bool   // this is the run's wrap-up call
	Route     string // why a router chose the model

	// Set for tool calls.
	Tool    *ToolCall
	Result  string
	Clipped int // characters removed by truncation

	// Set for end events.
	Cost     Money
	Duration time.Duration
	Stop     *Stop
	Err      error
	Report   *Report // RunEnd
	Child    bool    // RunStart and RunEnd: the run's usage is also in its parent's report

	Budget *BudgetStatus // BudgetUse
	Alert  *Alert
}

func (p *policy) emitEvent(ctx context.Context, e *Event) context.Context {
	e.Guard = p.Name
	for _, o := range p.Observers {
		if next := callObserver(ctx, o, e); next != nil {
			ctx = next
		}
	}
	return ctx
}

// callObserver returns the result of o.Observe, or logs its panic and returns nil.
func callObserver(ctx context.Context, o Observer, e *Event) context.Context {
	defer func() {
		if value := recover(); value != nil {
			defer func() { _ = recover() }() // the default logger may be what panicked
			slog.ErrorContext(ctx, "hardcap: an observer panicked", "guard", e.Guard, "event", string(e.Kind),
				"observer", fmt.Sprintf("%T", o), "panic", fmt.Sprint(value), "stack", string(debug.Stack()))
		}
	}()
	return o.Observe(ctx, e)
}

func (r *Run) emitEvent(ctx context.Context, keys *keySet, e *Event) context.Context {
	e.RunID, e.Keys = r.id, keys.getValues()
	return r.policy.emitEvent(ctx, e)
}

// StartAgent tells observers that one of a framework's agents starts within r. It changes
// no accounting. Give the returned context to the agent's calls, and call end once.
// end is nil if the guard has no observers.
func (r *Run) StartAgent(ctx context.Context, name string) (_ context.Context, end func(error)) {
	if !r.policy.hasObservers {
		return ctx, nil
	}
	keys, start := r.getHookFrame(ctx).keys, time.Now()
	ctx = r.emitEvent(ctx, keys, &Event{Kind: AgentStart, Agent: name})
	return ctx, func(err error) {
		e := &Event{Kind: AgentEnd, Agent: name, Duration: time.Since(start), Err: err}
		errors.As(err, &e.Stop)
		r.emitEvent(ctx, keys, e)
	}
}

func (g *Guard) emitStoreError(err error) {
	g.policy.Load().emitEvent(context.Background(), &Event{Kind: StoreError, Err: err})
}

func (c *Call) newEvent(kind EventKind) *Event {
	e := &Event{
		Kind: kind, Provider: c.req.Provider, Request: c.req, Retry: c.retry, Route: c.req.route.reason,
		MaxOutput: c.MaxOutput, WrapUp: c.WrapUp != nil, Duration: c.run.tree.getElapsed() - c.start,
	}
	if info := getModelInfo(c.req.Provider, c.req.Model); e.Provider == "" && info.table != nil {
		e.Provider = info.table.Provider
	}
	for outer := c.outer; c.isInnerLayerOf(outer); outer = outer.outer {
		e.Retry, e.Route, e.WrapUp = max(e.Retry, outer.retry), cmp.Or(e.Route, outer.req.route.reason), e.WrapUp || outer.WrapUp != nil
	}
	return e
}

func (c *Call) emitEnd(span context.Context, resp *Response, ch *charge, held amounts, overrun bool, err error) {
	if span == nil { // an inner layer took over its span
		span = c.run.emitEvent(&c.ctx, c.ctx.keys, c.newEvent(ModelStart))
	}
	e := c.newEvent(ModelEnd)
	e.Response, e.Usage, e.Cost, e.Held, e.Estimated, e.Err = new(*resp), ch.usage, Money(ch.cost), Money(held.cost), ch.estimated, err
	e.Reported, e.Provider = ch.reported, cmp.Or(ch.served.provider, e.Provider)
	errors.As(err, &e.Stop)
	if overrun {
		over := *e
		over.Kind = Overrun
		c.run.emitEvent(span, c.ctx.keys, &over)
		c.run.guard.alertOverrun(c.req.Model, held, ch.amounts)
	}
	c.run.emitEvent(span, c.ctx.keys, e)
}

func (t *ToolRun) emitEnd(result string, truncatedChars int, fee Money, err error) {
	if t.span != nil {
		e := &Event{Kind: ToolEnd, Tool: &t.call, Result: result, Clipped: truncatedChars, Cost: fee, Duration: time.Since(t.start), Err: err}
		errors.As(err, &e.Stop)
		t.run.emitEvent(t.span, t.ctx.keys, e)
	}
}
