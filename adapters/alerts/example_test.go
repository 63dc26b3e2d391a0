package alerts_test

import (
	"context"
	"log"
	"log/slog"
	"os"

	"github.com/hardcap-go/hardcap/adapters/alerts"
	"github.com/hardcap-go/hardcap/core"
)

func Example() {
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}}))
	guard, err := core.New(core.Config{Name: "support", Observers: []core.Observer{alerts.Log(logger)}})
	if err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	if err := guard.Kill(ctx, "abuse"); err != nil {
		log.Fatal(err)
	}
	if err := guard.Flush(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: level=WARN msg="hardcap alert" guard=support kind=kill_switch detail="the kill switch is set: \"abuse\""
}
