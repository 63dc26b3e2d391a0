package main

func Example() {
	main()
	// Output:
	// answer: Refunds take five days.
	// 3 attempts, 1 step, charged $0.000123, billed $0.000123
}
