package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func readStderr(t *testing.T, expectedCode int, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	if code := runCommandLine(t.Context(), args, io.Discard, &stderr); code != expectedCode {
		t.Errorf("%q: exit code %d, expected %d\n%s", args, code, expectedCode, &stderr)
	}
	return stderr.String()
}

func TestCheckFindsMisspeltAliasTargets(t *testing.T) {
	for _, c := range []struct {
		settings string
		code     int
		expected string // on standard error
	}{
		{"aliases: {prod: gtp-5}", 1, `did you mean "gpt-5"`},
		{"aliases: {prod: staging, staging: claude-sonet-4-5}", 1, `did you mean "claude-sonnet-4-5"`},
		{"aliases: {prod: house-modl}\nprices: {house-model: {free: true}}", 1, `did you mean "house-model"`},
		{"aliases: {prod: my-local-finetune}", 0, `warning: guard "g": the alias "prod"`},
		{"aliases: {prod: Staging, staging: GPT-5}", 0, ""},
		{"aliases: {prod: doubao-seed-2-0-pro-260215}", 0, ""},
		{"aliases: {prod: gtp-5}\nprices: {gtp-5: {free: true}}", 0, ""},
		{"aliases: {prod: gtp-5}\nprices: {PROD: {free: true}}", 0, ""},
	} {
		path := filepath.Join(t.TempDir(), "policy.yaml")
		if err := os.WriteFile(path, []byte(c.settings+"\nguards: {g: {limits: {steps: 3}}}\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		if output := readStderr(t, c.code, "check", path); !strings.Contains(output, c.expected) || c.expected == "" && output != "" {
			t.Errorf("%s: got %q, expected %q", c.settings, output, c.expected)
		}
	}
}

func TestGrantWarnsOfAKeyWithoutUsage(t *testing.T) {
	store, location := openSQLiteStore(t)
	runPaidToolCall(t, newGuard("support", store), "alice")
	for user, isWarned := range map[string]bool{"alice": false, "alcie": true} {
		output := readStderr(t, 0, "grant", "support", "user_total", "5usd", "--key", "user="+user, "--store", location)
		if strings.Contains(output, "has no usage") != isWarned {
			t.Errorf("user %s: got %s", user, output)
		}
	}
}
