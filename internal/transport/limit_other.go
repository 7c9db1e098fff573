//go:build !unix

package transport

func descriptorLimit() int { return noDescriptorLimit }
