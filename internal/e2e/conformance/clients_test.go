package conformance

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"

	anthropicsdk "github.com/anthropics/anthropic-sdk-go"
	einoark "github.com/cloudwego/eino-ext/components/model/ark"
	"github.com/cloudwego/eino-ext/components/model/claude"
	"github.com/cloudwego/eino-ext/components/model/gemini"
	einoollama "github.com/cloudwego/eino-ext/components/model/ollama"
	einoopenai "github.com/cloudwego/eino-ext/components/model/openai"
	"github.com/cloudwego/eino/components/model"
	ollamaapi "github.com/eino-contrib/ollama/api"
	"github.com/tidwall/gjson"
	"github.com/tmc/langchaingo/llms"
	"github.com/tmc/langchaingo/llms/anthropic"
	"github.com/tmc/langchaingo/llms/googleai"
	"github.com/tmc/langchaingo/llms/ollama"
	"github.com/tmc/langchaingo/llms/openai"
	"google.golang.org/api/option"
	"google.golang.org/genai"
)

const apiKey = "test"

// client is a provider client. One with neither constructor is net/http.
type client struct {
	name, api             string
	newLangChainModel     func(f *fixture, modelName string) llms.Model
	newEinoModel          func(f *fixture, modelName string) model.ToolCallingChatModel
	acceptsRequest        func(c *cell) bool // nil accepts every request
	defaultCap            int                // sent if the request has no cap
	usesDefaultHTTPClient bool
}

var clients = []client{
	{name: "lc-openai", api: chatAPI, newLangChainModel: newLangChainOpenAI, acceptsRequest: hasOnlyChoiceCount},
	{name: "lc-openai-default", api: chatAPI, newLangChainModel: newLangChainOpenAI, acceptsRequest: hasOnlyChoiceCount, usesDefaultHTTPClient: true},
	{name: "lc-anthropic", api: messagesAPI, newLangChainModel: newLangChainAnthropic, acceptsRequest: hasNoFields, defaultCap: 2048},
	{name: "lc-anthropic-default", api: messagesAPI, newLangChainModel: newLangChainAnthropic, acceptsRequest: hasNoFields, defaultCap: 2048, usesDefaultHTTPClient: true},
	{name: "lc-ollama", api: ollamaAPI, newLangChainModel: newLangChainOllama},
	{name: "lc-ollama-default", api: ollamaAPI, newLangChainModel: newLangChainOllama, usesDefaultHTTPClient: true},
	{name: "lc-googleai", api: geminiAPI, newLangChainModel: newLangChainGoogleAI, defaultCap: 2048,
		acceptsRequest: func(c *cell) bool { return c.thinkingBudget == 0 }},
	{name: "eino-openai", api: chatAPI, newEinoModel: newEinoOpenAI},
	{name: "eino-claude", api: messagesAPI, newEinoModel: newEinoClaude, defaultCap: 2048},
	{name: "eino-gemini", api: geminiAPI, newEinoModel: newEinoGemini},
	{name: "eino-ollama", api: ollamaAPI, newEinoModel: newEinoOllama},
	{name: "eino-ark", api: chatAPI, newEinoModel: newEinoArk,
		acceptsRequest: func(c *cell) bool { return c.endpoint.providerID == "ark" && hasNoFields(c) }},
	{name: "http", api: chatAPI, acceptsRequest: func(c *cell) bool { return c.script.toolCallCount == 0 }},
}

func hasNoFields(c *cell) bool { return len(c.fields) == 0 }

func hasOnlyChoiceCount(c *cell) bool {
	return hasNoFields(c) || len(c.fields) == 1 && c.fields["n"] != nil
}

func (c client) listIntegrations() []string {
	switch {
	case c.newLangChainModel != nil:
		return []string{"Chain", "Model", "Handler", "Transport"}
	case c.newEinoModel != nil:
		return []string{"Model", "Agent", "Runner", "Middleware", "Runnable", "Options", "Transport"}
	}
	return []string{"Transport"}
}

func newLangChainOpenAI(f *fixture, modelName string) llms.Model {
	options := []openai.Option{openai.WithToken(apiKey), openai.WithModel(modelName), openai.WithBaseURL(f.baseURL), openai.WithCallback(f.buildLangChainHandler())}
	if f.httpClient != nil {
		options = append(options, openai.WithHTTPClient(f.httpClient))
	}
	if version := f.endpoint.apiVersion; version != "" {
		options = append(options, openai.WithAPIType(openai.APITypeAzure), openai.WithAPIVersion(version), openai.WithEmbeddingModel(modelName))
	}
	return must(openai.New(options...))
}

func newLangChainAnthropic(f *fixture, modelName string) llms.Model {
	options := []anthropic.Option{anthropic.WithToken(apiKey), anthropic.WithModel(modelName), anthropic.WithBaseURL(f.baseURL + "/v1")}
	if f.httpClient != nil {
		options = append(options, anthropic.WithHTTPClient(f.httpClient))
	}
	llm := must(anthropic.New(options...))
	llm.CallbacksHandler = f.buildLangChainHandler()
	return llm
}

func newLangChainOllama(f *fixture, modelName string) llms.Model {
	llm := must(ollama.New(ollama.WithModel(modelName), ollama.WithServerURL(f.baseURL), ollama.WithHTTPClient(f.httpClient)))
	llm.CallbacksHandler = f.buildLangChainHandler()
	return llm
}

// newLangChainGoogleAI uses the loopback URL, because the client also creates a gRPC channel that bypasses its HTTP client.
func newLangChainGoogleAI(f *fixture, modelName string) llms.Model {
	llm := must(googleai.New(f.t.Context(), googleai.WithAPIKey(apiKey), googleai.WithRest(), googleai.WithDefaultModel(modelName), googleai.WithHTTPClient(f.httpClient),
		func(o *googleai.Options) {
			o.ClientOptions = append(o.ClientOptions, option.WithEndpoint(f.provider.url))
		}))
	f.t.Cleanup(func() { _ = llm.Close() })
	llm.CallbacksHandler = f.buildLangChainHandler()
	return llm
}

// getCapIn returns the caller's cap if it belongs in field, and otherwise nil.
func (c *cell) getCapIn(field string) *int {
	if c.outputCap == 0 || c.capField != field {
		return nil
	}
	return new(c.outputCap)
}

func newEinoOpenAI(f *fixture, modelName string) model.ToolCallingChatModel {
	config := &einoopenai.ChatModelConfig{
		ByAzure: f.endpoint.apiVersion != "", APIVersion: f.endpoint.apiVersion,
		APIKey: apiKey, BaseURL: f.baseURL, Model: modelName, HTTPClient: f.httpClient,
		MaxTokens: f.getCapIn(maxTokens), MaxCompletionTokens: f.getCapIn(maxCompletionTokens),
	}
	if f.fieldSource == fromConfig {
		config.ExtraFields = maps.Clone(f.fields)
	}
	return must(einoopenai.NewChatModel(f.t.Context(), config))
}

func newEinoClaude(f *fixture, modelName string) model.ToolCallingChatModel {
	config := &claude.Config{APIKey: apiKey, BaseURL: &f.baseURL, Model: modelName, HTTPClient: f.httpClient, MaxTokens: f.getEffectiveCap(), AdditionalRequestFields: f.fields}
	if f.fields["speed"] == "fast" {
		config.AdditionalHeaderFields = map[string]string{"anthropic-beta": "context-1m-2025-08-07," + anthropicsdk.AnthropicBetaFastMode2026_02_01}
	}
	if f.thinkingBudget > 0 {
		config.ThinkingConfig = new(anthropicsdk.ThinkingConfigParamOfEnabled(int64(f.thinkingBudget)))
	}
	return must(claude.NewChatModel(f.t.Context(), config))
}

func newEinoGemini(f *fixture, modelName string) model.ToolCallingChatModel {
	config := &gemini.Config{Model: modelName, MaxTokens: f.getCapIn(maxTokens), Client: must(genai.NewClient(f.t.Context(), &genai.ClientConfig{
		APIKey: apiKey, Backend: genai.BackendGeminiAPI, HTTPClient: f.httpClient, HTTPOptions: genai.HTTPOptions{BaseURL: f.baseURL},
	}))}
	if f.thinkingBudget > 0 {
		config.ThinkingConfig = &genai.ThinkingConfig{ThinkingBudget: new(int32(f.thinkingBudget))}
	}
	return must(gemini.NewChatModel(f.t.Context(), config))
}

func newEinoOllama(f *fixture, modelName string) model.ToolCallingChatModel {
	return must(einoollama.NewChatModel(f.t.Context(), &einoollama.ChatModelConfig{
		BaseURL: f.baseURL, Model: modelName, HTTPClient: f.httpClient, Options: &ollamaapi.Options{NumPredict: f.outputCap},
	}))
}

func newEinoArk(f *fixture, modelName string) model.ToolCallingChatModel {
	return must(einoark.NewChatModel(f.t.Context(), &einoark.ChatModelConfig{
		APIKey: apiKey, BaseURL: f.baseURL, Model: modelName, HTTPClient: f.httpClient, RetryTimes: new(0),
		MaxTokens: f.getCapIn(maxTokens), MaxCompletionTokens: f.getCapIn(maxCompletionTokens),
	}))
}

// buildHTTPProgram sends chat completions with net/http. Unlike the frameworks' clients, it sets no stream_options.
func (f *fixture) buildHTTPProgram() program {
	body := object{"model": f.endpoint.model, "stream": f.isStream, "messages": []object{{"role": "user", "content": f.prompt}}}
	if f.outputCap > 0 {
		body[f.capField] = f.outputCap
	}
	maps.Copy(body, f.fields)
	return func(ctx context.Context) (string, error) {
		response, err := f.httpClient.Do(newPostRequest(ctx, f.baseURL+"/chat/completions", strings.NewReader(encodeJSON(body))))
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			message, err := io.ReadAll(response.Body)
			return "", cmp.Or(err, fmt.Errorf("HTTP %d: %s", response.StatusCode, message))
		}
		var answer strings.Builder
		lines := bufio.NewScanner(response.Body)
		lines.Buffer(nil, 1<<20)
		for lines.Scan() {
			choice := gjson.Get(strings.TrimPrefix(lines.Text(), "data: "), "choices.0")
			answer.WriteString(choice.Get("message.content").Str + choice.Get("delta.content").Str)
		}
		f.deliveredBytes.Add(int64(answer.Len()))
		return answer.String(), lines.Err()
	}
}

func newPostRequest(ctx context.Context, url string, body io.Reader) *http.Request {
	request := must(http.NewRequestWithContext(ctx, http.MethodPost, url, body))
	request.Header.Set("Content-Type", "application/json")
	return request
}
