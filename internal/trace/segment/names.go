// Package segment keeps a capture's records in a folder that replicas may share.
//
// Records go to an open JSONL segment, on which its writer holds a lock. Sealing
// renames it. Other encodings are copied from sealed segments in the background.
// All unfinished work shows in the names of files, so anyone can finish it.
package segment

import (
	"path/filepath"
	"regexp"

	"github.com/tokentape/tokentape/format"
)

const (
	openMark    = ".open"
	partialMark = ".partial" // made empty to order a copy, and then filled
)

var (
	extensions = map[format.Encoding]string{format.JSONL: ".jsonl", format.Zstd: ".jsonl.zst", format.Parquet: ".parquet"}
	pattern    = regexp.MustCompile(`^(\d{8}T\d{6}Z-[0-9a-f]{12}-\d{6,})(\.open)?(\.jsonl|\.jsonl\.zst|\.parquet)(\.partial)?$`)
)

// A name is that of one of a segment's files.
type name struct {
	stem          string // with the folder
	encoding      format.Encoding
	open, partial bool
}

func parseName(path string) (n name, ok bool) {
	dir, base := filepath.Split(path)
	m := pattern.FindStringSubmatch(base)
	if m == nil {
		return n, false
	}
	n = name{stem: dir + m[1], open: m[2] != "", partial: m[4] != ""}
	for encoding, extension := range extensions {
		if extension == m[3] {
			n.encoding = encoding
		}
	}
	return n, true
}

func (n name) path() string {
	path := n.stem
	if n.open {
		path += openMark
	}
	path += extensions[n.encoding]
	if n.partial {
		path += partialMark
	}
	return path
}

func (n name) sealed() name { return name{stem: n.stem, encoding: n.encoding} }

// IsOpen reports whether path names a segment that has not been sealed.
func IsOpen(path string) bool {
	n, _ := parseName(path)
	return n.open
}

// Successors lists where the records of a segment may be once its file is gone.
func Successors(path string) []string {
	n, ok := parseName(path)
	if !ok {
		return nil
	}
	return []string{n.sealed().path(), name{stem: n.stem, encoding: format.Parquet}.path()}
}

// Originals lists the sealed files from which the one at path may have been copied.
func Originals(path string) (paths []string) {
	n, ok := parseName(path)
	for _, encoding := range []format.Encoding{format.JSONL, format.Zstd} {
		if !ok || n != n.sealed() || encoding == n.encoding {
			break
		}
		paths = append(paths, name{stem: n.stem, encoding: encoding}.path())
	}
	return paths
}
