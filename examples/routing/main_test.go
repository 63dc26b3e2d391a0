package main

func Example() {
	main()
	// Output:
	// claude-sonnet-4-6 alone: $0.6600
	// routed: $0.3156, 52% less
}
