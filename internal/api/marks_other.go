//go:build !amd64

package api

func markBlock(b *block) (quotes, backslashes, controls, brackets uint64) { return markByWords(b) }
