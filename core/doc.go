// Package core puts hard limits on LLM agents: a call that could break a limit
// is not made.
//
// A [Guard] has the policy of one subsystem. [Guard.Start] begins a [Run],
// which is carried by the context, and [Run.End] closes it; [Guard.Do] is both.
// Before each call the run holds that call's worst case against its [Limits]
// and the guard's [Budget]s, and afterwards settles to the actual usage.
// A refusal is a [*Stop].
//
// Most programs attach a run through an adapter. Others call the four hooks
// ([Run.BeforeModel], [Run.AfterModel], [Run.BeforeTool], [Run.ToolResult]), or
// [Generate] and [Execute], which put a pair of hooks around a function.
//
// To follow a model call, read model.go, estimate.go, admission.go and
// storeclient.go, and then settle.go.
package core

import (
	"github.com/hardcap-go/hardcap/core/price"
	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/memstore"
)

type (
	// Money is an amount in billionths of a US dollar. Make one with [USD].
	Money = price.Money
	// Price is what a model costs, per million tokens.
	Price = price.Price
	// Usage is what one model call used.
	Usage = price.Usage
	// Store keeps budgets and kill switches.
	Store = store.Store
)

// USD converts dollars to Money.
func USD(dollars float64) Money { return price.USD(dollars) }

// NewMemoryStore returns a store for one process, which loses its data at restart.
func NewMemoryStore(opts ...MemoryOption) Store { return memstore.New(opts...) }

// MemoryOption configures [NewMemoryStore].
type MemoryOption = memstore.Option

// WithMaxKeys bounds the buckets that a memory store keeps at one time.
func WithMaxKeys(n int) MemoryOption { return memstore.WithMaxKeys(n) }
