package foreign

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/tokentape/tokentape/format"
)

// blockSize finds the tokens that one id stands for, in formats that do not
// state it. Each row has an id for every block, the partial one included, and so
// narrows the range.
type blockSize struct {
	usual       int
	least, most int
	size        int
	line        int // the last to narrow the range

	// Under a size that was given.
	misfits, tokens, ids int
}

func newBlockSize(f *File, usual int) *blockSize {
	f.uses(blockSizeFlag)
	b := &blockSize{usual: usual, least: 1, most: math.MaxInt}
	if given := f.options.HashBlockSize; given > 0 {
		b.usual, b.least, b.most = given, given, given
	}
	f.atEnd = func() error { return b.choose(f) }
	return b
}

// prefix reads a row's ids, if it has any.
func (b *blockSize) prefix(r *row, tokens int) *format.Prefix {
	ids := r.ids("hash_ids", 10)
	if len(ids) == 0 || tokens == 0 {
		return nil
	}
	least, most := (tokens+len(ids)-1)/len(ids), math.MaxInt
	if len(ids) > 1 {
		most = (tokens - 1) / (len(ids) - 1)
	}
	switch {
	case r.file.options.HashBlockSize > 0:
		b.tokens, b.ids = b.tokens+tokens, b.ids+len(ids)
		// Some writers drop the partial block.
		if len(ids) != tokens/b.usual && (b.usual < least || most < b.usual) {
			b.misfits++
		}
	case max(least, b.least) > min(most, b.most):
		size := min(max(b.usual, b.least), b.most)
		r.fail("%d tokens in blocks of %d need %d hash_ids, not %d, and no other size fits every row so far; "+
			"if the ids leave out partial blocks, or stand for uneven numbers of tokens, give the usual size with --hash-block-size N",
			tokens, size, (tokens+size-1)/size, len(ids))
	case least > b.least || most < b.most:
		b.least, b.most, b.line = max(least, b.least), min(most, b.most), r.line
	}
	return &format.Prefix{IDs: ids}
}

func (b *blockSize) choose(f *File) error {
	if b.misfits > 0 {
		f.note(fmt.Sprintf("in %d requests the hash_ids do not fit blocks of %d tokens, and are cut or followed by text that nothing shares, "+
			"so prefix reuse is approximate; an id stands for %.0f tokens on average", b.misfits, b.usual, float64(b.tokens)/float64(b.ids)))
	}
	power := 1 << bits.Len(uint(b.least-1))
	switch {
	case b.least <= b.usual && b.usual <= b.most:
		b.size = b.usual
		return nil
	case b.least == b.most:
		b.size = b.least
	case power <= b.most && b.most < 2*power:
		b.size = power
	case b.most == math.MaxInt:
		return fmt.Errorf("line %d: one of the hash_ids may stand for %d tokens or more; %s", b.line, b.least, settle("--hash-block-size N"))
	default:
		return fmt.Errorf("line %d: one of the hash_ids may stand for %d to %d tokens; %s", b.line, b.least, b.most, settle("--hash-block-size N"))
	}
	note := fmt.Sprintf("its hash_ids fit blocks of %d tokens, not the %d of %s, and are read so", b.size, b.usual, f.Format)
	if f.options.TimeUnit == 0 {
		note += "; if its times differ too, pass --time-unit"
	}
	f.note(note)
	return nil
}

func (b *blockSize) finish(rec *format.Record) {
	if rec.Prefix != nil {
		rec.Prefix.BlockSize = b.size
	}
}
