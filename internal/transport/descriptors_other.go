//go:build !linux

package transport

func reserveDescriptors() {}
