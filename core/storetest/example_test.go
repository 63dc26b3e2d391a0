package storetest_test

import (
	"testing"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/core/storetest"
	"github.com/hardcap-go/hardcap/internal/memstore"
)

// A store's whole contract test, here for the memory store.
func ExampleRun() {
	_ = func(t *testing.T) { // func TestContract(t *testing.T)
		storetest.Run(t, func(_ *testing.T, now func() time.Time) store.Store {
			return memstore.New(memstore.WithClock(now))
		})
	}
}
