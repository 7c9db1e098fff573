// Package foreign reads other tools' traces and request files as records. A format
// is known by the fields of its first row, whether the rows are JSON or a table.
package foreign

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dchest/siphash"
	"github.com/google/uuid"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/base/keyset"
	"github.com/tokentape/tokentape/internal/base/mix"
)

// Options settle what a file leaves open. Each is the flag of the same name, and
// zero leaves it to the format.
type Options struct {
	Columns       Columns
	TimeUnit      time.Duration
	HashBlockSize int
	DateOrder     string // DayFirst or MonthFirst
	DecimalMark   string // "." or ","
	NestedTimes   string // Relative or Absolute
	API           string // for requests whose format names none
	SkipBad       bool   // for our own formats too
	// Shared is set if other traces get the same options, so that one which this has no use for is no error.
	Shared bool
}

// Values of Options.
const (
	DayFirst   = "dmy"
	MonthFirst = "mdy"
	Relative   = "relative"
	Absolute   = "absolute"
)

// A dialect is one format.
type dialect struct {
	name    string
	matches func(first *row) bool
	// start returns what to do with each row of a file.
	start func(*File) func(*row) error
}

// Those with more telling fields come first.
var dialects = []dialect{
	openTelemetry, dynamo, weka, bailian, langfuse, liteLLM, shareGPT, vllmCustom, mooncake, azure, burstGPT, openAIBatch, chatMessages, aiperfMultiTurn, aiperfSingleTurn,
}

func recognise(first *row) *dialect {
	defer func(read uint64, err error) { first.read, first.err = read, err }(first.read, first.err) // looking is not reading
	if columns := first.file.options.Columns; columns != nil {
		if d := columns.dialect(); d.matches(first) {
			return d
		}
		return nil
	}
	if i := slices.IndexFunc(dialects, func(d dialect) bool { return d.matches(first) }); i >= 0 {
		return &dialects[i]
	}
	return nil
}

// Importer reads the files that make up one trace.
type Importer struct {
	Options

	used uint8 // a bit for each flag

	// A log continues from file to file, so all logs have one key.
	logKey key
	logged keyset.Set // the ids' hashes

	batch          batchResults
	sharedSessions sharedIDs
	spans          *spanJoin // once there are any
	weka           wekaSessions
	pages          pages
}

// File is one file that has been read. Its records lack what only its end can
// tell, and Finish adds that.
type File struct {
	Format  string
	Skipped format.Skipped

	im      *Importer
	options Options // with what earlier rows have settled
	emit    func(*format.Record) error
	content hash.Hash
	key     *key
	notes   []string
	counts  map[string]int // of each note
	unread  []string       // folded names
	folded  map[string]string
	scratch []byte

	conversations map[uint64]string // the session of each logged row, by the hash of its messages

	familiar bool // it begins with some format's field
	badInRow int

	// Set by formats that need them.
	atEnd  func() error
	finish func(*format.Record)
}

// Read passes each request of a file to emit. With an error that wraps
// format.ErrCutShort, the File is good too.
func (im *Importer) Read(r io.Reader, emit func(*format.Record) error) (*File, error) {
	f := &File{im: im, options: im.Options, emit: emit, content: sha256.New(), counts: map[string]int{}, folded: map[string]string{}, conversations: map[uint64]string{}}
	defer func() { f.emit, f.folded, f.scratch, f.conversations = nil, nil, nil, nil }() // the File lasts as long as the trace
	var read func(*row) error
	err := eachRow(r, f, func(r *row) error {
		if read == nil {
			d := recognise(r)
			if d == nil && !r.isOwn() && len(r.names) > 0 {
				return UnknownColumnsError{r.spelled(), f.options.Columns != nil}
			} else if d == nil {
				return ErrUnknown
			}
			f.Format, read = d.name, d.start(f)
		}
		if err := read(r); r.err == nil {
			f.badInRow = 0
			return err
		}
		if r.ambiguous {
			return r.err
		}
		return f.skip(RowError{r.err}, 1)
	})
	if f.Format == "" && err == nil {
		err = f.Skipped.First
	}
	switch {
	case f.Format == "" && f.familiar && err != nil && !errors.Is(err, ErrUnknown):
		return nil, DamagedError{err}
	case f.Format == "" && errors.As(err, new(UnknownColumnsError)):
		return nil, err
	case f.Format == "" && f.options.Columns != nil:
		return nil, UnknownColumnsError{named: true}
	case f.Format == "":
		return nil, ErrUnknown
	case err != nil && !errors.Is(err, format.ErrCutShort):
		return nil, err
	}
	if f.atEnd != nil {
		if err := f.atEnd(); err != nil {
			return nil, err
		}
	}
	f.reportUnread()
	if f.key == nil {
		f.key = new(keyOf(f.content.Sum(nil)))
	}
	return f, err
}

// add takes a request that has no id of its own. Ids then follow from all that the
// file says, however it was saved.
func (f *File) add(r *row, rec *format.Record) error {
	if r.err != nil {
		return r.err
	}
	b := fmt.Appendln(f.scratch[:0], f.Format, rec.Arrival, rec.Model, rec.Session, orZero(rec.PromptTokens), orZero(rec.OutputTokens))
	b = append(append(b, rec.Body...), rec.Reply...)
	if rec.Prefix != nil {
		for _, id := range rec.Prefix.IDs {
			b = binary.AppendUvarint(b, id)
		}
	}
	f.content.Write(b)
	f.scratch = b
	return f.emit(rec)
}

// addLogged takes a request that has an id, so that it counts once however many
// logs hold it. Half of the id's digest goes into the key, which only someone who
// has every log can therefore work out.
func (f *File) addLogged(r *row, id string, rec *format.Record) error {
	if r.err != nil {
		return r.err
	}
	if id == "" {
		id = fmt.Sprint(r.values)
	}
	digest := sha256.Sum256(fmt.Append(nil, rec.Arrival, " ", id))
	rec.ID, f.key = newID(uint64(rec.Arrival/1000), binary.BigEndian.Uint64(digest[16:])), &f.im.logKey
	if f.im.logged.Add(mix.String(string(rec.ID[:]))) {
		part := keyOf(digest[:])
		f.key[0], f.key[1] = f.key[0]+part[0], f.key[1]+part[1]
	}
	return f.emit(rec)
}

// ID is the id of the file's nth record, for one that was emitted without.
func (f *File) ID(n int) uuid.UUID { return newID(uint64(n), f.key.number(uint64(n))) }

// Finish completes the file's nth record, once every file has been read. It is
// safe for concurrent use.
func (f *File) Finish(n int, rec *format.Record) {
	if rec.ID == uuid.Nil {
		rec.ID = f.ID(n)
	}
	if f.finish != nil {
		f.finish(rec)
	}
	rec.Session, rec.ParentSession = f.key.pseudonym(rec.Session), f.key.pseudonym(rec.ParentSession)
	rec.Replica = f.key.pseudonym(rec.Replica)
	rec.ResponseID, rec.PreviousResponseID = f.key.pseudonym(rec.ResponseID), f.key.pseudonym(rec.PreviousResponseID)
	p := rec.Prefix
	if p == nil || p.Scope == globalScope {
		return
	}
	p.Scope = f.key.pseudonym("scope " + p.Scope)
	if f.key == &f.im.logKey {
		// Dynamo's are unkeyed hashes of the prompt, which would confirm a guess.
		for i, id := range p.IDs {
			p.IDs[i] = f.key.number(id)
		}
	}
}

// note tells the user something about the file, once, with a count in place of %d.
func (f *File) note(text string) {
	if f.counts[text]++; f.counts[text] == 1 {
		f.notes = append(f.notes, text)
	}
}

// Notes say what was left out or had to be worked out.
func (f *File) Notes() []string {
	notes := make([]string, len(f.notes))
	for i, text := range f.notes {
		notes[i] = strings.Replace(text, "%d", strconv.Itoa(f.counts[text]), 1)
	}
	return notes
}

// End frees what only reading needs, and returns notes about the files taken together.
func (im *Importer) End() []string {
	im.logged = keyset.Set{}
	im.sharedSessions.end()
	if im.spans != nil {
		im.spans.links = spanLinks{}
	}
	return slices.Concat(im.batch.notes(), im.weka.notes(), im.pages.notes())
}

type key [2]uint64

func keyOf(digest []byte) key {
	return key{binary.BigEndian.Uint64(digest), binary.BigEndian.Uint64(digest[8:])}
}

func (k *key) number(n uint64) uint64 {
	return siphash.Hash(k[0], k[1], binary.BigEndian.AppendUint64(make([]byte, 0, 8), n))
}

func (k *key) pseudonym(name string) string {
	if name == "" {
		return ""
	}
	return fmt.Sprintf("%016x", siphash.Hash(k[0], k[1], []byte(name)))
}

// newID is a UUIDv7 with the given time field.
func newID(order, random uint64) (id uuid.UUID) {
	binary.BigEndian.PutUint64(id[:], order<<16|0x7000)
	binary.BigEndian.PutUint64(id[8:], random>>2|1<<63)
	return id
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
