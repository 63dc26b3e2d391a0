package redisstore

import (
	"context"
	_ "embed" // the scripts
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/recovery"
)

var (
	//go:embed format.lua
	formatLua string
	//go:embed meter.lua
	meterLua string
	//go:embed expiry.lua
	expiryLua string
	//go:embed keytotals.lua
	keyTotalsLua string
	//go:embed decide.lua
	decideLua string
	//go:embed queries.lua
	queriesLua string

	// macroReplacer inlines constants, because Lua allocates each local that a function
	// captures, on every run. It turns a meter's field names into array indexes, because
	// Lua creates and reads an array much faster than a table with string keys.
	macroReplacer = strings.NewReplacer(
		"MAX_AMOUNT", fmt.Sprint(int64(store.MaxAmount)), "ID_RETENTION", fmt.Sprint(store.Memory.Microseconds()),
		"LATE_SETTLE", fmt.Sprint(store.LateSettle.Microseconds()), "SESSION_RETENTION", fmt.Sprint(recovery.SessionRetention),
		"MIN_SWEEP_FIELDS", "128", "METER_FORMAT", "'<dddddddddd'", "SLOT_FORMAT", "'<dddd'", "UPKEEP_FORMAT", "'<dds'",
		"m.lastExpiry", "m[1]", "m.limit", "m[2]", "m.firstExpiry", "m[3]", "m.spent", "m[4]", "m.held", "m[5]", "m.extra", "m[6]",
		"m.expires", "m[7]", "m.slotSpent", "m[8]", "m.slotHeld", "m[9]", "m.slotExtra", "m[10]", "m.otherSlots", "m[11]")

	decideScript    = newDecideScript("")
	keyTotalsScript = newDecideScript(keyTotalsLua)
	queriesScript   = redis.NewScript(formatLua + queriesLua)
)

// newDecideScript returns decide.lua, preceded by the code that it uses and by overrides.
func newDecideScript(overrides string) *redis.Script {
	return redis.NewScript(formatLua + macroReplacer.Replace(meterLua+expiryLua+overrides+decideLua))
}

// runScript runs script, if the server passes checkServer.
func (s *backend) runScript(ctx context.Context, script *redis.Script, keys []string, args ...any) *redis.Cmd {
	if err := s.checkServer(ctx); err != nil {
		return redis.NewCmdResult(nil, err)
	}
	return s.sendScriptWithRetry(ctx, script, keys, args...)
}

// sendScript runs script. It returns by the deadline of ctx or, without a deadline, when
// ctx is cancelled. By default go-redis ignores both while it waits for a reply.
func (s *backend) sendScript(ctx context.Context, script *redis.Script, keys []string, args ...any) *redis.Cmd {
	var cmd *redis.Cmd
	singleClient, _ := s.client.(*redis.Client)
	switch deadline, hasDeadline := ctx.Deadline(); {
	case hasDeadline && singleClient != nil && singleClient.Options().ReadTimeout > 0:
		// Avoid the goroutine of the default case: it costs as much as a local round
		// trip.
		deadlineClient := singleClient.WithTimeout(singleClient.Options().ReadTimeout) // a copy, with its own options
		deadlineClient.Options().ContextTimeoutEnabled = true
		if cmd = script.Run(ctx, deadlineClient, keys, args...); cmd.Err() != nil && !time.Now().Before(deadline) {
			<-ctx.Done() // the socket's deadline can fire before the context's
			cmd.SetErr(ctx.Err())
		}
	default:
		done := make(chan *redis.Cmd, 1)
		go func() { done <- script.Run(ctx, s.client, keys, args...) }()
		select {
		case cmd = <-done:
		case <-ctx.Done():
			cmd = redis.NewCmdResult(nil, ctx.Err())
		}
	}
	if err := cmd.Err(); err != nil {
		cmd.SetErr(fmt.Errorf("redisstore: %w", err))
	}
	return cmd
}
