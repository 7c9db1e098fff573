//go:build !unix

package filelock

import (
	"errors"
	"os"
)

// Try finds no locks on this system.
func Try(*os.File) error { return errors.ErrUnsupported }
