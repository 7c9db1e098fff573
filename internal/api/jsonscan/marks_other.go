//go:build !amd64

package jsonscan

const hasVectors = false

func markByVectors(*block) (quotes, backslashes, controls, brackets uint64) { panic("unreachable") }
