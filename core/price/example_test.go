package price_test

import (
	"fmt"
	"time"

	"github.com/hardcap-go/hardcap/core/price"
)

func Example() {
	p := price.Lookup("anthropic", "claude-sonnet-4-6").Price(time.Now(), "")

	fmt.Println("at most", p.Worst(price.Bound{Input: 10_000, Output: 4_000}))
	fmt.Println("billed", p.Cost(&price.Usage{Input: 2_743, CacheRead: 2_000, Output: 120}))
	fmt.Println("misspelt is unknown:", price.Lookup("anthropic", "claude-sonnet-4-66") == nil)
	// Output:
	// at most $0.09
	// billed $0.004629
	// misspelt is unknown: true
}
