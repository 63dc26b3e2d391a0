package main

func Example() {
	main()
	// Output:
	// stopped by steps after 2 calls
	// answer: Here is what I found.
	// 3 calls in all, 1 email sent
	// the same approval again is refused: true
}
