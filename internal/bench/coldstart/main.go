// Coldstart prints the seconds and bytes that a new process spends on its
// first guard and its first price.
package main

import (
	"fmt"
	"log"
	"runtime"
	"time"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/core/price"
)

func main() {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := time.Now()
	_, err := core.New(core.Config{
		Budgets: []core.Budget{{Name: "daily", Per: []string{"user"}, Window: core.Day(time.UTC), Cost: core.USD(1)}},
		Store:   core.NewMemoryStore(),
	})
	model := price.Lookup("", "claude-sonnet-4-6")
	found := model != nil && model.Price(start, "") != nil
	took := time.Since(start)
	runtime.ReadMemStats(&after)
	if err != nil || !found {
		log.Fatalf("price found: %t; error: %v", found, err)
	}
	fmt.Println(took.Seconds(), after.TotalAlloc-before.TotalAlloc)
}
