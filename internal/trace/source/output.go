package source

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/storage"
)

var (
	encodingByName      = map[string]format.Encoding{"jsonl": format.JSONL, "zstd": format.Zstd, "parquet": format.Parquet}
	encodingByExtension = map[string]format.Encoding{".jsonl": format.JSONL, ".zst": format.Zstd, ".parquet": format.Parquet}
)

// Output is a trace being written. A file appears whole or not at all; what has
// gone to stdout cannot be taken back.
type Output struct {
	writer *format.Writer
	file   storage.File // nil for stdout
}

// Create starts a trace at path, or on stdout if path is "-". enc is "jsonl",
// "zstd", "parquet", or "" to go by the extension.
func Create(path string, enc string, force bool, stdout io.Writer) (*Output, error) {
	encoding, err := chooseEncoding(path, enc)
	if err != nil {
		return nil, err
	}
	o, w := new(Output), stdout
	if path != stdio {
		if o.file, err = storage.Create(path, force); err != nil {
			return nil, err
		}
		w = o.file
	}
	if o.writer, err = format.NewWriter(w, encoding); err != nil {
		o.Abort()
		return nil, err
	}
	return o, nil
}

// CheckFormat returns the error that Create would for want of a format.
func CheckFormat(path, enc string) error {
	_, err := chooseEncoding(path, enc)
	return err
}

func chooseEncoding(path, name string) (format.Encoding, error) {
	if name != "" {
		if encoding, ok := encodingByName[name]; ok {
			return encoding, nil
		}
		return 0, fmt.Errorf("unknown trace format %q: use jsonl, zstd or parquet", name)
	}
	if path == stdio {
		return format.JSONL, nil
	}
	if encoding, ok := encodingByExtension[strings.ToLower(filepath.Ext(path))]; ok {
		return encoding, nil
	}
	return 0, fmt.Errorf("cannot tell the format of %s: end its name in .jsonl, .zst or .parquet", path)
}

// Write adds a record.
func (o *Output) Write(rec *format.Record) error { return o.writer.Write(rec) }

// Commit finishes the trace and gives the file its name.
func (o *Output) Commit() error {
	defer o.Abort()
	if err := o.writer.Close(); err != nil || o.file == nil {
		return err
	}
	return o.file.Commit()
}

// Finish ends a trace that goes to a file, and leaves it to the caller to commit
// that together with others.
func (o *Output) Finish() (storage.File, error) {
	if err := o.writer.Close(); err != nil {
		return nil, err
	}
	return o.file, o.file.Finish()
}

// Abort discards the file. After Commit it does nothing, so it can be deferred.
func (o *Output) Abort() {
	if o.file != nil {
		o.file.Abort()
	}
}
