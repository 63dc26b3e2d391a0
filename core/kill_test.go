package core_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/hardcap-go/hardcap/core"
)

func TestIdleGuardsAlertOncePerKill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, s, recorder := t.Context(), core.NewMemoryStore(), &eventRecorder{}
		for range 2 {
			requireNoError(t, spendInNewRun(ctx, newGuard(t, core.Config{Store: s, Observers: []core.Observer{recorder}}), 1))
		}
		operator := newGuard(t, core.Config{Store: s}) // has no observers, like the command
		for killCount := range 2 {
			time.Sleep(10 * time.Minute)
			assertEqual(t, "alerts before the kill", recorder.countAlerts(core.AlertKill), killCount)
			requireNoError(t, operator.Kill(ctx, "abuse"))
			time.Sleep(5 * time.Second)
			assertEqual(t, "alerts after 5 seconds", recorder.countAlerts(core.AlertKill), killCount+1)
			time.Sleep(10 * time.Minute)
			requireNoError(t, operator.Revive(ctx, "checked"))
		}
		assertEqual(t, "alerts in total", recorder.countAlerts(core.AlertKill), 2)
	})
}
