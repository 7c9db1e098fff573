package rowtable

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/tokentape/tokentape/replay/result"
)

// These list the fields of a row by type, apart from its id, its schedule and its gaps.
func numbers(r *result.Row) [7]*int {
	return [...]*int{&r.Copy, &r.Pass, &r.Repeat, &r.Session, &r.PlannedPrompt, &r.PlannedOutput, &r.Replies}
}

func names(r *result.Row) [10]*string {
	return [...]*string{&r.API, &r.Model, &r.Class, &r.Result, &r.Error, &r.FinishReason, &r.ExpectedCache, &r.ObservedCache, &r.History, &r.Source}
}

func flags(r *result.Row) [6]*bool {
	return [...]*bool{&r.Stream, &r.OutputEstimated, &r.Constrained, &r.Clipped, &r.Lumped, &r.TPOTEstimated}
}

func counts(r *result.Row) [9]**int {
	return [...]**int{
		&r.Status, &r.PromptTokens, &r.OutputTokens, &r.CachedTokens, &r.ExpectedCached, &r.AllowedCached,
		&r.RecordedPrompt, &r.RecordedOutput, &r.RecordedCached,
	}
}

func times(r *result.Row) [8]**float64 {
	return [...]**float64{&r.Sent, &r.Wait, &r.TTFT, &r.FirstAnswer, &r.E2E, &r.TPOT, &r.RecordedTTFT, &r.RecordedE2E}
}

// unpacked is a row with room for what it points to, so that a pass over a table
// allocates nothing.
type unpacked struct {
	result.Row
	countCells [9]int
	timeCells  [8]float64
	overlapped bool
	gaps       gapsPlace
}

type gapsPlace struct{ offset, count int }

// dictionary numbers the few names that rows hold.
type dictionary struct {
	numbers map[string]int
	names   []string
}

func (d *dictionary) number(name string) int {
	n, known := d.numbers[name]
	if !known {
		n, d.names = len(d.names), append(d.names, name)
		d.numbers[name] = n
	}
	return n
}

var byteOrder = binary.LittleEndian

// bits are a row's flags, and which of its optional fields it has.
type bits struct {
	value uint32
	used  uint8
}

func (b *bits) put(on bool) bool {
	if on {
		b.value |= 1 << b.used
	}
	b.used++
	return on
}

func (b *bits) next() bool {
	on := b.value&1 != 0
	b.value >>= 1
	return on
}

func pack(out []byte, r *result.Row, gaps gapsPlace, d *dictionary) []byte {
	var b bits
	start := len(out)
	out = append(byteOrder.AppendUint32(out, 0), r.ID[:]...)
	out = byteOrder.AppendUint64(out, math.Float64bits(r.Scheduled))
	for _, t := range times(r) {
		if b.put(*t != nil) {
			out = byteOrder.AppendUint64(out, math.Float64bits(**t))
		}
	}
	for _, n := range counts(r) {
		if b.put(*n != nil) {
			out = binary.AppendUvarint(out, uint64(**n))
		}
	}
	for _, n := range numbers(r) {
		out = binary.AppendUvarint(out, uint64(*n))
	}
	for _, name := range names(r) {
		out = binary.AppendUvarint(out, uint64(d.number(*name)))
	}
	for _, flag := range flags(r) {
		b.put(*flag)
	}
	if b.put(r.Overlapped != nil) {
		b.put(*r.Overlapped)
	}
	byteOrder.PutUint32(out[start:], b.value)
	return binary.AppendUvarint(binary.AppendUvarint(out, uint64(gaps.offset)), uint64(gaps.count))
}

// unpack sets every field but the gaps.
func (u *unpacked) unpack(in []byte, d *dictionary) {
	b := bits{value: byteOrder.Uint32(in)}
	copy(u.ID[:], in[4:])
	u.Scheduled = math.Float64frombits(byteOrder.Uint64(in[20:]))
	at := 28
	for i, t := range times(&u.Row) {
		if *t = nil; b.next() {
			u.timeCells[i], *t = math.Float64frombits(byteOrder.Uint64(in[at:])), &u.timeCells[i]
			at += 8
		}
	}
	for i, n := range counts(&u.Row) {
		if *n = nil; b.next() {
			u.countCells[i], at = varint(in, at)
			*n = &u.countCells[i]
		}
	}
	for _, n := range numbers(&u.Row) {
		*n, at = varint(in, at)
	}
	for _, name := range names(&u.Row) {
		var n int
		n, at = varint(in, at)
		*name = d.names[n]
	}
	for _, flag := range flags(&u.Row) {
		*flag = b.next()
	}
	if u.Overlapped = nil; b.next() {
		u.overlapped, u.Overlapped = b.next(), &u.overlapped
	}
	u.gaps.offset, at = varint(in, at)
	u.gaps.count, _ = varint(in, at)
}

// varint is binary.Uvarint for bytes that we wrote ourselves, small enough to be inlined.
func varint(in []byte, at int) (value, next int) {
	for shift := 0; ; shift += 7 {
		c := in[at]
		at++
		if value |= int(c&0x7f) << shift; c < 0x80 {
			return value, at
		}
	}
}

const gapSize = 4

func packGaps(out []byte, gaps []float32) []byte {
	out = slices.Grow(out, gapSize*len(gaps))
	for _, gap := range gaps {
		out = byteOrder.AppendUint32(out, math.Float32bits(gap))
	}
	return out
}

func unpackGaps(gaps []float32, in []byte) []float32 {
	gaps = slices.Grow(gaps[:0], len(in)/gapSize)[:len(in)/gapSize]
	for i := range gaps {
		gaps[i] = math.Float32frombits(byteOrder.Uint32(in[gapSize*i:]))
	}
	return gaps
}
