// Package filelock lets one process claim a file or a folder, for as long as it
// keeps it open and lives.
package filelock

import "errors"

// ErrTaken means that another holds the lock.
var ErrTaken = errors.New("another process is working on the file")
