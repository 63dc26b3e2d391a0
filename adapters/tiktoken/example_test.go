package tiktoken_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/hardcap-go/hardcap/adapters/tiktoken"
	"github.com/hardcap-go/hardcap/core"
)

func Example() {
	text := strings.Repeat("A call that could break a limit is not made. ", 1000)
	for _, model := range []string{"gpt-4o", "claude-sonnet-4-6"} {
		n, err := tiktoken.Counter{}.Count(context.Background(), &core.Request{
			Model:  model,
			Prompt: []core.Part{{Kind: core.PartRole, Text: "user"}, {Text: text}},
		})
		fmt.Println(model, len(text), n, err)
	}
	// Output:
	// gpt-4o 45000 11141 <nil>
	// claude-sonnet-4-6 45000 0 <nil>
}
