package einobudget_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/schema"

	"github.com/hardcap-go/hardcap/adapters/einobudget"
	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/core/budgettest"
)

const longAnswer = "One two three four five six seven eight nine ten eleven twelve."

// startGatedProvider returns a provider whose streams pause after their first chunk, a guard,
// and the report of the guard's run when that has ended.
func startGatedProvider(t *testing.T) (p *budgettest.Provider, gate chan struct{}, g *core.Guard, ended chan core.Report) {
	gate, ended = make(chan struct{}), make(chan core.Report, 1)
	g = must(core.New(core.Config{Observers: []core.Observer{observerFunc(func(e *core.Event) {
		if e.Kind == core.RunEnd {
			ended <- *e.Report
		}
	})}}))
	return startProvider(t, budgettest.Replies(budgettest.Reply{Text: longAnswer, StreamGate: gate})), gate, g, ended
}

func forUnwrappedAndWrapped(t *testing.T, test func(*testing.T, func(model.ToolCallingChatModel) model.ToolCallingChatModel)) {
	t.Run("plain", func(t *testing.T) {
		test(t, func(m model.ToolCallingChatModel) model.ToolCallingChatModel { return m })
	})
	t.Run("wrapped", func(t *testing.T) {
		test(t, func(m model.ToolCallingChatModel) model.ToolCallingChatModel { return einobudget.Model(m) })
	})
}

func TestStreamIsIncrementalAndRunEndsBeforeEOF(t *testing.T) {
	forUnwrappedAndWrapped(t, func(t *testing.T, wrap func(model.ToolCallingChatModel) model.ToolCallingChatModel) {
		p, gate, g, ended := startGatedProvider(t)
		stream := must(einobudget.Runnable(g, compileModelChain(wrap(newClient(p)))).Stream(t.Context(), newUserMessages("Hi")))
		first := must(stream.Recv())
		assertEqual(t, "runs ended while paused", len(ended), 0)
		close(gate)
		assertEqual(t, "text", first.Content+must(concatStream(stream, nil)).Content, longAnswer)
		assertEqual(t, "runs ended at EOF", len(ended), 1)
		report := <-ended
		assertEqual(t, "estimates", report.Estimated, 0)
		assertMatchesBill(t, p, report, defaultCost)
	})
}

// The transport keeps no second copy of so long a text.
func TestProgressHasAllOfALongStream(t *testing.T) {
	text := strings.Repeat("sixteen bytes of", 70_000)
	p := startProvider(t, budgettest.Replies(budgettest.Reply{Text: text, OutputTokens: 100}))
	g, m := newFixtureWithLimits(core.Limits{Cost: core.USD(100)}), einobudget.Model(newClient(p, withMaxTokens(500_000)))
	must(g.runGuarded(t.Context(), func(ctx context.Context) (*schema.Message, error) {
		return concatStream(m.Stream(ctx, newUserMessages("Hi")))
	}))
	assertEqual(t, "the progress has the text", g.report.Progress[0].Text == text, true)
	assertMatchesBill(t, p, g.report, core.USD(100))
}

func TestEarlyCloseCancelsAtOnce(t *testing.T) {
	forUnwrappedAndWrapped(t, func(t *testing.T, wrap func(model.ToolCallingChatModel) model.ToolCallingChatModel) {
		p, _, g, ended := startGatedProvider(t)
		stream := must(einobudget.Runnable(g, compileModelChain(wrap(newClient(p)))).Stream(t.Context(), newUserMessages("Hi")))
		must(stream.Recv())
		stream.Close()
		report := <-ended // while the provider is still paused
		assertEqual(t, "estimates", report.Estimated, 1)
		assertMatchesBill(t, p, report, defaultCost)
		assertEqual(t, "leaked", findLeakedGoroutine(), "")
	})
}

func TestReadToEndChargesExactly(t *testing.T) {
	forUnwrappedAndWrapped(t, func(t *testing.T, wrap func(model.ToolCallingChatModel) model.ToolCallingChatModel) {
		p, gate, g, ended := startGatedProvider(t)
		stream := must(einobudget.Runnable(g, compileModelChain(wrap(newClient(p))), einobudget.WithReadToEnd()).Stream(t.Context(), newUserMessages("Hi")))
		must(stream.Recv())
		stream.Close()
		close(gate)
		report := <-ended
		assertEqual(t, "estimates", report.Estimated, 0)
		assertMatchesBill(t, p, report, defaultCost)
	})
}

func TestUnreadStreamDoesNotBlockTheNextCall(t *testing.T) {
	p, g := startProvider(t, budgettest.Replies(budgettest.Reply{Text: longAnswer})), newFixtureWithLimits(core.Limits{Cost: core.USD(0.07), MinOutputTokens: 4000})
	m := einobudget.Model(newClient(p))
	must(g.runGuarded(t.Context(), func(ctx context.Context) (*schema.Message, error) {
		stream := must(m.Stream(ctx, newUserMessages("Hi")))
		defer stream.Close()
		must(stream.Recv())
		return m.Generate(ctx, newUserMessages("And again?")) // the limit fits only one hold
	}))
	assertEqual(t, "estimates", g.report.Estimated, 0)
	assertMatchesBill(t, p, g.report, core.USD(0.07))
}

func TestMissingUsageIsAnEstimate(t *testing.T) {
	for name, reply := range map[string]budgettest.Reply{"omitted": {Text: longAnswer, OmitUsage: true}, "dropped": {Text: longAnswer, DropAfter: 1}} {
		t.Run(name, func(t *testing.T) {
			forEachIntegration(t, func(t *testing.T, w integration) {
				p, g := startProvider(t, func(r *budgettest.Request) budgettest.Reply {
					if reply.DropAfter > 0 && !r.Stream { // a drop before any response is a gateway's failure
						return budgettest.Reply{Body: `{"id":`}
					}
					return reply
				}), newFixtureWithLimits(core.Limits{})
				_, err := w.run(t.Context(), g, newClient(p), newToolsConfig(newStubTool("a")), newUserMessages("Hi"))
				assertEqual(t, "failed", err != nil, name == "dropped")
				assertEqual(t, "estimates", g.report.Estimated, 1)
				assertMatchesBill(t, p, g.report, defaultCost)
			})
		})
	}
}

// cumulativeUsageModel streams usage that grows with each chunk.
type cumulativeUsageModel struct{ modelFunc }

func (cumulativeUsageModel) Stream(context.Context, messages, ...model.Option) (*schema.StreamReader[*schema.Message], error) {
	var chunks messages
	for i, input := range []int{100, 100, 0} {
		usage := &schema.TokenUsage{PromptTokens: input, CompletionTokens: i + 1, TotalTokens: input + i + 1}
		chunks = append(chunks, &schema.Message{Role: schema.Assistant, Content: "a", ResponseMeta: &schema.ResponseMeta{Usage: usage}})
	}
	return schema.StreamReaderFromArray(chunks), nil
}

func TestStreamUsageIsTheMaximumOfEachField(t *testing.T) {
	for _, m := range []model.BaseChatModel{cumulativeUsageModel{}, einobudget.Model(cumulativeUsageModel{})} {
		g := newFixtureWithLimits(core.Limits{})
		must(concatStream(einobudget.Runnable(g.Guard, compileModelChain(m), einobudget.WithModelName(budgettest.Model), einobudget.WithOutputCap(50)).Stream(t.Context(), newUserMessages("Hi"))))
		assertEqual(t, "tokens", fmt.Sprint(g.report.Tokens, g.report.OutputTokens), "103 3")
	}
}
