//go:build !linux

package main

import (
	"fmt"
	"os"
)

func main() {
	fmt.Fprintln(os.Stderr, "bench: the benchmark needs Linux, to pin programs to cores and to have the kernel time arrivals")
	os.Exit(1)
}
