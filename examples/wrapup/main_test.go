package main

func Example() {
	main()
	// Output:
	// answer: Here is what I found.
	// wrapped up because of steps, after 4 calls
}
