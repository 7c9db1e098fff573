package share

import (
	"crypto/sha256"
	"encoding/hex"
	"io"

	"github.com/tokentape/tokentape/internal/storage"
)

// Manifest describes a shared file to whoever receives it. It is made from
// that file alone, so it names no source, path, date or key.
type Manifest struct {
	V         int            `json:"v"`
	Content   string         `json:"content_hash"` // of the file's bytes
	Requests  int            `json:"requests"`
	Modes     map[string]int `json:"modes"`
	DurationS float64        `json:"duration_s"`
	Models    int            `json:"models"`
	Sources   int            `json:"sources"`
	Dropped   []string       `json:"dropped"` // kinds of measurement
	Note      string         `json:"note"`
}

const note = "Pseudonymized: ids, hashes and stand-ins are under a key that was not kept, times are relative, " +
	"and models, sources and classes are aliases. Run 'tokentape audit' to see what the file still reveals."

// Manifest describes the records so far, which were written to a file.
func (s *Sharer) Manifest(written storage.File) (*Manifest, error) {
	file, err := written.Draft()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, file); err != nil {
		return nil, err
	}
	m := &Manifest{
		V: 1, Content: "sha256:" + hex.EncodeToString(sum.Sum(nil)), Modes: s.modes, DurationS: float64(s.latest) / 1e6,
		Models: s.counts["model"], Sources: s.counts["source"], Dropped: s.dropped, Note: note,
	}
	for _, n := range s.modes {
		m.Requests += n
	}
	return m, nil
}
