package api

import "golang.org/x/sys/cpu"

func markBlock(b *block) (quotes, backslashes, controls, brackets uint64) {
	if cpu.X86.HasAVX2 {
		return markByVectors(b)
	}
	return markByWords(b)
}

// markByVectors is markByWords in AVX2.
//
//go:noescape
func markByVectors(b *block) (quotes, backslashes, controls, brackets uint64)
