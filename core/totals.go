package core

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/storekey"
)

// The layout of totals in a store. It is stored data: a change needs a migration.
//
//	meter                                             Spent          Extra
//	h|guard|hour|unit                                 the total      the part that is in model meters
//	h|guard|model|day|scope|provider|model|cost       cost           estimated cost
//	h|guard|model|day|scope|provider|model|tokens     input tokens   output tokens
//	h|guard|model|day|scope|provider|model|calls      calls
//	h|guard|tools|day|scope|||cost                    tool fees
//	h|guard|values|name                               new values
//	k|d|guard|name|value|scope                        cost           tokens
//	k|h|guard|name|value|scope                        cost           tokens
//	k|m|guard|name|value|scope                        cost           tokens
//
// The scope is "n" if an enclosing run's guard also counts the amount in this store, and
// otherwise empty. Some stores visit every meter in a Scan, so meters are few: each uses
// both amounts of a slot, and has a slot for each hour or day. The slot expires a fixed
// retention after that period starts, which identifies the period. The days of a k|d meter
// are in the guard's time zone. The k|m meters, and the model and tool meters whose day is
// "minute", are rolling windows of one hour, which have a slot for each minute.
const (
	hourMicros   = int64(time.Hour / time.Microsecond)
	minuteMicros = int64(time.Minute / time.Microsecond)

	// Retentions, in hours.
	retainedHours    = 35 * 24 // of a guard's hourly counts
	spendRetention   = storekey.SpendRetentionHours
	keyHourRetention = storekey.KeyHourRetentionHours

	maxKeyValues      = 250_000 // new values of a key name, per guard and spendRetention
	maxKeyNames       = 16      // of one call
	maxEncodedValue   = 1200    // bytes
	maxBufferedGroups = 250_000 // beyond which a charge is buffered without its keys
	keysPerHold       = 250
	metersPerKey      = 3
)

const (
	totalTokens = iota
	totalCost
	totalRuns
	totalStops
	totalRateLimits
	totalKinds
)

var totalNames = [totalKinds]string{"tokens", "cost", "runs", "stops", "rate_limits"}

type hourlyCounts [totalKinds]int64

// spendGroup identifies the charges that are summed in a totalsBuffer.
type spendGroup struct {
	hour                int64
	provider, model     string
	keys                *keySet
	isToolFee, isNested bool
}

// totalsBuffer is the totals that a guard has counted since it last wrote them.
type totalsBuffer struct {
	counts map[int64]hourlyCounts // by hour
	spend  map[spendGroup]*Spend

	// The latest element of spend. A run's next call usually has the same group.
	latestGroup spendGroup
	latestSum   *Spend
}

func (b *totalsBuffer) addCounts(hour int64, counts hourlyCounts) {
	if b.counts == nil {
		b.counts = map[int64]hourlyCounts{}
	}
	for kind, n := range b.counts[hour] {
		counts[kind] = addAmounts(counts[kind], n)
	}
	b.counts[hour] = counts
}

func (b *totalsBuffer) addSpend(group *spendGroup, spend *Spend) {
	if b.latestSum == nil || b.latestGroup != *group {
		b.selectGroup(*group)
	}
	b.latestSum.Add(*spend)
}

// selectGroup sets latestGroup and latestSum, which it adds to spend if it is new.
func (b *totalsBuffer) selectGroup(group spendGroup) {
	if len(b.spend) >= maxBufferedGroups {
		group.keys = nil
	}
	if b.latestGroup, b.latestSum = group, b.spend[group]; b.latestSum == nil {
		if b.latestSum = new(Spend); b.spend == nil {
			b.spend = map[spendGroup]*Spend{}
		}
		b.spend[group] = b.latestSum
	}
}

func addAmounts[T ~int64](a, b T) T { return min(a+b, store.MaxAmount) }

// addToTotals adds the charge of a model call, admitted by res unless that is nil.
func (c *Call) addToTotals(res *reservation, resp *Response, ch *charge) {
	group := &spendGroup{provider: ch.served.provider, model: c.req.Model, keys: c.ctx.keys}
	if info := c.priceSet.info; group.provider == "" && info.table != nil {
		group.provider = info.table.Provider
	}
	if group.model == "" || len(c.req.Fallbacks) > 0 {
		group.model = cmp.Or(resp.Model, group.model)
	}
	spend := &Spend{Cost: Money(ch.cost), Tokens: ch.tokens, InputTokens: int64(ch.usage.Input), OutputTokens: int64(ch.usage.Output), Calls: 1}
	if ch.estimated {
		spend.EstimatedCost = spend.Cost
	}
	c.run.chain.addToTotals(res, group, spend, resp.Status == http.StatusTooManyRequests)
}

// addToTotals adds a charge to the totals of each guard involved.
func (chain runChain) addToTotals(res *reservation, group *spendGroup, spend *Spend, isRateLimited bool) {
	for i, run := range chain {
		g := run.guard
		if !g.hasStore && !run.policy.hasObservers || slices.ContainsFunc(chain[:i], func(o *Run) bool { return o.guard == g }) {
			continue
		}
		group.hour = res.getAdmissionTime(g.client) / hourMicros
		group.isNested = slices.ContainsFunc(chain[:i], func(o *Run) bool { return g.client.hasSameDatabase(o.guard.client) })
		h := &g.history
		h.mu.Lock()
		if spend.Cost > 0 || spend.Tokens > 0 {
			h.totals.addSpend(group, spend)
			g.setHistoryTimerLocked()
		}
		if isRateLimited {
			h.totals.addCounts(group.hour, hourlyCounts{totalRateLimits: 1})
		}
		h.mu.Unlock()
		if isRateLimited {
			g.scheduleHistoryFlush()
		}
	}
}

// getAdmissionTime returns the time, by the clock of client's store, that selected the
// budget windows of the call. res may be nil.
func (res *reservation) getAdmissionTime(client *storeClient) int64 {
	for i := 0; res != nil && i < len(res.holds); i++ {
		h := &res.holds[i]
		if len(res.holds) > 1 && !client.hasSameDatabase(h.buckets.client) {
			continue
		}
		if h.failedOpen {
			return time.Now().UnixMicro()
		}
		return h.Now
	}
	return client.clock.Load()
}

// totalsHold increments totals of one hour. It keeps its ID until the store has answered,
// so a retry is applied once.
type totalsHold struct {
	store.Hold
	hour   int64
	alerts []func(*totalsHold)
	// keyName is set if the meters are the count of that key's values, and then
	// metersPerKey meters for each value, the daily one first.
	keyName string
}

func newTotalsHold(hour int64) *totalsHold {
	return &totalsHold{Hold: store.Hold{ID: newHoldID()}, hour: hour}
}

// addMeter adds a meter whose slot expires at endHour, and returns its index.
func (t *totalsHold) addMeter(key string, endHour, spend, extra int64) int {
	t.Meters = append(t.Meters, store.Meter{Key: key, Limit: store.NoLimit, End: endHour * hourMicros, Spend: spend, Extra: extra})
	return len(t.Meters) - 1
}

// addMinuteMeter adds a meter that counts by minute for an hour.
func (t *totalsHold) addMinuteMeter(key string, spend, extra int64) {
	t.Meters[t.addMeter(key, 0, spend, extra)].Span = hourMicros
}

// keyGroup identifies the spend of all values of one key in one hour.
type keyGroup struct {
	hour     int64
	name     string
	isNested bool
}

// buildTotalsHolds returns the holds that add b to the store.
func (g *Guard) buildTotalsHolds(b *totalsBuffer) (holds []*totalsHold) {
	byModel, byKey := totalsBuffer{}, map[keyGroup]map[string]Spend{}
	for group, spend := range b.spend {
		b.addCounts(group.hour, hourlyCounts{totalTokens: spend.Tokens, totalCost: int64(spend.Cost)})
		if !g.hasStore {
			continue
		}
		values := group.keys.getValues()
		names := maps.Keys(values)
		if len(values) > maxKeyNames {
			names = slices.Values(slices.Sorted(names)[:maxKeyNames])
		}
		for name := range names {
			if key := (keyGroup{group.hour, name, group.isNested}); name != "" && values[name] != "" {
				if byKey[key] == nil {
					byKey[key] = map[string]Spend{}
				}
				sum := byKey[key][values[name]]
				sum.Add(*spend)
				byKey[key][values[name]] = sum
			}
		}
		group.keys = nil
		byModel.addSpend(&group, spend)
	}
	for _, hour := range slices.Sorted(maps.Keys(b.counts)) {
		t := g.buildCountsHold(hour, b.counts[hour])
		for group, spend := range byModel.spend {
			if group.hour == hour {
				g.addModelMeters(t, group, spend)
			}
		}
		holds = append(holds, t)
	}
	for group, spendByValue := range byKey {
		for values := range slices.Chunk(slices.Collect(maps.Keys(spendByValue)), keysPerHold) {
			holds = append(holds, g.buildKeyHold(group, values, spendByValue))
		}
	}
	return holds
}

// buildCountsHold returns a hold of the hourly counts, and of the per-minute counts that
// alerts use.
func (g *Guard) buildCountsHold(hour int64, counts hourlyCounts) *totalsHold {
	t, p := newTotalsHold(hour), g.policy.Load()
	addHourly := func(at int64, kind int, n int64) int {
		return t.addMeter(g.buildKey("h")+"|"+strconv.FormatInt(at, 10)+"|"+totalNames[kind], at+retainedHours, n, 0)
	}
	for kind, n := range counts {
		if n <= 0 {
			continue
		}
		now := addHourly(hour, kind, n)
		if g.hasStore && (kind == totalTokens || kind == totalCost) {
			t.Meters[now].Extra = n
		}
		switch {
		case !p.hasObservers:
		case kind == totalTokens && p.Alerts.Spike != Unlimited:
			before := addHourly(hour-24, kind, 0)
			t.alerts = append(t.alerts, func(t *totalsHold) { g.checkSpike(t, t.Meters[now].Level.Spent, t.Meters[before].Level.Spent) })
		case kind == totalStops || kind == totalRateLimits:
			minute := t.addMeter(g.buildKey("m")+"|minute|"+totalNames[kind], 0, n, 0)
			t.Meters[minute].Span = time.Minute.Microseconds()
			t.alerts = append(t.alerts, func(t *totalsHold) { g.checkMinuteRate(kind, &t.Meters[minute], t.Now) })
		}
	}
	return t
}

func (g *Guard) addModelMeters(t *totalsHold, group spendGroup, spend *Spend) {
	kind := "model"
	if group.isToolFee {
		kind = "tools"
	}
	prefix := g.buildKey("h") + "|" + kind + "|"
	suffix := strings.Join([]string{"", encodeScope(group.isNested), storekey.Encode(group.provider), storekey.Encode(group.model), ""}, "|")
	addMeters := func(unit string, spend, extra int64) {
		t.addMeter(prefix+strconv.FormatInt(t.hour/24, 10)+suffix+unit, t.hour+spendRetention, spend, extra)
		t.addMinuteMeter(prefix+"minute"+suffix+unit, spend, extra)
	}
	addMeters("cost", int64(spend.Cost), int64(spend.EstimatedCost))
	if !group.isToolFee {
		addMeters("tokens", spend.InputTokens, spend.OutputTokens)
		addMeters("calls", spend.Calls, 0)
	}
}

// buildKeyHold returns a hold that the store refuses if the key has maxKeyValues values.
func (g *Guard) buildKeyHold(group keyGroup, values []string, spendByValue map[string]Spend) *totalsHold {
	t := newTotalsHold(group.hour)
	t.keyName = group.name
	g.addValueCountMeter(t, group.name, 0)
	t.Meters[0].Limit = maxKeyValues - 1
	prefix := storekey.Encode(g.name) + "|" + storekey.Encode(group.name) + "|"
	dayStartHour := getDayStartHour(t.hour, g.Location())
	for _, value := range values {
		spend, suffix := spendByValue[value], prefix+encodeKeyValue(value)+"|"+encodeScope(group.isNested)
		t.addMeter("k|d|"+suffix, dayStartHour+spendRetention, int64(spend.Cost), spend.Tokens)
		t.addMeter("k|h|"+suffix, t.hour+keyHourRetention, int64(spend.Cost), spend.Tokens)
		t.addMinuteMeter("k|m|"+suffix, int64(spend.Cost), spend.Tokens)
	}
	return t
}

// getDayStartHour returns the first hour of the day in zone that hour belongs to. An hour
// that contains midnight belongs to the later day.
func getDayStartHour(hour int64, zone *time.Location) int64 {
	return Day(zone).getPeriodAt((hour+1)*hourMicros-1).start / hourMicros
}

func (g *Guard) addValueCountMeter(t *totalsHold, name string, count int64) {
	t.addMeter(g.buildKey("h")+"|values|"+storekey.Encode(name), t.hour/24*24+spendRetention, count, 0)
}

// encodeKeyValue is storekey.Encode with a higher maximum length, so that an export has
// whole values.
func encodeKeyValue(value string) string {
	if segment := url.QueryEscape(value[:min(len(value), maxEncodedValue+1)]); len(segment) <= maxEncodedValue {
		return segment
	}
	return storekey.Encode(value)
}

func encodeScope(isNested bool) string {
	if isNested {
		return "n"
	}
	return ""
}

// sendTotalsHold sends t, and returns the hold that must follow it, or nil. A hold that
// is older than its retention is stale, and is dropped.
func (g *Guard) sendTotalsHold(t *totalsHold) (next *totalsHold, err error) {
	if err := g.client.sendHold(context.Background(), &t.Hold); err != nil {
		return nil, err
	}
	if t.Outcome == store.Granted {
		for _, check := range t.alerts {
			check(t)
		}
	}
	if t.keyName == "" {
		return nil, nil
	}
	next = newTotalsHold(t.hour)
	newValueCount := int64(0)
	for meters := range slices.Chunk(t.Meters[1:], metersPerKey) {
		switch daily := &meters[0]; {
		case t.Outcome == store.Granted && daily.Level.Spent == daily.Spend && daily.Level.Extra == daily.Extra:
			newValueCount++
		case t.Outcome == store.Refused && daily.Level.Spent+daily.Level.Extra > 0: // an existing value still counts
			next.Meters = append(next.Meters, meters...)
		}
	}
	if newValueCount > 0 {
		g.addValueCountMeter(next, t.keyName, newValueCount)
	}
	if len(next.Meters) == 0 {
		return nil, nil
	}
	return next, nil
}
