package policyfile

import (
	"slices"
	"strings"
	"testing"
)

func TestWindowStartAndModels(t *testing.T) {
	for window, expected := range map[string]string{
		"week starting Sunday":               "week UTC starting Sunday",
		"weekly from mon":                    "week UTC",
		"month Asia/Tokyo starting 15":       "month Asia/Tokyo starting 15",
		"month starting on the 31st Etc/UTC": "month Etc/UTC starting 31",
		"month starting 32":                  "",
		"month starting Sunday":              "",
		"week starting 3":                    "",
		"day starting 3":                     "",
	} {
		configs, err := Parse("policy.yaml", []byte("guards: {a: {budgets: {b: {calls: 1, per: model, models: [claude-opus-*, gpt-5], window: "+window+"}}}}"))
		if (err != nil) != (expected == "") {
			t.Errorf("%s: got the error %v, expected the window %q", window, err, expected)
		} else if err == nil {
			if b := configs[0].Budgets[0]; b.Window.String() != expected || !slices.Equal(b.Models, []string{"claude-opus-*", "gpt-5"}) {
				t.Errorf("%s: got %+v, expected the window %q and two patterns", window, b, expected)
			}
		}
	}
}

func TestReloadRejectsChangedDefinitionAndUpdatesNoGuard(t *testing.T) {
	guards, writePolicy := openPolicy(t, formatPolicy(2, 300))
	writePolicy(strings.Replace(formatPolicy(5, 300), "window: month", "window: week", 1))
	if err := guards.Reload(); err == nil || !strings.Contains(err.Error(), ":12: guards.b.budgets.monthly.window: cannot change from month UTC to week UTC") {
		t.Errorf("got %v, expected an error at the window's line", err)
	}
	if runCount := countAdmittedRuns(must(guards.Guard("a"))); runCount != 2 {
		t.Errorf("admitted %d runs, expected the 2 of the old policy", runCount)
	}
}

func TestRejectedReloadDefinesNoBudgetOfANewGuard(t *testing.T) {
	const newGuard = "guards:\n  new:\n    budgets:\n      users:\n        runs: 1\n        window: day\n"
	addGuard := func(policy, moreFields string) string {
		return newGuard + moreFields + strings.TrimPrefix(policy, "guards:\n")
	}
	policy := formatPolicy(2, 300) + "...\n"
	for expected, rejected := range map[string]string{
		"cannot change": strings.Replace(policy, "window: month", "window: week", 1),
		"is running":    "guards:\n",
		"half-written":  formatPolicy(2, 300),
	} {
		guards, writePolicy := openPolicy(t, policy)
		writePolicy(addGuard(rejected, ""))
		if err := guards.Reload(); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected an error with %q", err, expected)
		}
		writePolicy(addGuard(policy, "        per: [user]\n"))
		if err := guards.Reload(); err != nil {
			t.Errorf("after the error with %q: %v", expected, err)
		}
	}
}
