package rowtable

import (
	"fmt"
	"os"

	"github.com/tokentape/tokentape/internal/storage/tempfile"
)

const (
	spillBuffer = 256 << 10
	// Rows arrive as they finish and are read as they were scheduled, so a reader
	// moves back and forth among a few recent blocks.
	spillBlock   = 8 << 10
	cachedBlocks = 256
)

// spill is a growing run of bytes, of which only the end is in memory. If the
// temporary file cannot be made or is full, the rest stays there too: a run
// that has loaded a server is worth more than the memory.
type spill struct {
	file    *os.File
	written int64
	stuck   bool
	tail    []byte
	blocks  []block
	scratch []byte
}

type block struct {
	offset int64
	data   []byte
}

func (s *spill) size() int64 { return s.written + int64(len(s.tail)) }

// drain moves a full tail to the file. Call it between records, so that none is split.
func (s *spill) drain() {
	if len(s.tail) < spillBuffer || s.stuck {
		return
	}
	if s.file == nil {
		file, err := tempfile.New()
		if err != nil {
			s.stuck = true
			return
		}
		s.file = file
		s.blocks = make([]block, cachedBlocks)
	}
	_, err := s.file.WriteAt(s.tail, s.written)
	s.stuck = err != nil
	if !s.stuck {
		s.written, s.tail = s.size(), s.tail[:0]
	}
}

// read returns a record, which is good until the next call.
func (s *spill) read(offset int64, size int) ([]byte, error) {
	if offset >= s.written {
		return s.tail[offset-s.written:][:size], nil
	}
	var err error
	s.scratch, err = s.load(s.scratch, offset, size)
	return s.scratch, err
}

// readNear is read for a small record whose neighbours will be wanted too.
func (s *spill) readNear(offset int64, size int) ([]byte, error) {
	number, within := offset/spillBlock, int(offset%spillBlock)
	if offset >= s.written || within+size > spillBlock {
		return s.read(offset, size)
	}
	b, start := &s.blocks[number%cachedBlocks], number*spillBlock
	if b.offset != start || len(b.data) < within+size {
		data, err := s.load(b.data, start, int(min(spillBlock, s.written-start)))
		if *b = (block{start, data}); err != nil {
			return nil, err
		}
	}
	return b.data[within:][:size], nil
}

func (s *spill) load(into []byte, offset int64, size int) ([]byte, error) {
	if cap(into) < size {
		into = make([]byte, size)
	}
	if _, err := s.file.ReadAt(into[:size], offset); err != nil {
		return nil, fmt.Errorf("reading the working copy of the run's rows: %w", err)
	}
	return into[:size], nil
}

func (s *spill) close() {
	if s.file != nil {
		_ = s.file.Close() // nothing in it is wanted any more
	}
	*s = spill{}
}
