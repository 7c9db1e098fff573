package compact

import "hash/maphash"

// Index finds rows by a key that they hold themselves, at some eight bytes a row.
// A row's key must not change while the index leads to it.
type Index[K comparable] struct {
	keyOf func(row int) K
	seed  maphash.Seed
	// Open addressing. A slot has its row plus one in the low bits, and in those
	// that the rows leave free a part of the hash, which spares most looks at a key.
	slots   []uint32
	rowBits uint32 // a mask
	used    int
}

// NewIndex returns an empty index over the rows whose keys keyOf tells.
func NewIndex[K comparable](keyOf func(row int) K) *Index[K] {
	return &Index[K]{keyOf: keyOf, seed: maphash.MakeSeed(), slots: make([]uint32, 16), rowBits: 1<<16 - 1}
}

// Find returns the row that has a key.
func (x *Index[K]) Find(key K) (row int, found bool) {
	slot, _ := x.probe(key)
	return x.rowIn(*slot), *slot != 0
}

// Put makes a row the one that its key finds.
func (x *Index[K]) Put(row int) {
	for uint32(row) >= x.rowBits {
		x.widen()
	}
	if 4*x.used >= 3*len(x.slots) {
		x.grow()
	}
	slot, tag := x.probe(x.keyOf(row))
	if *slot == 0 {
		x.used++
	}
	*slot = tag | uint32(row+1)
}

func (x *Index[K]) rowIn(slot uint32) int { return int(slot&x.rowBits) - 1 }

// probe returns the slot that has a key, or the empty one that would.
func (x *Index[K]) probe(key K) (slot *uint32, tag uint32) {
	hash := maphash.Comparable(x.seed, key)
	tag = uint32(hash>>32) &^ x.rowBits
	for i := uint32(hash); ; i++ {
		slot = &x.slots[i&uint32(len(x.slots)-1)]
		if *slot == 0 || *slot&^x.rowBits == tag && x.keyOf(x.rowIn(*slot)) == key {
			return slot, tag
		}
	}
}

// widen gives the rows two more bits of each slot.
func (x *Index[K]) widen() {
	taken := (x.rowBits<<2 | 3) &^ x.rowBits
	if taken == 0 {
		panic("compact: too many rows")
	}
	for i := range x.slots {
		x.slots[i] &^= taken
	}
	x.rowBits |= taken
}

func (x *Index[K]) grow() {
	old := x.slots
	x.slots = make([]uint32, 2*len(old))
	for _, entry := range old {
		if entry != 0 {
			slot, _ := x.probe(x.keyOf(x.rowIn(entry)))
			*slot = entry
		}
	}
}

// Map is a map from hashes to numbers, in about half the memory of Go's.
type Map struct {
	entries Table[mapField]
	index   *Index[uint64]
}

type mapField uint8

const (
	mapKey mapField = iota
	mapValue
)

// NewMap returns an empty map.
func NewMap() *Map {
	m := new(Map)
	m.index = NewIndex(func(row int) uint64 { return m.entries.Row(row).Uint(mapKey) })
	return m
}

// Get returns a key's value.
func (m *Map) Get(key uint64) (value int, found bool) {
	if row, found := m.index.Find(key); found {
		return m.entries.Row(row).Int(mapValue), true
	}
	return 0, false
}

// Set gives a key a value.
func (m *Map) Set(key uint64, value int) {
	row, found := m.index.Find(key)
	if !found {
		row = m.entries.Len()
		m.entries.Add().SetUint(mapKey, key)
		m.index.Put(row)
	}
	m.entries.Row(row).Set(mapValue, value)
}
