// Package textfile turns files, as editors and shells save them, into UTF-8.
// It imports nothing of ours, so any package may use it.
package textfile

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Mark is the byte-order mark. Files that were joined can have one before any line.
const Mark = "\uFEFF"

// decoder follows a byte-order mark, and drops it. Without one, bytes pass unchanged.
func decoder() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// NewReader decodes a stream. It repeats the stream's first error.
func NewReader(r io.Reader) io.Reader {
	buffered := bufio.NewReaderSize(r, 64<<10) // the decoder asks for little at a time
	return transform.NewReader(buffered, decoder())
}

// Decode decodes bytes in memory.
func Decode(saved []byte) []byte {
	text, _, _ := transform.Bytes(decoder(), saved) // bad UTF-16 is replaced, not refused
	return text
}

// Read returns a whole file, decoded.
func Read(path string) ([]byte, error) {
	saved, err := os.ReadFile(path)
	return Decode(saved), err
}

// Lines returns a file's lines, whichever line ending an editor gave it. An
// older encoding is an error, since it cannot be told which.
func Lines(path string) ([]string, error) {
	text, err := Read(path)
	if err != nil {
		return nil, err
	}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n", Mark, "").Replace(string(text)), "\n")
	for i, line := range lines {
		if !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return nil, fmt.Errorf("%s line %d: this is not UTF-8; save the file as UTF-8", path, i+1)
		}
	}
	return lines, nil
}
