package main

func Example() {
	main()
	// Output:
	// stopped by steps after 3 steps and $0.005976; the provider billed 3 calls and $0.005976
	// stopped by steps after 5 steps and $0.010275; the provider billed 5 calls and $0.010275
}
