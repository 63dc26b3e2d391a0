package otelbudget_test

import (
	"context"
	"fmt"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/otelbudget"
)

func Example() {
	recorder := tracetest.NewSpanRecorder()
	traces := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
	guard, err := core.New(core.Config{
		Name:      "support",
		Observers: []core.Observer{otelbudget.New(otelbudget.WithTracerProvider(traces))},
	})
	if err != nil {
		log.Fatal(err)
	}

	_, _ = guard.Do(context.Background(), func(ctx context.Context) (err error) {
		for err == nil {
			_, err = core.Execute(ctx, core.ToolCall{Name: "search", Arguments: `{"q":"same"}`},
				func(context.Context) (string, error) { return "nothing", nil })
		}
		return err
	})

	for _, span := range recorder.Ended() {
		reason := "ok"
		for _, kv := range span.Attributes() {
			if kv.Key == "hardcap.stop.reason" {
				reason = kv.Value.AsString()
			}
		}
		fmt.Println(span.Name()+":", reason)
	}
	// Output:
	// execute_tool search: ok
	// execute_tool search: ok
	// execute_tool search: repeated_call
	// invoke_agent support: repeated_call
}
