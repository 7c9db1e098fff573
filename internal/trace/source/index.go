package source

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/google/uuid"

	"github.com/tokentape/tokentape/internal/base/compact"
)

// An entry says where a record is.
type entryField uint8

const (
	entryOffset entryField = iota // in the spool
	entrySize
	entryFile // if it was imported: its place in Trace.files, plus one
	entryNumber
	// Only while the trace is read.
	entryArrival
	entryIDHigh
	entryIDLow
)

type entry = compact.Row[entryField]

func setID(e entry, id uuid.UUID) {
	e.SetUint(entryIDHigh, binary.BigEndian.Uint64(id[:]))
	e.SetUint(entryIDLow, binary.BigEndian.Uint64(id[8:]))
}

func idOf(e entry) [2]uint64 { return [2]uint64{e.Uint(entryIDHigh), e.Uint(entryIDLow)} }

// intake lists the records in the order read, and which of them count.
type intake struct {
	entries  compact.Table[entryField]
	byID     *compact.Index[[2]uint64]
	admitted []int32
}

func newIntake() *intake {
	in := new(intake)
	in.byID = compact.NewIndex(func(i int) [2]uint64 { return idOf(in.entries.Row(i)) })
	return in
}

func (in *intake) has(id uuid.UUID) bool {
	_, found := in.byID.Find([2]uint64{binary.BigEndian.Uint64(id[:]), binary.BigEndian.Uint64(id[8:])})
	return found
}

// admit makes the ith entry count, unless one with its id does.
func (in *intake) admit(i int) {
	if _, twice := in.byID.Find(idOf(in.entries.Row(i))); !twice {
		in.byID.Put(i)
		in.admitted = append(in.admitted, int32(i))
	}
}

// index returns the entries that count, in order of arrival and then of reading.
func (in *intake) index() *compact.Table[entryField] {
	slices.SortFunc(in.admitted, func(a, b int32) int {
		return cmp.Or(cmp.Compare(int64(in.entries.Row(int(a)).Uint(entryArrival)), int64(in.entries.Row(int(b)).Uint(entryArrival))), cmp.Compare(a, b))
	})
	index := new(compact.Table[entryField])
	for _, i := range in.admitted {
		from, to := in.entries.Row(int(i)), index.Add()
		for f := range entryArrival {
			to.SetUint(f, from.Uint(f))
		}
	}
	return index
}
