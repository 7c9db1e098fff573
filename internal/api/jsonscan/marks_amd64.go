package jsonscan

import "golang.org/x/sys/cpu"

var hasVectors = cpu.X86.HasAVX2

// markByVectors is markByWords in AVX2.
//
//go:noescape
func markByVectors(b *block) (quotes, backslashes, controls, brackets uint64)
