// Package rowtable holds a run's rows, on disk once there are many.
package rowtable

import (
	"bytes"
	"errors"
	"iter"
	"sync"

	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/replay/result"
)

// Table holds a run's rows by index. Beyond a small size they are in temporary
// files, and cost 8 bytes of memory each. It is safe for concurrent use.
//
// After a failure to read it yields no more rows, so check Err before trusting
// anything computed from it.
type Table struct {
	mu     sync.Mutex
	index  []*[indexPage]place
	length int
	names  dictionary
	// Gaps are most of the bytes and few figures need them, so they are kept apart.
	fields, gaps spill
	err          error
}

// In pages, so that growing never copies the index while requests are being timed.
const indexPage = 1024

// place is the offset and size of a row's packed fields, or zero if there is no row.
type place uint64

const sizeBits = 16

// New returns a table of some rows. The caller closes it.
func New(rows ...*result.Row) *Table {
	t := &Table{names: dictionary{numbers: map[string]int{}}}
	for _, row := range rows {
		t.Append(row)
	}
	return t
}

// Put keeps a copy of a row at an index, in place of any that is there.
func (t *Table) Put(i int, row *result.Row) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.put(i, row)
}

// Append keeps a copy of a row after the last.
func (t *Table) Append(row *result.Row) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.put(t.length, row)
}

func (t *Table) put(i int, row *result.Row) {
	if t.err != nil {
		return
	}
	gaps, start := gapsPlace{int(t.gaps.size()), len(row.Gaps)}, len(t.gaps.tail)
	t.gaps.tail = packGaps(t.gaps.tail, row.Gaps)
	if gaps.count > 0 && t.place(i) != 0 {
		var old unpacked
		if t.load(i, &old, WithoutGaps) && old.gaps.count == gaps.count && bytes.Equal(t.packedGaps(old.gaps), t.gaps.tail[start:]) {
			gaps, t.gaps.tail = old.gaps, t.gaps.tail[:start]
		}
	}
	t.gaps.drain()
	t.putFields(i, row, gaps)
}

func (t *Table) putFields(i int, row *result.Row, gaps gapsPlace) {
	for len(t.index) <= i/indexPage {
		t.index = append(t.index, new([indexPage]place))
	}
	offset := t.fields.size()
	t.fields.tail = pack(t.fields.tail, row, gaps, &t.names)
	t.index[i/indexPage][i%indexPage] = place(offset<<sizeBits | (t.fields.size() - offset))
	t.length = max(t.length, i+1)
	t.fields.drain()
}

// Amend changes the row at an index, if there is one. It is several times
// cheaper than Row and Put, because the gaps are neither shown nor changed.
// The function may use the table, but not to write to the same index.
func (t *Table) Amend(i int, change func(*result.Row)) {
	var u unpacked
	if !t.get(i, &u, WithoutGaps) {
		return
	}
	change(&u.Row)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err == nil {
		t.putFields(i, &u.Row, u.gaps)
	}
}

// Truncate drops the rows from an index on.
func (t *Table) Truncate(n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for ; t.length > n && t.err == nil; t.length-- {
		t.index[(t.length-1)/indexPage][(t.length-1)%indexPage] = 0
	}
}

// Keep leaves only the rows at some indexes, in that order. Their fields are
// written again, so that a pass still reads straight through the file.
func (t *Table) Keep(indexes []int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	old := &Table{index: t.index, length: t.length, names: t.names, fields: t.fields, err: t.err}
	defer old.Close()
	t.index, t.length, t.fields = nil, 0, spill{}
	var u unpacked
	for to, from := range indexes {
		if old.load(from, &u, WithoutGaps) {
			t.putFields(to, &u.Row, u.gaps)
		}
	}
	t.err = old.err
}

// Len is one more than the greatest index, whether or not every index has a row.
func (t *Table) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.length
}

// Row returns a copy of the row at an index, or nil if there is none.
func (t *Table) Row(i int) *result.Row { return t.Cursor(WithGaps).Row(i) }

// All yields a copy of each row with its index, in order.
func (t *Table) All() iter.Seq2[int, *result.Row] {
	return func(yield func(int, *result.Row) bool) {
		for i := range t.Len() {
			if row := t.Row(i); row != nil && !yield(i, row) {
				return
			}
		}
	}
}

// Detail is how much of a row is read.
type Detail bool

// Details.
const (
	WithGaps    Detail = true
	WithoutGaps Detail = false
)

// DetailFor is how much must be read for some metrics.
func DetailFor(metrics ...*metric.Metric) Detail {
	for _, m := range metrics {
		if m.NeedsGaps {
			return WithGaps
		}
	}
	return WithoutGaps
}

// Scan is All without the copies: a row, and all that it points to, is good only
// until the next.
func (t *Table) Scan(detail Detail) iter.Seq[*result.Row] {
	return func(yield func(*result.Row) bool) {
		c := t.Cursor(detail)
		for i := range t.Len() {
			if row := c.Row(i); row != nil && !yield(row) {
				return
			}
		}
	}
}

// Cursor reads rows in any order, each into the memory of the one before.
type Cursor struct {
	table  *Table
	detail Detail
	last   unpacked
}

// Cursor returns a new cursor, for one goroutine.
func (t *Table) Cursor(detail Detail) *Cursor { return &Cursor{table: t, detail: detail} }

// Row returns the row at an index, or nil if there is none.
func (c *Cursor) Row(i int) *result.Row {
	if !c.table.get(i, &c.last, c.detail) {
		return nil
	}
	return &c.last.Row
}

func (t *Table) get(i int, into *unpacked, detail Detail) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.load(i, into, detail)
}

func (t *Table) place(i int) place {
	if i < 0 || i >= t.length || t.err != nil {
		return 0
	}
	return t.index[i/indexPage][i%indexPage]
}

func (t *Table) load(i int, into *unpacked, detail Detail) bool {
	p := t.place(i)
	if p == 0 {
		return false
	}
	var packed []byte
	if packed, t.err = t.fields.readNear(int64(p>>sizeBits), int(p&(1<<sizeBits-1))); t.err != nil {
		return false
	}
	if into.unpack(packed, &t.names); detail == WithGaps {
		into.Gaps = unpackGaps(into.Gaps, t.packedGaps(into.gaps))
	}
	return t.err == nil
}

func (t *Table) packedGaps(p gapsPlace) (packed []byte) {
	if p.count > 0 {
		packed, t.err = t.gaps.read(int64(p.offset), gapSize*p.count)
	}
	return packed
}

// Repeats is one more than the greatest repeat of any row.
func (t *Table) Repeats() (n int) {
	for r := range t.Scan(WithoutGaps) {
		n = max(n, r.Repeat+1)
	}
	return n
}

// Err returns the first failure.
func (t *Table) Err() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.err
}

// Close gives back the table's files. A nil table has none.
func (t *Table) Close() {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.fields.close()
	t.gaps.close()
	if t.index = nil; t.err == nil {
		t.err = errors.New("the run's rows were used after they were closed")
	}
}
