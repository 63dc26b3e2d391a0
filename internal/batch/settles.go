package batch

import (
	"context"
	"reflect"

	"github.com/hardcap-go/hardcap/core/store"
)

type settlesKey struct{}

// WithSettles returns a context that makes a Hold or Settle apply settles first, in the
// same round trip. An error is that of them all. The store must pass [AcceptsSettles].
func WithSettles(ctx context.Context, settles []*store.Hold) context.Context {
	return context.WithValue(ctx, settlesKey{}, settles)
}

// GetSettles returns the settles of [WithSettles].
func GetSettles(ctx context.Context) []*store.Hold {
	settles, _ := ctx.Value(settlesKey{}).([]*store.Hold)
	return settles
}

var storeTypes = map[reflect.Type]bool{}

// RegisterStore declares that the stores of type S use [GetSettles]. Call it from init.
func RegisterStore[S store.Store]() { storeTypes[reflect.TypeFor[S]()] = true }

// AcceptsSettles reports whether the type of s is registered. A marker method would also
// match a type that embeds such a store, and whose own Settle must not be bypassed.
func AcceptsSettles(s store.Store) bool { return storeTypes[reflect.TypeOf(s)] }
