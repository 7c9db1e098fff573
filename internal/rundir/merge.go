package rundir

import (
	"cmp"
	"context"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/replay/result"
)

// Merged is a whole run, made of its shards.
type Merged struct {
	Record  *result.Record
	Rows    *rowtable.Table
	counted []*storage.Folder // the shards that count, by index
	fetched []*storage.Folder
}

// Merge computes one run from the rows of its shards, local or remote. A missing,
// doubled, mismatched or invalid shard makes it invalid; no row counts twice.
// The caller closes it.
func Merge(ctx context.Context, dirs []string) (*Merged, error) {
	m := &Merged{Rows: rowtable.New()}
	err := m.merge(ctx, dirs)
	if err = cmp.Or(m.Rows.Err(), err); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// Close frees the rows, and what was downloaded.
func (m *Merged) Close() {
	m.Rows.Close()
	for _, folder := range m.fetched {
		folder.Close()
	}
}

func (m *Merged) merge(ctx context.Context, dirs []string) error {
	var unread []error
	var parts []evaluate.Part
	folders := map[*result.Record]*storage.Folder{}
	rows := m.Rows
	for _, dir := range dirs {
		// A store that cannot be asked is no proof that a shard is missing.
		folder, err := Fetch(ctx, dir)
		if err != nil {
			return err
		}
		m.fetched = append(m.fetched, folder)
		from := rows.Len()
		if record, err := readInto(rows, folder); err != nil {
			unread = append(unread, err)
		} else {
			parts = append(parts, evaluate.Part{Name: folder.Name, Record: record, From: from, To: rows.Len()})
			folders[record] = folder
		}
	}
	var kept []evaluate.Part
	var err error
	m.Record, kept, err = evaluate.Merge(parts, rows, unread)
	for _, p := range kept {
		m.counted = append(m.counted, folders[p.Record])
	}
	return err
}

// Unfinished reports whether a shard is missing or was broken off.
func (m *Merged) Unfinished() bool {
	return len(m.counted) < m.Record.Contract.Output.Shards || BrokenOff(m.Record)
}

// Lacking returns a warning for each attachment that Write cannot copy.
func (m *Merged) Lacking() []string { return Lacking(m.counted[0], m.Record) }

// Write saves the run, with the shards' replies and the first one's attachments.
func (m *Merged) Write(dir *storage.Folder) error {
	var replies []Reply
	for _, p := range m.counted {
		own, err := ReadReplies(p)
		if err != nil {
			return err
		}
		replies = append(replies, own...)
	}
	return writeCopy(m.counted[0], dir, m.Record, m.Rows, replies)
}
