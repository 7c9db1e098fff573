package source

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/google/uuid"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/source/foreign"
)

const ownFormat = "tokentape"

// load reads one input, and returns the name of its format.
func (l *loader) load(ctx context.Context, in input) (string, error) {
	content, err := in.open(ctx, l.stdin)
	if err != nil {
		return "", err
	}
	defer content.Close()
	start := &rewinder{from: content.Reader}
	name, unknown := l.loadForeign(ctx, in, start)
	if !errors.Is(unknown, foreign.ErrUnknown) {
		return name, unknown
	}
	err = l.loadOwn(ctx, in, start)
	var damaged foreign.DamagedError
	switch {
	case !isNotTrace(err):
	case errors.As(unknown, &damaged):
		err = damaged
	default:
		err = fmt.Errorf("%w; %w", err, unknown)
	}
	return ownFormat, err
}

func isNotTrace(err error) bool {
	var other interface{ NotTrace() }
	return errors.As(err, &other)
}

func (l *loader) loadOwn(ctx context.Context, in input, start *rewinder) error {
	content := start.rewind()
	if bytes.HasPrefix(start.seen, []byte(gzipMagic)) {
		unpacked, err := gzip.NewReader(content)
		if err != nil {
			return fmt.Errorf("the gzip header is damaged: %w", err)
		}
		content = unpacked
	}
	start.forget()
	records, err := format.NewReader(content)
	if err != nil {
		return err
	}
	defer records.Close()
	for ctx.Err() == nil {
		rec, err := records.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if !l.isNew(rec.ID) {
			continue
		}
		e, err := l.keep(rec, in)
		if err != nil {
			return err
		}
		l.index = append(l.index, e)
	}
	return ctx.Err()
}

func (l *loader) loadForeign(ctx context.Context, in input, start *rewinder) (string, error) {
	content, release, err := decompress(start)
	if err != nil {
		return "", foreign.ErrUnknown
	}
	defer release()
	// Most ids follow from the whole file, so repeats are known only at its end.
	var entries []entry
	var ids []uuid.UUID
	file, err := l.importer.Read(content, func(rec *format.Record) error {
		start.forget()
		e, err := l.keep(rec, in)
		entries, ids = append(entries, e), append(ids, rec.ID)
		return errors.Join(err, ctx.Err())
	})
	if file == nil {
		return "", err
	}
	for n, e := range entries {
		if ids[n] == uuid.Nil {
			ids[n] = file.ID(n)
		}
		if e.file, e.n = file, n; l.isNew(ids[n]) {
			l.index = append(l.index, e)
		}
	}
	for _, note := range file.Notes() {
		l.warn("%s: %s", in.name(), note)
	}
	return file.Format, err
}

const gzipMagic = "\x1f\x8b"

// decompress undoes gzip or zstd, if the content has either.
func decompress(r io.Reader) (content io.Reader, release func(), err error) {
	in := bufio.NewReader(r)
	head, _ := in.Peek(4)
	switch {
	case bytes.HasPrefix(head, []byte(gzipMagic)):
		content, err = gzip.NewReader(in)
		return content, func() {}, err
	// The second is a skippable frame, which pzstd starts with.
	case string(head) == "\x28\xb5\x2f\xfd", bytes.HasSuffix(head, []byte("\x2a\x4d\x18")):
		z, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		if err != nil {
			return nil, nil, err
		}
		return z, z.Close, nil
	}
	return in, func() {}, nil
}

// A rewinder lets a second reader try the content, even that of a pipe.
type rewinder struct {
	from      io.Reader
	seen      []byte
	forgotten bool
}

func (r *rewinder) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	if !r.forgotten {
		r.seen = append(r.seen, p[:n]...)
	}
	return n, err
}

func (r *rewinder) forget() { r.seen, r.forgotten = nil, true }

func (r *rewinder) rewind() io.Reader {
	if file, ok := r.from.(io.Seeker); ok {
		if _, err := file.Seek(0, io.SeekStart); err == nil {
			return r.from
		}
	}
	return io.MultiReader(bytes.NewReader(r.seen), r.from)
}
