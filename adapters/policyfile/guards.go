package policyfile

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hardcap-go/hardcap/core"
)

// Options holds the config fields that a file cannot express. They apply to every
// guard.
type Options struct {
	Store     core.Store
	Counter   core.Counter
	Observers []core.Observer
}

// Guards is the running guards of one file. It is safe for concurrent use.
type Guards struct {
	path string
	opts Options

	mu         sync.Mutex
	guards     map[string]*core.Guard
	data       []byte // the file content of the active policy
	settings   []setting
	priceFile  priceFile // that the latest reload read, whatever its result
	applyCount int       // the number of policies applied
}

// Open reads a file and makes its guards.
func Open(path string, opts Options) (*Guards, error) {
	g := &Guards{path: path, opts: opts}
	if err := g.Reload(); err != nil {
		return nil, err
	}
	return g, nil
}

// Guard returns a guard by name. The returned guard stays valid across reloads.
func (g *Guards) Guard(name string) (*core.Guard, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if guard := g.guards[name]; guard != nil {
		return guard, nil
	}
	return nil, fmt.Errorf("%s has no guard %q; it has %s", g.path, name, strings.Join(slices.Sorted(maps.Keys(g.guards)), ", "))
}

// Reload applies the file and preserves the budgets' counts. After an error, every
// guard keeps its previous policy. A file may add guards, but not remove them.
func (g *Guards) Reload() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	data, err := readFile(g.path)
	if err != nil {
		return err
	}
	return g.applyLocked(data)
}

func (g *Guards) applyLocked(data []byte) error {
	d, err := decodeFile(g.path, data, &g.priceFile)
	if err != nil {
		return err
	}
	for i := range d.guards {
		c := &d.guards[i]
		c.Store, c.Counter, c.Observers = g.opts.Store, g.opts.Counter, g.opts.Observers
		d.positions = d.guardPositions[i]
		if err := g.checkConfigLocked(*c); err != nil {
			d.reportCoreError(err, d.positions[""])
		}
	}
	if err := d.joinErrors(); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(g.guards)) {
		if !slices.ContainsFunc(d.guards, func(c core.Config) bool { return c.Name == name }) {
			return &Error{File: g.path, Cause: fmt.Sprintf("guard %q is running but is not in the file; put it back, or restart to drop it", name)}
		}
	}
	slices.SortStableFunc(d.settings, func(a, b setting) int { return a.line - b.line })
	if evidence := g.detectTruncationLocked(data, d.settings); evidence != "" {
		return &Error{File: g.path, Cause: "the file may be half-written: " + evidence + "; if it is whole, end it with a line of three dots (...)"}
	}
	next := map[string]*core.Guard{}
	for i, c := range d.guards {
		if next[c.Name] = g.guards[c.Name]; next[c.Name] != nil {
			continue
		}
		if next[c.Name], err = core.New(c); err != nil { // a shared budget has been defined since the check
			d.positions = d.guardPositions[i]
			d.reportCoreError(err, d.positions[""])
			return d.joinErrors()
		}
	}
	for _, c := range d.guards {
		if running := g.guards[c.Name]; running != nil {
			if err := running.Update(c); err != nil { // CheckUpdate has just accepted c
				return err
			}
		}
	}
	g.guards, g.data, g.settings = next, data, d.settings
	g.applyCount++
	return nil
}

// checkConfigLocked returns the error that applying c would, and writes nothing to the store.
// core.New(c) would record the definitions of c's budgets, even if the file is then rejected.
func (g *Guards) checkConfigLocked(c core.Config) (err error) {
	guard := g.guards[c.Name]
	if guard == nil {
		if guard, err = core.New(core.Config{Name: c.Name, Store: c.Store, StoreTimeout: c.StoreTimeout}); err != nil {
			return err
		}
	}
	return guard.CheckUpdate(c)
}

// endMarkerPattern matches YAML's end-of-document marker.
var endMarkerPattern = regexp.MustCompile(`[\r\n]\.\.\.(\s|#.*)*$`)

// detectTruncationLocked returns the evidence that data, a valid policy, is a partially
// written file, or "". A prefix of a YAML file is often valid, and has fewer limits.
func (g *Guards) detectTruncationLocked(data []byte, newSettings []setting) string {
	switch {
	case g.guards == nil || endMarkerPattern.Match(data):
		return ""
	case endMarkerPattern.Match(g.data):
		return "the policy in force had an end mark, and this has none"
	}
	var last setting
	present := map[string]bool{}
	for _, last = range newSettings {
		present[last.field] = true
	}
	i := slices.IndexFunc(g.settings, func(s setting) bool { return s.field == last.field })
	for _, s := range g.settings[i+1:] {
		// Removing these settings only makes a policy stricter, and refusing that would
		// leave the limits unenforced.
		isLoosening := strings.HasSuffix(s.path, "Shadow") || s.path == "FailOpen"
		if !present[s.field] && !isLoosening {
			return "it ends without " + s.field
		}
	}
	changed := i < 0 || g.settings[i].text != last.text
	// Some editors never write a final newline.
	if changed && bytes.HasSuffix(g.data, []byte("\n")) && last.text != "" && bytes.HasSuffix(data, []byte(last.text)) {
		return "it ends in a new value of " + last.field + " with no line end"
	}
	return ""
}

// Watch reloads the file after each change to it or to its price file, until ctx is done.
// It polls every second, and applies content that is the same in two consecutive polls.
// report receives the result of each reload; if it is nil, failures are logged with slog.
func (g *Guards) Watch(ctx context.Context, report func(error)) {
	if report == nil {
		report = func(err error) {
			if err != nil {
				slog.ErrorContext(ctx, "hardcap: the old policy stays in force", "error", err)
			}
		}
	}
	type fileState struct{ data, err, priceVersion string }
	g.mu.Lock()
	handled, applyCount := fileState{data: string(g.data), priceVersion: g.priceFile.version}, g.applyCount
	g.mu.Unlock()
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for previous := handled; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		g.mu.Lock()                     // also covers the read, so that older data never overwrites a Reload
		if applyCount != g.applyCount { // Reload was called
			handled = fileState{data: string(g.data), priceVersion: g.priceFile.version}
		}
		data, err := readFile(g.path)
		current := fileState{data: string(data), priceVersion: getFileVersion(g.priceFile.path)}
		if err != nil {
			current.err = err.Error()
		}
		changed := current == previous && current != handled
		if changed && err == nil {
			pricePath := g.priceFile.path
			if err = g.applyLocked(data); g.priceFile.path != pricePath {
				current.priceVersion = g.priceFile.version
			}
		}
		applyCount = g.applyCount
		g.mu.Unlock()
		if previous = current; changed {
			handled = current
			report(err)
		}
	}
}
