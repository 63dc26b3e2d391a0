//go:build !race

package httpbudget_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/core/store"
)

// unavailableStore fails every hold, so the guard keeps its spend totals in memory.
type unavailableStore struct{ core.Store }

func (unavailableStore) Hold(context.Context, *store.Hold) error { return errors.New("unavailable") }

// An application keeps stops until they are approved, and a guard keeps totals until they are written.
func TestEndedRunDoesNotRetainRequestBody(t *testing.T) {
	const runCount, bodyBytes = 20, 256 << 10
	body := `{"model":"gpt-4o","messages":[{"role":"user","content":"` + strings.Repeat(`fourteen bytes\n`, bodyBytes/16) + `"}]}`
	next := roundTripperFunc(func(req *http.Request) (*http.Response, error) {
		_, err := io.Copy(io.Discard, req.Body)
		return newResponse(strings.NewReader(chatReply)), err
	})
	for name, config := range map[string]core.Config{
		"totals": {Store: unavailableStore{core.NewMemoryStore()}, FailOpen: true},
		"stops":  {Limits: core.Limits{Steps: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			guard, err := core.New(config)
			if err != nil {
				t.Fatal(err)
			}
			var results []error
			var initialHeap int64
			for i := range runCount + 1 {
				_, err := guard.Do(core.WithKey(t.Context(), "user", fmt.Sprint(i)), func(ctx context.Context) error {
					_, err := postAndRead(ctx, next, chatURL, body)
					if err == nil {
						_, err = postAndRead(ctx, next, chatURL, body)
					}
					return err
				})
				if isStopped := getStopReason(err) == core.ReasonSteps; isStopped != (name == "stops") || !isStopped && err != nil {
					t.Fatalf("run %d returned %v", i, err)
				}
				if results = append(results, err); i == 0 { // the first run loads the price table and the tokenizer
					initialHeap = getLiveHeapBytes()
				}
			}
			if growth := getLiveHeapBytes() - initialHeap; growth > runCount*bodyBytes/4 {
				t.Errorf("the live heap grew by %d bytes for each ended run; a body has %d", growth/runCount, bodyBytes)
			}
			runtime.KeepAlive(guard)
			runtime.KeepAlive(results)
		})
	}
}
