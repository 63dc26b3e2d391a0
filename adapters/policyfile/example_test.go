package policyfile_test

import (
	"context"
	"fmt"
	"log"

	"github.com/hardcap-go/hardcap/adapters/policyfile"
	"github.com/hardcap-go/hardcap/core"
)

func Example() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	guards, err := policyfile.Open("testdata/policy.yaml", policyfile.Options{Store: core.NewMemoryStore()})
	if err != nil {
		log.Fatal(err)
	}
	go guards.Watch(ctx, nil)

	support, err := guards.Guard("support")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(support.Limits().Cost, support.Limits().Wall)
	// Output: $0.30 2m0s
}

func ExampleParse() {
	_, err := policyfile.Parse("policy.yaml", []byte("guards:\n  support:\n    limits:\n      wall: 90\n"))
	fmt.Println(err)
	// Output: policy.yaml:4: guards.support.limits.wall: "90" has no unit; write 90s for seconds or 90m for minutes
}
