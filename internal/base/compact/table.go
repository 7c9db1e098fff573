// Package compact holds millions of small records in little memory, and in a few
// large allocations without pointers, which the garbage collector need not read.
package compact

import (
	"encoding/binary"
	"math/bits"
)

// maxFields bounds a table's field numbers.
const maxFields = 32

const (
	// Every field is read as eight bytes, so that many must follow the last.
	slack = 8
	// Short of a power of two, so that the slack does not cost another page.
	chunkRows = 4096 - slack
	firstRows = 16
)

// Table is a list of rows of whole numbers, whose fields F counts from zero. A
// field takes as many bytes as its largest value needs: none while all are zero,
// and eight if one is negative. The zero Table is empty and ready. It is safe for
// concurrent use while nothing writes to it.
type Table[F ~uint8] struct {
	chunks []*chunk
	rows   int
}

type chunk struct {
	data          []byte
	stride, room  int
	offset, width [maxFields]uint8
}

// Row is one row of a table. It stays good as the table grows.
type Row[F ~uint8] struct {
	chunk *chunk
	index int
}

// Len is the number of rows.
func (t *Table[F]) Len() int { return t.rows }

// Add appends a row of zeros.
func (t *Table[F]) Add() Row[F] {
	switch n, at := len(t.chunks), t.rows%chunkRows; {
	case n == 0:
		t.chunks = append(t.chunks, newChunk([maxFields]uint8{}, firstRows))
	case at == 0:
		t.chunks = append(t.chunks, newChunk(t.chunks[n-1].width, chunkRows))
	case at == t.chunks[n-1].room:
		last := t.chunks[n-1]
		last.repack(last.width, min(4*at, chunkRows))
	}
	t.rows++
	return t.Row(t.rows - 1)
}

// Row returns the ith row.
func (t *Table[F]) Row(i int) Row[F] {
	if uint(i) >= uint(t.rows) {
		panic("compact: no such row")
	}
	return Row[F]{t.chunks[uint(i)/chunkRows], int(uint(i) % chunkRows)}
}

// Uint reads a field.
func (r Row[F]) Uint(f F) uint64 {
	c := r.chunk
	return binary.LittleEndian.Uint64(c.data[r.index*c.stride+int(c.offset[f]):]) & masks[c.width[f]]
}

// Int reads a field.
func (r Row[F]) Int(f F) int { return int(r.Uint(f)) }

// Set writes a field.
func (r Row[F]) Set(f F, value int) { r.chunk.set(r.index, uint8(f), uint64(value)) }

// SetUint writes a field.
func (r Row[F]) SetUint(f F, value uint64) { r.chunk.set(r.index, uint8(f), value) }

// masks is by width. Its length spares a bounds check.
var masks = [256]uint64{0, 1<<8 - 1, 1<<16 - 1, 1<<24 - 1, 1<<32 - 1, 1<<40 - 1, 1<<48 - 1, 1<<56 - 1, 1<<64 - 1}

func (c *chunk) set(row int, field uint8, value uint64) {
	if value > masks[c.width[field]] {
		width := c.width
		width[field] = uint8(bits.Len64(value)+7) / 8
		c.repack(width, c.room)
	}
	at := c.data[row*c.stride+int(c.offset[field]):]
	binary.LittleEndian.PutUint64(at, binary.LittleEndian.Uint64(at)&^masks[c.width[field]]|value)
}

func newChunk(width [maxFields]uint8, room int) *chunk {
	c := &chunk{width: width, room: room}
	for f, w := range width {
		c.offset[f] = uint8(c.stride)
		c.stride += int(w)
	}
	c.data = make([]byte, room*c.stride+slack)
	return c
}

// repack makes room for more rows, or for one wider field.
func (c *chunk) repack(width [maxFields]uint8, room int) {
	wider, head := newChunk(width, room), c.stride
	for f := range width {
		if width[f] != c.width[f] {
			head = int(c.offset[f]) + int(c.width[f])
		}
	}
	for i := range c.room {
		from, to := c.data[i*c.stride:][:c.stride], wider.data[i*wider.stride:]
		copy(to, from[:head])
		copy(to[head+wider.stride-c.stride:], from[head:])
	}
	*c = *wider
}
