package einobudget_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/cloudwego/eino-ext/components/model/openai"
	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/components/tool/utils"
	"github.com/cloudwego/eino/compose"
	"github.com/cloudwego/eino/flow/agent/react"
	"github.com/cloudwego/eino/schema"

	"github.com/hardcap-go/hardcap/adapters/einobudget"
	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/core/budgettest"
)

func Example() {
	ctx := context.Background()
	provider := budgettest.NewProvider(budgettest.Loop().Script) // a model that repeats one search
	defer provider.Close()

	type query struct {
		Text string `json:"text"`
	}
	chat, err1 := openai.NewChatModel(ctx, &openai.ChatModelConfig{BaseURL: provider.URL, Model: budgettest.Model})
	search, err2 := utils.InferTool("web_search", "Searches the web.", func(context.Context, query) (string, error) { return "nothing", nil })
	agent, err3 := react.NewAgent(ctx, &react.AgentConfig{ToolCallingModel: chat, ToolsConfig: compose.ToolsNodeConfig{Tools: []tool.BaseTool{search}}})
	guard, err4 := core.New(core.Config{})
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		log.Fatal(err)
	}

	_, err := einobudget.Agent(guard, agent).Generate(ctx, []*schema.Message{schema.UserMessage("Find the refund policy.")})
	if stop, ok := errors.AsType[*core.Stop](err); ok {
		fmt.Println(stop.Reason, stop.Name, stop.Report.Steps)
	}
	// Output: repeated_call web_search 3
}
