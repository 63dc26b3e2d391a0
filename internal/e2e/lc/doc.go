// Package lc tests the langchaingo adapter with the clients that are too heavy
// for the main module.
package lc
