package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/base/ahead"
	"github.com/tokentape/tokentape/internal/storage/parquetfile"
	"github.com/tokentape/tokentape/internal/storage/scratch"
	"github.com/tokentape/tokentape/internal/trace/source/foreign"
)

const ownFormat = "tokentape"

// load reads one input, and returns the name of its format.
func (l *loader) load(ctx context.Context, in input) (string, error) {
	content, err := in.open(ctx, l.stdin)
	if err != nil {
		return "", err
	}
	defer content.Close()
	start := newRewinder(content.Reader)
	name, unknown := l.loadForeign(ctx, in, start)
	if !errors.Is(unknown, foreign.ErrUnknown) {
		return name, unknown
	}
	var copied scratch.File
	defer copied.Close()
	own, err := ownContent(start, &copied)
	if err == nil {
		err = l.loadOwn(ctx, in, own, start.seekable)
	}
	if !isNotTrace(err) {
		return ownFormat, err
	}
	var damaged foreign.DamagedError
	switch table := asParquet(own); {
	case table != nil:
		return l.loadParquet(ctx, in, table, err)
	case errors.As(unknown, new(foreign.UnknownColumnsError)):
		err = unknown
	case errors.As(unknown, &damaged):
		if err = damaged; errors.As(damaged.Cause, new(foreign.RowError)) {
			err = damaged.Cause
		}
	default:
		err = fmt.Errorf("%w; %w", err, unknown)
	}
	return ownFormat, err
}

func isNotTrace(err error) bool {
	var other interface{ NotTrace() }
	return errors.As(err, &other)
}

// ownContent is the input again from its start, as the format's reader takes it.
func ownContent(start *rewinder, copied *scratch.File) (io.Reader, error) {
	content := start.rewind()
	if bytes.HasPrefix(start.seen, []byte(gzipMagic)) {
		unpacked, _, err := decompress(content)
		if err != nil {
			return nil, unreadable{fmt.Errorf("the gzip header is damaged: %w", err)}
		}
		content = unpacked
	}
	start.forget()
	content, err := seekableIfParquet(content, copied)
	return content, asUnreadable(err)
}

// asParquet returns nil unless the content is a Parquet file.
func asParquet(content io.Reader) *io.SectionReader {
	file, seekable := content.(interface {
		io.ReaderAt
		io.Seeker
	})
	if !seekable {
		return nil
	}
	head := make([]byte, len(parquetfile.Magic))
	size, err := file.Seek(0, io.SeekEnd)
	if _, _ = file.ReadAt(head, 0); err != nil || string(head) != parquetfile.Magic {
		return nil
	}
	return io.NewSectionReader(file, 0, size)
}

// loadParquet reads another tool's file, which was not ours for some reason.
func (l *loader) loadParquet(ctx context.Context, in input, table *io.SectionReader, notOurs error) (string, error) {
	rows, err := foreign.ParquetLines(table)
	if err != nil {
		return "", asUnreadable(err)
	}
	name, err := l.importRows(ctx, in, rows, func() {})
	if damaged, is := errors.AsType[foreign.DamagedError](err); is {
		return "", damaged.Cause
	} else if errors.Is(err, foreign.ErrUnknown) && !isNotTrace(err) {
		return "", notOurs
	}
	return name, err
}

func (l *loader) loadOwn(ctx context.Context, in input, content io.Reader, isFile bool) error {
	records, err := format.NewReader(content)
	if err != nil {
		return asUnreadable(err)
	}
	defer records.Close()
	if l.importer.SkipBad {
		records.SkipBad()
		defer func() { l.reportSkipped(in, records.Skipped()) }()
	}
	for next := range readAll(records, isFile) {
		rec := next.Record
		if next.err != nil || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), asUnreadable(next.err))
		}
		if l.intake.has(rec.ID) {
			continue
		}
		if err := l.keep(rec, in); err != nil {
			return err
		}
		l.intake.admit(l.intake.entries.Len() - 1)
	}
	return ctx.Err()
}

// decoded is a record, or why there are no more.
type decoded struct {
	*format.Record
	err error
}

// readAll decodes a file on a second core, but not a pipe, which may never answer.
func readAll(records *format.Reader, isFile bool) iter.Seq[decoded] {
	all := func(yield func(decoded) bool) {
		for {
			rec, err := records.Read()
			if errors.Is(err, io.EOF) || !yield(decoded{rec, err}) || err != nil {
				return
			}
		}
	}
	if !isFile {
		return all
	}
	return ahead.Of(all, func(d decoded) int {
		if d.err != nil {
			return 0
		}
		return len(d.Body) + len(d.Reply)
	})
}

// seekableIfParquet copies Parquet that comes from a pipe. The format's reader
// would too, but to a file that is not encrypted.
func seekableIfParquet(content io.Reader, to *scratch.File) (io.Reader, error) {
	if _, seekable := content.(io.Seeker); seekable {
		return content, nil
	}
	const magic = parquetfile.Magic
	head := make([]byte, len(magic))
	n, err := io.ReadFull(content, head)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, err
	}
	if content = io.MultiReader(bytes.NewReader(head[:n]), content); string(head) != magic {
		return content, nil
	}
	size, err := io.Copy(to, content)
	return io.NewSectionReader(to, 0, size), err
}

func (l *loader) loadForeign(ctx context.Context, in input, start *rewinder) (string, error) {
	content, release, err := decompress(start)
	if err != nil {
		return "", foreign.ErrUnknown
	}
	defer release()
	return l.importRows(ctx, in, content, start.forget)
}

// importRows calls known once the rows have proved to be of some format.
func (l *loader) importRows(ctx context.Context, in input, content io.Reader, known func()) (string, error) {
	var contents foreign.Contents
	// Most ids follow from the whole file, so repeats are known only at its end.
	first := l.intake.entries.Len()
	file, err := l.importer.Read(content, func(rec *format.Record) error {
		known()
		contents.Add(rec)
		return errors.Join(l.keep(rec, in), ctx.Err())
	})
	if file == nil {
		return "", err
	}
	l.files = append(l.files, file)
	l.noteImport(in, file.Format, &contents)
	for n := range l.intake.entries.Len() - first {
		e := l.intake.entries.Row(first + n)
		if idOf(e) == [2]uint64{} {
			setID(e, file.ID(n))
		}
		e.Set(entryFile, len(l.files))
		e.Set(entryNumber, n)
		l.intake.admit(first + n)
	}
	l.reportSkipped(in, file.Skipped)
	for _, note := range file.Notes() {
		l.warn("%s: %s", in.name(), note)
	}
	return file.Format, err
}

// A rewinder lets a second reader try the content, even that of a pipe.
type rewinder struct {
	from      io.Reader
	seen      []byte
	forgotten bool
	seekable  bool
}

func newRewinder(from io.Reader) *rewinder {
	r := &rewinder{from: from}
	if file, ok := from.(io.Seeker); ok {
		_, err := file.Seek(0, io.SeekStart)
		r.seekable = err == nil
	}
	return r
}

func (r *rewinder) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	// A file is read again from the disk, and only its first bytes are wanted here.
	if !r.forgotten && (!r.seekable || len(r.seen) < len(gzipMagic)) {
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
