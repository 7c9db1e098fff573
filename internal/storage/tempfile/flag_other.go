//go:build !windows

package tempfile

const deleteOnClose = 0
