package httpbudget_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"strings"

	"github.com/hardcap-go/hardcap/adapters/httpbudget"
	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/core/budgettest"
)

func ExampleTransport() {
	provider := budgettest.NewProvider(budgettest.Replies(budgettest.Reply{Text: "Paris", InputTokens: 1000, OutputTokens: 100}))
	defer provider.Close()
	guard, err := core.New(core.Config{})
	if err != nil {
		log.Fatal(err)
	}
	client := &http.Client{Transport: httpbudget.Transport(nil)} // give this to an SDK

	report, err := guard.Do(context.Background(), func(ctx context.Context) error {
		body := `{"model":"claude-sonnet-4-6","max_tokens":500,"messages":[{"role":"user","content":"Capital of France?"}]}`
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, provider.URL+"/v1/messages", strings.NewReader(body))
		if err != nil {
			return err
		}
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		return resp.Body.Close()
	})
	fmt.Println(report.Steps, report.Cost, err)
	// Output: 1 $0.0045 <nil>
}
