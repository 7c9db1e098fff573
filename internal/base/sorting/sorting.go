// Package sorting has the comparisons that package cmp lacks.
package sorting

// TrueFirst compares two booleans.
func TrueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
