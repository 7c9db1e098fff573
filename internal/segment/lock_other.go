//go:build !unix

package segment

import (
	"errors"
	"os"
)

func lock(*os.File) error { return errors.ErrUnsupported }
