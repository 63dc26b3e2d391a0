package lcbudget_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/tmc/langchaingo/agents"
	"github.com/tmc/langchaingo/chains"
	"github.com/tmc/langchaingo/llms/openai"
	"github.com/tmc/langchaingo/tools"

	"github.com/hardcap-go/hardcap/adapters/lcbudget"
	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/core/budgettest"
)

func Example() {
	scenario := budgettest.Loop() // a model that repeats one search
	provider := budgettest.NewProvider(scenario.Script)
	defer provider.Close()
	llm, err := openai.New(openai.WithBaseURL(provider.URL), openai.WithToken("any"), openai.WithModel(budgettest.Model))
	if err != nil {
		log.Fatal(err)
	}
	executor := agents.NewExecutor(agents.NewOpenAIFunctionsAgent(llm, []tools.Tool{scenario.Tool("web_search")}))

	guard, err := core.New(core.Config{})
	if err != nil {
		log.Fatal(err)
	}
	_, err = chains.Run(context.Background(), lcbudget.Chain(guard, executor), scenario.Prompt)

	if stop, ok := errors.AsType[*core.Stop](err); ok {
		fmt.Println(stop.Reason, stop.Name, stop.Report.Steps)
	}
	// Output: repeated_call web_search 3
}
