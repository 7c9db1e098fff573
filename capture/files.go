package capture

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tokentape/tokentape/format"
)

var extensions = map[format.Encoding]string{format.JSONL: ".jsonl", format.Zstd: ".jsonl.zst", format.Parquet: ".parquet"}

// A fileSet is the files of one capture. The journal, which is JSONL where
// there is a choice, decides whether a record counts as written. The copies get
// only what it took, so that no record is both in a file and in a gap.
type fileSet struct {
	journal *output
	copies  []*output
}

func newFileSet(dir string, encodings []format.Encoding) (*fileSet, error) {
	if len(encodings) == 0 {
		encodings = []format.Encoding{format.Zstd, format.Parquet}
	}
	var unique [6]byte
	_, _ = rand.Read(unique[:]) // cannot fail
	stem := filepath.Join(dir, fmt.Sprintf("%s-%x", time.Now().UTC().Format("20060102T150405Z"), unique))

	var outputs []*output
	for _, encoding := range []format.Encoding{format.JSONL, format.Zstd, format.Parquet} {
		if slices.Contains(encodings, encoding) {
			outputs = append(outputs, &output{stem: stem, encoding: encoding, create: createFile})
		}
	}
	for _, encoding := range encodings {
		if extensions[encoding] == "" {
			return nil, fmt.Errorf("unknown trace encoding %d", encoding)
		}
	}
	if err := checkWritable(dir); err != nil {
		return nil, &fs.PathError{Op: "cannot write traces to", Path: dir, Err: cmp.Or(errors.Unwrap(err), err)}
	}
	return &fileSet{journal: outputs[0], copies: outputs[1:]}, nil
}

func checkWritable(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	probe, err := os.CreateTemp(dir, ".*.partial")
	if err != nil {
		return err
	}
	_ = probe.Close()
	return os.Remove(probe.Name())
}

func (s *fileSet) outputs() []*output { return append([]*output{s.journal}, s.copies...) }

// store writes a batch, and returns the gaps that a failure has left. After one,
// the journal goes on in a new file, and a copy is given up.
func (s *fileSet) store(batch []*format.Record) (lost []format.Gap, err error) {
	stored, lost, err := s.journal.store(batch)
	for _, c := range s.copies {
		if c.failure == nil && len(stored) > 0 {
			_, _, copyErr := c.store(stored)
			err = cmp.Or(err, copyErr)
		}
	}
	return lost, err
}

// seal finishes every file, and returns the first error that left one unfit.
func (s *fileSet) seal() error {
	err := s.journal.seal()
	for _, c := range s.copies {
		err = cmp.Or(err, c.seal(), c.failure)
	}
	return err
}
