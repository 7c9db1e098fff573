package review

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/tokentape/tokentape/internal/storage/textfile"
)

const preamble = `# Each distinct text of the trace, once. Delete the texts that may stay, so that
# only those you reject are left, each with its "==" line. Then give this file to
# "tokentape corpus --exclude", which leaves out every request that holds one.
`

// Writer writes a review file.
type Writer struct {
	w    io.Writer
	seen map[string]bool
}

// NewWriter starts a review file.
func NewWriter(w io.Writer) (*Writer, error) {
	_, err := io.WriteString(w, preamble)
	return &Writer{w: w, seen: map[string]bool{}}, err
}

// Count is the number of texts written.
func (w *Writer) Count() int { return len(w.seen) }

// Add writes a text, unless it has been written before.
func (w *Writer) Add(text string) error {
	id := ID(text)
	if w.seen[id] {
		return nil
	}
	w.seen[id] = true
	lines := strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
	var b strings.Builder
	fmt.Fprintf(&b, "\n== %s lines=%d\n", id, len(lines))
	for _, line := range lines {
		// The bar keeps a text from passing for an id line.
		b.WriteString("| ")
		for _, r := range line {
			// What is invisible would escape the reader, or act on the terminal.
			if r != '\t' && !unicode.IsGraphic(r) {
				fmt.Fprintf(&b, "<%U>", r)
			} else {
				b.WriteRune(r)
			}
		}
		b.WriteByte('\n')
	}
	_, err := io.WriteString(w.w, b.String())
	return err
}

// ReadIDs returns the ids that are left in a review file. A plain list of ids,
// one a line, will do too.
func ReadIDs(path string) (map[string]bool, error) {
	lines, err := textfile.Lines(path)
	if err != nil {
		return nil, err
	}
	idLine := regexp.MustCompile(`^(?:==\s*)?([0-9a-f]{16})(?:\s+lines=(\d+))?$`)
	ids, room := map[string]bool{}, 0
	for i, line := range lines {
		line = strings.TrimSpace(line)
		switch {
		case line == "", line[0] == '#':
		case line[0] == '|':
			// A text that lost its id would otherwise stay in the corpus unnoticed.
			room--
			if room < 0 {
				return nil, fmt.Errorf(`%s line %d: this text has lost its "==" line; put that back, or delete the text too`, path, i+1)
			}
		default:
			m := idLine.FindStringSubmatch(strings.ToLower(line))
			if m == nil {
				return nil, fmt.Errorf(`%s line %d: expected "== ID" or "| text", as 'tokentape audit --review' writes them`, path, i+1)
			}
			ids[m[1]] = true
			room, _ = strconv.Atoi(m[2])
		}
	}
	return ids, nil
}
