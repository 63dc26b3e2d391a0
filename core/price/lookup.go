package price

import (
	"cmp"
	"regexp"
	"strings"
	"sync"
	"time"
)

// maxNameLength is the longest model name that is looked up: the longest Bedrock ARN.
const maxNameLength = 2048

// aliases maps other names of a provider to its table id, both normalized.
var aliases = map[string]string{
	"claude": "anthropic",
	"gemini": "google", "googleai": "google", "googlegenai": "google", "googlevertex": "google", "googlegla": "google",
	"vertex": "google", "vertexai": "google", "gcpgemini": "google", "gcpvertexai": "google", "gcpgenai": "google",
	"bedrock": "aws", "awsbedrock": "aws", "amazon": "aws", "amazonbedrock": "aws",
	"azureopenai": "azure", "azureai": "azure", "azureaiopenai": "azure", "azureaiinference": "azure",
	"mistralai": "mistral", "grok": "xai", "moonshot": "moonshotai", "zhipu": "zhipuai", "voyage": "voyageai",
	"togetherai": "together", "fireworksai": "fireworks", "copilot": "githubcopilot", "local": "ollama",
	"bedrockconverse": "aws", "bedrockmantle": "aws", "azuretext": "azure", "coherechat": "cohere", "codestral": "mistral",
	"vercelaigateway": "vercel", "volcengine": "ark",
}

// vendors are tried in order for a model whose provider is not known. Hosts of
// open models are left out, unless their ids name them: their prices differ.
var vendors = []string{
	"anthropic", "openai", "aws", "google", "mistral", "deepseek", "xai", "cohere", "moonshotai", "zai", "zhipuai",
	"minimax", "meta", "perplexity", "voyageai", "typesafe", "dashscope", "ark",
}

// namespaces maps the start of a host's own model ids to that host.
var namespaces = map[string]string{
	"@cf/": "cloudflare", "accounts/fireworks/": "fireworks", "databricks-": "databricks", "system.ai.": "databricks",
	"arn:aws": "aws",
}

// Lookup returns the table's entry for a model, or nil if there is none.
//
// provider is a table id, such as "openai", "anthropic", "google", "aws",
// "azure" or "x-ai", or a common alias of one. When it is empty or unknown, as
// a gateway's is, the model has its vendor's list price. Models of "ollama" and
// "local" are free, except Ollama's cloud models, and so are ids that end in ":free".
//
// Each call parses the entry again: cache the result.
func Lookup(provider, model string) *Model {
	if len(model) > maxNameLength {
		return nil
	}
	provider, name := normalizeProvider(provider), TrimRouting(strings.ToLower(strings.TrimSpace(model)))
	if provider == "ollama" {
		if strings.HasSuffix(name, ":cloud") || strings.HasSuffix(name, "-cloud") {
			return nil
		}
		return newFreeModel("ollama", name)
	}
	s, known := getSections()[provider]
	isFree := strings.HasSuffix(name, ":free")
	// Only gateways have free ids: a provider that lists the model bills it.
	if known && (!isFree || provider != "openrouter") {
		if m := s.lookupModel(name); m != nil {
			return m
		}
	}
	switch {
	case isFree:
		return newFreeModel(cmp.Or(s.id, "openrouter"), name)
	case provider == "openrouter":
		return lookupResold(name)
	case !known, servesOtherVendors(provider):
		return lookupByName(name)
	}
	return nil
}

// servesOtherVendors reports whether provider also names a protocol that other vendors implement.
func servesOtherVendors(provider string) bool { return provider == "openai" || provider == "anthropic" }

func normalizeProvider(provider string) string {
	key := normalizeID(provider)
	return cmp.Or(aliases[key], key)
}

func newFreeModel(provider, id string) *Model {
	return &Model{Provider: provider, ID: id, standard: schedule{{price: Price{Free: true}}}}
}

var compactDate = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`-(20\d\d)(\d\d)(\d\d)\b`) })

// listSpellings returns the queries for a name as it is, and with dashes in its date or version.
func listSpellings(name string) []query {
	spellings := []query{newQuery(name)}
	for _, spelling := range []string{compactDate().ReplaceAllString(name, "-$1-$2-$3"), strings.ReplaceAll(name, ".", "-")} {
		if spelling != name {
			spellings = append(spellings, newQuery(spelling))
		}
	}
	return spellings
}

func (s section) lookupModel(name string) *Model { return s.lookupSpellings(name, listSpellings(name)) }

// lookupSpellings finds one of the spellings of name, or else name without a path that
// only repeats the provider or ends in "models".
func (s section) lookupSpellings(name string, spellings []query) *Model {
	for _, spelling := range spellings {
		if m := s.findModel(spelling); m != nil {
			return m
		}
	}
	if at := strings.LastIndexByte(name, '/'); at >= 0 {
		if path := name[:at]; strings.HasSuffix("/"+path, "/models") || normalizeProvider(path) == normalizeID(s.id) {
			return s.lookupModel(name[at+1:])
		}
	}
	return nil
}

var bedrockClaudeID = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:arn:aws.*/)?(?:([a-z-]+)\.)?anthropic\.(claude-.+?)(?:-v1(?::0)?)?$`)
})

// findBedrockClaude prices a Bedrock ID or inference profile that the table lacks from
// Anthropic's list price.
func findBedrockClaude(name string) *Model {
	match := bedrockClaudeID().FindStringSubmatch(name)
	if match == nil {
		return nil
	}
	m := getSections()["anthropic"].scanModels(newQuery(match[2]), "aws")
	if m == nil {
		return nil
	}
	m.tiers = nil
	if percent := m.getTierPercent(regionalProfile, time.Now()); percent > 0 && match[1] != "global" {
		for i := range m.standard {
			m.standard[i].price = m.standard[i].price.scaleRates(percent * (million / 100))
		}
	}
	return m
}

// lookupResold prices an OpenRouter id that its own section lacks, for the vendors of
// closed models, whose list prices it passes on.
func lookupResold(name string) *Model {
	vendor, rest, _ := strings.Cut(name, "/")
	open := strings.HasPrefix(rest, "gpt-oss") || strings.HasPrefix(rest, "gemma")
	if open || vendor != "anthropic" && vendor != "openai" && vendor != "google" && vendor != "x-ai" {
		return nil
	}
	m := getSections()[normalizeID(vendor)].lookupModel(rest)
	if m != nil {
		m.Provider = "openrouter"
	}
	return m
}

// lookupByName finds a model by its name alone.
func lookupByName(name string) *Model {
	index := getSections()
	for prefix, host := range namespaces {
		if strings.HasPrefix(name, prefix) {
			return index[host].lookupModel(name)
		}
	}
	if vendor, rest, ok := strings.Cut(name, "/"); ok && !strings.Contains("/"+name, "/models/") {
		var m *Model
		if key := normalizeProvider(vendor); key == "openrouter" || key == "ollama" {
			m = Lookup(key, rest)
		} else if s, ok := index[key]; ok {
			m = s.lookupModel(rest)
		}
		if !m.hasPrice() {
			m = index["openrouter"].lookupModel(name)
		}
		return m
	}
	spellings := listSpellings(name)
	for _, id := range vendors {
		if m := index[id].lookupSpellings(name, spellings); m != nil {
			return m
		}
	}
	return nil
}
