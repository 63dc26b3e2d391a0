package price

import (
	"cmp"
	_ "embed"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

//go:generate go run ./internal/gen -version 0.1.13
//go:generate go run ./internal/genoutput

// Date is the day on which the table's prices were last checked at their source.
const Date = "2026-10-14"

// table has a section for each provider: a blank line, "[id fallback...", then
// a line for each model with four tab-separated columns: id, rules, context
// window and rows.
//
// A rule is an operator (= equals, ^ starts with, * contains, $ ends with) and
// a text, which is the id when left out. Rows are separated by ";" and made of
// key=value words: see parseRow.
//
//go:embed table.txt
var table string

// supplement has the format of table, and comment lines that start with "#".
//
//go:embed supplement.txt
var supplement string

// yuanPerDollar converts the supplement's prices in CNY. It is the market rate of 2026-08-02.
const yuanPerDollar = 6.75

// maxOutputSupplement adds to maxOutputTable, from the vendors' model pages of November 2026.
const maxOutputSupplement = "gpt-6.2-astra\t128000\ngpt-6.2-sol\t128000\nclaude-fable-5-2\t128000\n"

// maxOutputTable has a line for each model: its ID, a tab and its maximum output tokens.
//
//go:embed maxoutput.txt
var maxOutputTable string

// getMaxOutputs indexes maxOutputTable by normalized ID. An ID without its release tags
// has its own value, or else the largest of its releases.
var getMaxOutputs = sync.OnceValue(func() map[string]int {
	byID, byStem := map[string]int{}, map[string]int{}
	for line := range strings.Lines(maxOutputSupplement + maxOutputTable) {
		if id, value, ok := strings.Cut(strings.TrimSpace(line), "\t"); ok {
			tokens, _ := strconv.Atoi(value)
			stem := normalizeID(id[:newQuery(id).stem])
			byID[normalizeID(id)], byStem[stem] = tokens, max(byStem[stem], tokens)
		}
	}
	maps.Copy(byStem, byID)
	return byStem
})

func findMaxOutput(id string) int {
	id, _, _ = strings.Cut(id, ":")                          // a fine-tuning job, Bedrock's version or a gateway's variant
	stem := strings.TrimSuffix(id[:newQuery(id).stem], "-0") // claude-sonnet-4-0 is claude-sonnet-4
	return cmp.Or(getMaxOutputs()[normalizeID(id)], getMaxOutputs()[normalizeID(stem)])
}

type section struct {
	id        string
	fallbacks string // providers whose list prices this one charges
	models    string
	getRules  func() []nameRule // parses models on first use
}

// nameRule is one rule of a model's line.
type nameRule struct {
	op          byte
	text        string
	id, columns string // of the line; columns are those after the rules
}

func parseRules(models string) (parsed []nameRule) {
	for line := range strings.Lines(models) {
		id, line, _ := strings.Cut(line, "\t")
		rules, columns, _ := strings.Cut(line, "\t")
		for rule := range strings.FieldsSeq(rules) {
			parsed = append(parsed, nameRule{rule[0], cmp.Or(rule[1:], id), id, columns})
		}
	}
	return parsed
}

// getSections indexes the table by normalized provider id.
var getSections = sync.OnceValue(func() map[string]section {
	index := map[string]section{}
	for _, text := range strings.Split(table, "\n[")[1:] {
		var s section
		text, s.models, _ = strings.Cut(text, "\n")
		s.id, s.fallbacks, _ = strings.Cut(strings.TrimSpace(text), " ")
		index[normalizeID(s.id)] = s
	}
	for _, text := range strings.Split(supplement, "\n[")[1:] {
		header, lines, _ := strings.Cut(text, "\n")
		id, fallbacks, _ := strings.Cut(strings.TrimSpace(header), " ")
		s, exists := index[normalizeID(id)]
		if !exists {
			s = section{id: id, fallbacks: fallbacks}
		}
		var models strings.Builder
		models.WriteString(s.models)
		for line := range strings.Lines(lines) {
			if !strings.HasPrefix(line, "#") {
				models.WriteString(line)
			}
		}
		s.models = models.String()
		index[normalizeID(id)] = s
	}
	for key, s := range index {
		s.getRules = sync.OnceValue(func() []nameRule { return parseRules(s.models) })
		index[key] = s
	}
	return index
})

// normalizeID drops case and separators, so that "x-ai", "x_ai" and "xAI" agree.
func normalizeID(s string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r == '_' || r == '.' || r == ' ' {
			return -1
		}
		return r
	}, strings.ToLower(s))
}

// releaseTags matches the endings that name a release of a model, not another model.
var releaseTags = sync.OnceValue(func() *regexp.Regexp {
	const month, day = `(?:0[1-9]|1[0-2])`, `[0-3]\d`
	return regexp.MustCompile(`(?:[-@](?:20\d\d-?` + month + `-?` + day + `|` + month + `-?` + day + `|` + month + `-20\d\d|2\d` + month +
		`|00\d|v1|latest|default|preview|exp|beta|thinking|customtools|instruct|distill-[a-z]+-[\d.]+b)` +
		`|-v2(?::0|@20241022)|:(?:\d+k?|thinking|free))+$`)
})

// query is a model name ready for matching.
type query struct {
	name string
	stem int // length of the name without its release tags
}

func newQuery(name string) query {
	// A fine-tuned model's name continues with its owner, suffix and job id.
	if base, ok := strings.CutPrefix(name, "ft:"); ok {
		base, _, _ = strings.Cut(base, ":")
		name = "ft:" + base
	}
	q := query{name, len(name)}
	if at := releaseTags().FindStringIndex(name); at != nil {
		q.stem = at[0]
	}
	// A second version is the same model only for Claude 3.5 Sonnet.
	if at := strings.Index(name[q.stem:], "-v2"); at >= 0 && !strings.Contains(name, "claude-3-5-sonnet") {
		q.stem += at + len("-v2")
	}
	return q
}

// matchesRule applies one rule. Unlike at the table's source, a partial match may
// leave only a namespace before it and release tags after it: otherwise a newer
// or misspelt model would get an older one's price.
func (q query) matchesRule(op byte, text string) bool {
	if op == '=' {
		return q.name == text
	}
	at := strings.Index(q.name, text)
	if at < 0 || at > 0 && (op == '^' || q.name[at-1] != '.' && q.name[at-1] != '/') {
		return false
	}
	end := at + len(text)
	return end == len(q.name) || op != '$' && end >= q.stem
}

// findModel returns the first model that matches, from the section or else its fallbacks.
func (s section) findModel(q query) *Model {
	if m := s.scanModels(q, s.id); m != nil {
		return m
	}
	for id := range strings.FieldsSeq(s.fallbacks) {
		if m := getSections()[normalizeID(id)].scanModels(q, s.id); m != nil {
			m.tiers = nil // a reseller's service tiers are not the vendor's
			return m
		}
	}
	if s.id == "aws" {
		return findBedrockClaude(q.name)
	}
	return nil
}

func (s section) scanModels(q query, provider string) *Model {
	if s.getRules == nil { // the table has no such section
		return nil
	}
	for _, rule := range s.getRules() {
		if q.matchesRule(rule.op, rule.text) {
			m := parseModel(provider, rule.id, rule.columns)
			m.requestedName = q.name
			return m
		}
	}
	return nil
}

// parseModel reads the last two columns of a line. The table is tested
// as a whole, so the parsers have no errors to return.
func parseModel(provider, id, columns string) *Model {
	window, rows, _ := strings.Cut(strings.TrimSpace(columns), "\t")
	m := newModel(provider, id)
	m.ContextWindow, _ = strconv.Atoi(window)
	if rows == "" {
		return m
	}
	for row := range strings.SplitSeq(rows, ";") {
		m.addPeriod(parseRow(row))
	}
	return m
}

// parseRow reads rates in dollars per million tokens and fees in dollars per
// thousand. Rates that follow "above" belong to that long-context tier.
func parseRow(row string) (tier string, d period) {
	p := &d.price
	getField, unitsPerDollar := p.getRowField, 1.0
	for word := range strings.FieldsSeq(row) {
		key, value, _ := strings.Cut(word, "=")
		number, _ := strconv.ParseFloat(value, 64)
		switch key {
		case "tier":
			tier = value
		case "currency":
			unitsPerDollar = yuanPerDollar
		case "from":
			d.from, _ = time.Parse(time.DateOnly, value)
		case "start":
			t, _ := time.Parse(time.TimeOnly, value)
			d.start = secondOfDay(t)
		case "end":
			t, _ := time.Parse(time.TimeOnly, value)
			d.end = secondOfDay(t)
		case "above":
			p.Tiers = append(p.Tiers, Tier{Above: int(number)})
			getField = p.Tiers[len(p.Tiers)-1].getRowField
		case "call", "web", "file":
			*getField(key) = USD(number / 1000 / unitsPerDollar)
		default:
			*getField(key) = USD(number / unitsPerDollar)
		}
	}
	return tier, d
}

// rowField is an amount and its key in a table row.
type rowField struct {
	key    string
	amount *Money
}

func findRowField(key string, fields []rowField) *Money {
	for _, field := range fields {
		if field.key == key {
			return field.amount
		}
	}
	return nil
}

// getRowField returns the amount that key names in a table row, or nil.
func (p *Price) getRowField(key string) *Money {
	return findRowField(key, []rowField{
		{"i", &p.Input}, {"o", &p.Output}, {"or", &p.Reasoning}, {"r", &p.CacheRead}, {"w", &p.CacheWrite}, {"h", &p.CacheWrite1h},
		{"ia", &p.InputAudio}, {"ii", &p.InputImage}, {"iv", &p.InputVideo}, {"ra", &p.CacheReadAudio}, {"ri", &p.CacheReadImage},
		{"oa", &p.OutputAudio}, {"oi", &p.OutputImage}, {"ov", &p.OutputVideo},
		{"call", &p.PerCall}, {"web", &p.WebSearch}, {"file", &p.FileSearch},
		{"re", &p.ExplicitCacheRead}, {"preview", &p.PreviewSearch},
	})
}

func (t *Tier) getRowField(key string) *Money {
	return findRowField(key, []rowField{
		{"i", &t.Input}, {"o", &t.Output}, {"or", &t.Reasoning}, {"r", &t.CacheRead}, {"re", &t.ExplicitCacheRead}, {"w", &t.CacheWrite}, {"h", &t.CacheWrite1h},
	})
}
