package view

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/internal/storekey"
)

// The retentions of the totals that core writes.
const (
	spendRetention   = storekey.SpendRetentionHours * time.Hour
	keyHourRetention = storekey.KeyHourRetentionHours * time.Hour
)

// ModelSpend is a guard's spend in a range, by model.
type ModelSpend struct {
	Range  Range // aligned to the stored totals
	Total  core.Spend
	Models []Model // most expensive first

	rows       []core.ModelSpend
	resolution time.Duration
}

// Model is the spend on one model, or on tools.
type Model struct {
	Source   core.SpendSource `json:"source"`
	Provider string           `json:"provider,omitempty"`
	Model    string           `json:"model,omitempty"`
	core.Spend
}

// GetLabel returns the model's name, or a description of spend that has none.
func (m Model) GetLabel() string {
	switch m.Source {
	case core.SourceTools:
		return "(tool fees)"
	case core.SourceUnattributed:
		return "(recorded without a model)"
	}
	return cmp.Or(m.Model, "(unnamed model)")
}

// IsExpired reports whether the store has deleted the totals of the start of r.
func (r Range) IsExpired() bool { return r.Now.Sub(r.Start) >= spendRetention }

// ReadModelSpend reads a guard's spend in r.
func ReadModelSpend(ctx context.Context, s core.Store, guard string, r Range) (spend ModelSpend, err error) {
	if spend.resolution = time.Hour; r.isLastHour() {
		spend.resolution = time.Minute
	}
	spend.Range = r.alignTo(spend.resolution)
	spend.rows, err = core.ReadModelSpend(ctx, s, core.SpendQuery{Guard: guard, From: spend.Range.Start, To: spend.Range.End, ByMinute: r.isLastHour()})
	sums := map[Model]Model{}
	for _, row := range spend.rows {
		id := Model{Source: row.Source, Provider: row.Provider, Model: row.Model}
		sum := cmp.Or(sums[id], id)
		sum.Add(row.Spend)
		sums[id] = sum
		spend.Total.Add(row.Spend)
	}
	spend.Models = slices.AppendSeq([]Model{}, maps.Values(sums))
	slices.SortFunc(spend.Models, func(a, b Model) int {
		return cmp.Or(cmp.Compare(b.Cost, a.Cost), cmp.Compare(b.Tokens, a.Tokens), cmp.Compare(a.Model, b.Model), cmp.Compare(a.Provider, b.Provider))
	})
	return spend, err
}

// Interval is the spend from Start to the start of the next interval.
type Interval struct {
	Start time.Time
	core.Spend
}

// BuildSeries divides the range into at most 60 equal intervals.
func (s ModelSpend) BuildSeries() []Interval {
	const maxIntervals = 60
	start, end := s.Range.Start, s.Range.GetEnd()
	if s.Range.IsExpired() {
		start = s.Range.Now.Add(-spendRetention).Truncate(time.Hour)
	}
	if s.Range.Name == "today" {
		end = start.Add(24 * time.Hour)
	}
	step := s.resolution
	for _, longer := range []time.Duration{6 * time.Hour, 24 * time.Hour, 48 * time.Hour} {
		if end.Sub(start) > maxIntervals*step {
			step = longer
		}
	}
	series := make([]Interval, max((end.Sub(start)+step-1)/step, 1))
	for i := range series {
		series[i].Start = start.Add(time.Duration(i) * step)
	}
	for _, row := range s.rows {
		series[min(max(int(row.Hour.Sub(start)/step), 0), len(series)-1)].Add(row.Spend)
	}
	return series
}

// KeySpend is a guard's spend in a range, by key.
type KeySpend struct {
	Range Range           // aligned to the stored totals
	Names []string        // of the keys in Rows, the budgets' keys first
	Rows  []core.KeySpend // in no order
	// Remainders is, for each of Names, what was spent without that key.
	Remainders map[string]core.KeySpend
}

// ReadKeySpend reads a guard's spend in r, by the key with a name or, if that is empty, by
// every key.
func ReadKeySpend(ctx context.Context, s core.Store, g *core.Guard, r Range, name string) (spend KeySpend, err error) {
	if spend.Range = r.alignTo(time.Hour); r.isLastHour() {
		spend.Range = r.alignTo(time.Minute)
	} else if r.Now.Sub(spend.Range.Start) >= keyHourRetention {
		spend.Range = r.alignTo(24 * time.Hour)
	}
	query := core.SpendQuery{Guard: g.Name(), From: spend.Range.Start, To: spend.Range.End, ByMinute: r.isLastHour()}
	var models []core.ModelSpend
	err = RunQueries(
		func() (err error) { spend.Rows, err = core.ReadKeySpend(ctx, s, query, name, ""); return err },
		func() (err error) { models, err = core.ReadModelSpend(ctx, s, query); return err })
	var total core.Spend
	for _, row := range models {
		total.Add(row.Spend)
	}
	spend.Remainders = map[string]core.KeySpend{}
	if name != "" {
		spend.Remainders[name] = core.KeySpend{Name: name, Cost: total.Cost, Tokens: total.Tokens}
	}
	for _, row := range spend.Rows {
		rest := cmp.Or(spend.Remainders[row.Name], core.KeySpend{Name: row.Name, Cost: total.Cost, Tokens: total.Tokens})
		rest.Cost, rest.Tokens = max(rest.Cost-row.Cost, 0), max(rest.Tokens-row.Tokens, 0) // the two reads are not atomic
		spend.Remainders[row.Name] = rest
	}
	for _, name := range append(listPerKeys(g), slices.Sorted(maps.Keys(spend.Remainders))...) {
		if _, exists := spend.Remainders[name]; exists && !slices.Contains(spend.Names, name) {
			spend.Names = append(spend.Names, name)
		}
	}
	return spend, err
}

func listPerKeys(g *core.Guard) (names []string) {
	for _, b := range g.Budgets() {
		names = append(names, b.Per...)
	}
	return names
}

// SelectRows returns the top most expensive rows of one key, and the number of its rows.
// Only the rows of one key add up, because a call counts under each of its keys.
func (s KeySpend) SelectRows(name string, top int) (rows []core.KeySpend, rowCount int) {
	list := topList[*core.KeySpend]{limit: top, compare: func(a, b *core.KeySpend) int {
		if order := cmp.Or(cmp.Compare(b.Cost, a.Cost), cmp.Compare(b.Tokens, a.Tokens)); order != 0 {
			return order
		}
		return strings.Compare(a.Value, b.Value)
	}}
	for i := range s.Rows {
		if s.Rows[i].Name == name {
			list.addElement(&s.Rows[i])
			rowCount++
		}
	}
	rows = make([]core.KeySpend, 0, min(rowCount, top)+1) // with capacity for a remainder
	for _, row := range list.listSorted() {
		rows = append(rows, *row)
	}
	return rows, rowCount
}

// ListRowsWithRemainder returns the rows of one key, and then what was spent without that
// key, if anything, as a row with an empty value.
func (s KeySpend) ListRowsWithRemainder(name string) []core.KeySpend {
	rows, _ := s.SelectRows(name, len(s.Rows))
	if rest := s.Remainders[name]; rest.Cost > 0 || rest.Tokens > 0 {
		return append(rows, rest)
	}
	return rows
}

// expandKeys replaces each abbreviated value in keySets with the whole value, if the
// spend by key has it.
func expandKeys(ctx context.Context, s core.Store, g *core.Guard, keySets ...map[string]string) error {
	wholeValues := map[string]map[string]string{} // by name and abbreviation
	for _, keys := range keySets {
		for name, value := range keys {
			if !storekey.IsAbbreviated(value) {
				continue
			}
			if wholeValues[name] == nil {
				rows, err := core.ReadKeySpend(ctx, s, core.SpendQuery{Guard: g.Name()}, name, "")
				if err != nil {
					return err
				}
				wholeValues[name] = map[string]string{}
				for _, row := range rows {
					if abbreviation := storekey.Normalize(row.Value); abbreviation != row.Value {
						wholeValues[name][abbreviation] = row.Value
					}
				}
			}
			keys[name] = cmp.Or(wholeValues[name][storekey.Normalize(value)], value)
		}
	}
	return nil
}
