package storerace

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

// The store is SQLite because network I/O would stop synctest's clock.
func TestIdleGuardRestoresTheSwitchAndReportsTheLoss(t *testing.T) {
	for name, isKilled := range map[string]bool{"killed again": true, "revived": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, s := t.Context(), newLossyStore(t, "sqlite")
				f := &lossFixture{T: t, location: s.storeLocation}
				advanceClock := func() {
					time.Sleep(5 * time.Second)
					synctest.Wait()
				}
				_, err := f.openGuard("g").Do(ctx, func(context.Context) error { return nil })
				requireNoError(t, err)
				advanceClock()

				operator := f.openGuard("g") // has no runs, so it never polls
				requireNoError(t, operator.Kill(ctx, "first"))
				advanceClock()
				requireNoError(t, operator.Revive(ctx, "checked"))
				if isKilled {
					requireNoError(t, operator.Kill(ctx, "second"))
				}
				advanceClock()
				expected, err := operator.Switch(ctx)
				requireNoError(t, err)

				s.faults[0].loseData()
				advanceClock()
				assertEqual(t, "data loss alerts", f.alertCount.Load(), 1)
				state, err := f.openGuard("g").Switch(ctx)
				requireNoError(t, err)
				assertEqual(t, "switch", state, expected)
			})
		})
	}
}
