package programs

import (
	"context"
	"slices"
	"testing"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/adk/prebuilt/deep"
	"github.com/cloudwego/eino/adk/prebuilt/planexecute"
	"github.com/cloudwego/eino/adk/prebuilt/supervisor"

	"github.com/hardcap-go/hardcap/core/budgettest"
)

// dispatchByAgent selects a script by the agent name in the system message.
func dispatchByAgent(scripts map[string]budgettest.Script) budgettest.Script {
	return func(r *budgettest.Request) budgettest.Reply {
		for name, script := range scripts {
			if containsText(r, "You are the "+name+".") {
				return script(r)
			}
		}
		return r.Answer("The request names no known agent.")
	}
}

// callThenAnswer returns a script that calls tool until the conversation contains result.
func callThenAnswer(tool, result, answer string) budgettest.Script {
	return func(r *budgettest.Request) budgettest.Reply {
		if !containsText(r, result) {
			return r.Call(tool, "2026")
		}
		return r.Answer(answer)
	}
}

func callWithJSON(tool, arguments string) budgettest.Reply {
	return budgettest.Reply{ToolCalls: []budgettest.ToolCall{{Name: tool, Args: arguments}}}
}

var searchTool = newConstantTool("search", "revenue: 120")

// Under viaMiddleware, only the supervisor has the middleware.
func TestSupervisor(t *testing.T) {
	script := dispatchByAgent(map[string]budgettest.Script{
		"researcher": callThenAnswer("search", "revenue: 120", "Revenue was 120."),
		"analyst":    callThenAnswer("calculate", "ratio: 1.2", "Growth was 20%."),
		"supervisor": func(r *budgettest.Request) budgettest.Reply {
			switch {
			case !containsText(r, "Revenue was 120."):
				return r.Call("transfer_to_agent", "researcher")
			case !containsText(r, "Growth was 20%."):
				return r.Call("transfer_to_agent", "analyst")
			}
			return r.Answer("Revenue grew 20% to 120.")
		},
	})
	program{script: script, expected: "Revenue grew 20% to 120."}.verify(t, "adk", func(ctx context.Context, f *fixture) (string, error) {
		team := must(supervisor.New(ctx, &supervisor.Config{
			Supervisor: f.newAgent(ctx, "supervisor", f.newToolsConfig(), f.getHandlers()...),
			SubAgents: []adk.Agent{
				f.newAgent(ctx, "researcher", f.newToolsConfig(searchTool)),
				f.newAgent(ctx, "analyst", f.newToolsConfig(newConstantTool("calculate", "ratio: 1.2"))),
			},
		}))
		return f.queryAgent(ctx, adk.RunnerConfig{Agent: team}, "How did revenue change?")
	})
}

// The plan-execute agents have no Handlers, so under viaMiddleware they run inside a
// workflow whose first agent has the middleware.
func TestPlanExecute(t *testing.T) {
	const response = `{"response":"Revenue was 120."}`
	script := func(r *budgettest.Request) budgettest.Reply {
		switch {
		case r.ToolsOff:
			return r.Answer("The request is in scope.")
		case slices.Contains(r.Tools, "search"):
			return callThenAnswer("search", "revenue: 120", "Step complete.")(r)
		case slices.Contains(r.Tools, "respond") && containsText(r, "Step complete."):
			return callWithJSON("respond", response)
		}
		return callWithJSON("plan", `{"steps":["Find the revenue."]}`)
	}
	program{script: script, expected: response}.verify(t, "adk", func(ctx context.Context, f *fixture) (string, error) {
		chat := f.newChatModel(ctx)
		team := must(planexecute.New(ctx, &planexecute.Config{
			Planner:   must(planexecute.NewPlanner(ctx, &planexecute.PlannerConfig{ToolCallingChatModel: chat})),
			Executor:  must(planexecute.NewExecutor(ctx, &planexecute.ExecutorConfig{Model: chat, ToolsConfig: adk.ToolsConfig{ToolsNodeConfig: f.newToolsConfig(searchTool)}})),
			Replanner: must(planexecute.NewReplanner(ctx, &planexecute.ReplannerConfig{ChatModel: chat})),
		}))
		workflow := must(adk.NewSequentialAgent(ctx, &adk.SequentialAgentConfig{Name: "workflow", Description: "Screens, then plans.",
			SubAgents: []adk.Agent{f.newAgent(ctx, "screener", f.newToolsConfig(), f.getHandlers()...), team}}))
		return f.queryAgent(ctx, adk.RunnerConfig{Agent: workflow}, "What was the revenue?")
	})
}

// Three researchers run in parallel, and then a writer and a critic alternate twice.
func TestWorkflowAgents(t *testing.T) {
	script := dispatchByAgent(map[string]budgettest.Script{
		"historian": answerFrom("Founded in 1990."),
		"economist": answerFrom("Profitable since 2001."),
		"lawyer":    answerFrom("No open lawsuits."),
		"writer":    answerFrom("Draft of the profile.", "Founded in 1990.", "Profitable since 2001.", "No open lawsuits."),
		"critic":    answerFrom("Approved.", "Draft of the profile."),
	})
	program{script: script, expected: "Approved.", models: []string{gpt4o, gpt5, sonnet}}.verify(t, "adk", func(ctx context.Context, f *fixture) (string, error) {
		newAgents := func(names ...string) (agents []adk.Agent) {
			for _, name := range names {
				agents = append(agents, f.newAgent(ctx, name, f.newToolsConfig(), f.getHandlers()...))
			}
			return agents
		}
		workflow := must(adk.NewSequentialAgent(ctx, &adk.SequentialAgentConfig{Name: "profile", Description: "Writes a profile.", SubAgents: []adk.Agent{
			must(adk.NewParallelAgent(ctx, &adk.ParallelAgentConfig{Name: "research", Description: "Researches.", SubAgents: newAgents("historian", "economist", "lawyer")})),
			must(adk.NewLoopAgent(ctx, &adk.LoopAgentConfig{Name: "revision", Description: "Revises.", SubAgents: newAgents("writer", "critic"), MaxIterations: 2})),
		}}))
		return f.queryAgent(ctx, adk.RunnerConfig{Agent: workflow}, "Write a profile of the company.")
	})
}

func TestStreamedAgentAsTool(t *testing.T) {
	script := dispatchByAgent(map[string]budgettest.Script{
		"researcher": callThenAnswer("search", "revenue: 120", "Revenue was 120."),
		"editor":     callThenAnswer("researcher", "Revenue was 120.", "Headline: revenue reaches 120."),
	})
	program{script: script, expected: "Headline: revenue reaches 120.", models: einoStreamingModels}.verify(t, "adk", func(ctx context.Context, f *fixture) (string, error) {
		tools := f.newToolsConfig()
		tools.Tools = append(tools.Tools, adk.NewAgentTool(ctx, f.newAgent(ctx, "researcher", f.newToolsConfig(searchTool))))
		return f.queryAgent(ctx, adk.RunnerConfig{Agent: f.newAgent(ctx, "editor", tools, f.getHandlers()...), EnableStreaming: true}, "Write a headline.")
	})
}

func TestDeepAgent(t *testing.T) {
	script := dispatchByAgent(map[string]budgettest.Script{
		"researcher": callThenAnswer("search", "revenue: 120", "Revenue was 120."),
		"coordinator": func(r *budgettest.Request) budgettest.Reply {
			switch r.ToolResults {
			case 0:
				return callWithJSON("write_todos", `{"todos":[{"content":"Find the revenue","activeForm":"Finding the revenue","status":"in_progress"}]}`)
			case 1:
				return callWithJSON("task", `{"subagent_type":"researcher","description":"Find the revenue."}`)
			}
			return answerFrom("The revenue is 120.", "Revenue was 120.")(r)
		},
	})
	program{script: script, expected: "The revenue is 120."}.verify(t, "adk", func(ctx context.Context, f *fixture) (string, error) {
		coordinator := must(deep.New(ctx, &deep.Config{
			Name: "coordinator", Description: "Delegates research.", Instruction: "You are the coordinator.", ChatModel: f.newChatModel(ctx),
			SubAgents: []adk.Agent{f.newAgent(ctx, "researcher", f.newToolsConfig(searchTool))}, Handlers: f.getHandlers(),
		}))
		return f.queryAgent(ctx, adk.RunnerConfig{Agent: coordinator}, "What was the revenue?")
	})
}
