// Package scratch keeps bytes that are too many for memory in a temporary file that
// only this process can read: the file has no name, and its key is stored nowhere.
package scratch

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/tokentape/tokentape/internal/storage/tempfile"
)

// held is how many bytes stay in memory. With fewer, no file is made.
const held = 4 << 20

// File is a growing run of bytes. Its zero value is empty and ready. Reading is
// safe for concurrent use while nothing is written.
type File struct {
	file   *os.File
	cipher cipher.Block
	stored int64  // in the file
	tail   []byte // the rest
	err    error
}

// Size is the number of bytes written.
func (f *File) Size() int64 { return f.stored + int64(len(f.tail)) }

// Write appends. After an error, the File is of no more use.
func (f *File) Write(p []byte) (n int, err error) {
	for n < len(p) && f.err == nil {
		if len(f.tail) == held {
			if err := f.store(); err != nil {
				f.err = fmt.Errorf("cannot keep a working copy of the trace (set TMPDIR to a folder with room for it uncompressed): %w", err)
			}
			continue
		}
		part := p[n:min(len(p), n+held-len(f.tail))]
		if need := len(f.tail) + len(part); need > cap(f.tail) {
			f.tail = append(make([]byte, 0, min(4*need, held)), f.tail...)
		}
		f.tail, n = append(f.tail, part...), n+len(part)
	}
	return n, f.err
}

func (f *File) store() error {
	if f.file == nil {
		if err := f.create(); err != nil {
			return err
		}
	}
	f.crypt(f.tail, f.stored)
	n, err := f.file.Write(f.tail)
	f.stored, f.tail = f.stored+int64(n), f.tail[:0]
	return err
}

func (f *File) create() (err error) {
	key := make([]byte, 16)
	_, _ = rand.Read(key) // it never fails
	if f.cipher, err = aes.NewCipher(key); err != nil {
		return err
	}
	f.file, err = tempfile.New()
	return err
}

// crypt encrypts or decrypts the bytes at an offset. Each offset is written once,
// so it can serve as the counter.
func (f *File) crypt(p []byte, offset int64) {
	var counter [aes.BlockSize]byte
	binary.BigEndian.PutUint64(counter[8:], uint64(offset/aes.BlockSize))
	stream := cipher.NewCTR(f.cipher, counter[:])
	before := counter[:offset%aes.BlockSize]
	stream.XORKeyStream(before, before)
	stream.XORKeyStream(p, p)
}

// ReadAt implements io.ReaderAt.
func (f *File) ReadAt(p []byte, offset int64) (n int, err error) {
	if f.err != nil {
		return 0, f.err
	}
	if offset < f.stored {
		n = int(min(int64(len(p)), f.stored-offset))
		if _, err := f.file.ReadAt(p[:n], offset); err != nil {
			return 0, fmt.Errorf("reading the working copy of the trace: %w", err)
		}
		f.crypt(p[:n], offset)
	}
	if n < len(p) {
		n += copy(p[n:], f.tail[min(offset+int64(n), f.Size())-f.stored:])
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// Close frees the file. It may be called twice.
func (f *File) Close() error {
	if f.file == nil {
		return nil
	}
	err := f.file.Close()
	if errors.Is(err, os.ErrClosed) {
		return nil
	}
	return err
}
