// Package tempfile makes working files that cannot outlive the process,
// however that ends. It imports nothing of ours, so any package may use it.
package tempfile

import (
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
)

// New returns a file without a name, under TMPDIR. Closing it frees its space.
func New() (*os.File, error) { return In(os.TempDir()) }

// In is New for a file that takes its space from a given folder.
func In(dir string) (*os.File, error) {
	name := filepath.Join(dir, ".tokentape-"+rand.Text())
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL|deleteOnClose, 0o600)
	if err != nil {
		return nil, err
	}
	_ = os.Remove(name) // where an open file cannot be removed, deleteOnClose does it
	return file, nil
}

// Move empties a file into another. It works from the end and frees what it has
// moved, so a disk that allows holes needs no room for a second copy.
func Move(to, from *os.File) error {
	end, err := from.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	buffer := make([]byte, 256<<10)
	for end > 0 {
		piece := buffer[:min(end, int64(len(buffer)))]
		end -= int64(len(piece))
		if _, err := from.ReadAt(piece, end); err != nil {
			return err
		}
		if err := from.Truncate(end); err != nil {
			return err
		}
		if _, err := to.WriteAt(piece, end); err != nil {
			return err
		}
	}
	return nil
}
