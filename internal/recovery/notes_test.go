package recovery

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
)

// writeSwitch and readSwitch use the note "kill" as a guard does.
func writeSwitch(t *testing.T, s *Store, value string) {
	t.Helper()
	assertEqual(t, "error", s.Hold(t.Context(), &store.Hold{ID: s.newHoldID(), Then: store.Note{Key: "kill", Value: value}}), nil)
}

func readSwitch(t *testing.T, s *Store) string {
	t.Helper()
	h := &store.Hold{ID: s.newHoldID(), Unless: []string{"kill"}, Meters: []store.Meter{newMeter("calls", store.NoLimit, 1)}}
	assertEqual(t, "error", s.Hold(t.Context(), h), nil)
	return h.Blocker.Value
}

func runWithDatabase(t *testing.T, name string, test func(t *testing.T, d *database)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			d := newDatabase()
			d.latency = time.Millisecond
			test(t, d)
		})
	})
}

func TestRevivalIsRestoredByAProcessThatMissedTheKill(t *testing.T) {
	for name, order := range map[string][]string{
		"stale first":                     {"stale", "current"},
		"current first":                   {"current", "stale"},
		"a new process sees the old kill": {"stale", "new", "current"},
	} {
		runWithDatabase(t, name, func(t *testing.T, d *database) {
			stores := map[string]*Store{"stale": d.openStore(), "current": d.openStore(), "new": d.openStore()}
			readSwitch(t, stores["current"])
			writeSwitch(t, d.openStore(), "first")
			readSwitch(t, stores["stale"])
			writeSwitch(t, d.openStore(), "")
			readSwitch(t, stores["current"])
			d.loseData()
			for _, process := range order {
				readSwitch(t, stores[process])
			}
			assertEqual(t, "kill", readSwitch(t, stores["stale"]), "")
		})
	}
}

// A reader finds the switch off at each moment up to the commit of the kill in turn.
func TestRestoreKeepsAKillThatAReaderJustMissed(t *testing.T) {
	for delay := time.Duration(0); delay < 4*time.Millisecond; delay += 300 * time.Microsecond {
		for _, isReaderFirst := range []bool{false, true} {
			runWithDatabase(t, "", func(t *testing.T, d *database) {
				reader, operator := d.openStore(), d.openStore()
				go func() { time.Sleep(delay); readSwitch(t, reader) }()
				writeSwitch(t, operator, "abuse")
				time.Sleep(time.Second)
				d.loseData()
				if isReaderFirst {
					readSwitch(t, reader)
				}
				readSwitch(t, operator)
				assertEqual(t, "kill", readSwitch(t, reader), "abuse")
			})
		}
	}
}

func TestRestoreKeepsAKillWithoutATimestamp(t *testing.T) {
	runWithDatabase(t, "", func(t *testing.T, d *database) {
		reader := d.openStore()
		readSwitch(t, reader)
		d.loseData()
		assertEqual(t, "error", d.data.Put(t.Context(), store.Note{Key: "kill", Value: "by an old release"}), nil)
		assertEqual(t, "kill", readSwitch(t, reader), "by an old release")
	})
}

func TestFailedObservationIsWrittenAgain(t *testing.T) {
	runWithDatabase(t, "", func(t *testing.T, d *database) {
		reader := d.openStore()
		writeSwitch(t, d.openStore(), "abuse")
		time.AfterFunc(1500*time.Microsecond, func() { d.setWriteError(errors.New("connection reset")) })
		readSwitch(t, reader)
		d.setWriteError(nil)
		readSwitch(t, reader)
		d.loseData()
		assertEqual(t, "kill", readSwitch(t, reader), "abuse")
	})
}

// Guards with different policies replace each other's, up to once a second.
func TestRewrittenNoteHasBoundedTimestamps(t *testing.T) {
	runWithDatabase(t, "", func(t *testing.T, d *database) {
		stable, canary := d.openStore(), d.openStore()
		for range 500 {
			time.Sleep(time.Second)
			assertEqual(t, "error", errors.Join(stable.Put(t.Context(), store.Note{Key: "policy", Value: "stable"}), canary.Put(t.Context(), store.Note{Key: "policy", Value: "canary"})), nil)
		}
		if slotCount := len(readLevel(t, stable, newTimestampMeter("policy", 0).Key).Slots); slotCount > 4 {
			t.Errorf("the timestamp has %d slots", slotCount)
		}
	})
}
