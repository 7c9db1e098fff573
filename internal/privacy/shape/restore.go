package shape

import (
	"bytes"
	"iter"
	"strings"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
	"github.com/tokentape/tokentape/internal/base/keyset"
)

// A Restorer keeps an excerpt of a trace whole: an abridged text whose full form was
// left behind is spelled out where it first occurs. Show it the excerpt's bodies and
// replies with Keeps, then those left behind with Leaves, and then Restore the bodies.
type Restorer struct {
	spelled keyset.Set
	lacking map[uint64]string // the full form, once it is found
}

// Keeps notes a document of the excerpt. They must come in arrival order.
func (r *Restorer) Keeps(document []byte) {
	for hash, text := range texts(document) {
		if isNew := r.spelled.Add(hash); isNew && isAbridged(text) {
			if r.lacking == nil {
				r.lacking = map[uint64]string{}
			}
			r.lacking[hash] = ""
		}
	}
}

// Lacks reports whether the excerpt needs anything from the rest of the trace.
func (r *Restorer) Lacks() bool { return len(r.lacking) > 0 }

// Leaves takes from a document outside the excerpt what the excerpt lacks.
func (r *Restorer) Leaves(document []byte) {
	for hash, text := range texts(document) {
		if full, lacks := r.lacking[hash]; lacks && full == "" && !isAbridged(text) {
			r.lacking[hash] = strings.Clone(text)
		}
	}
}

// Restore returns the next body of the excerpt.
func (r *Restorer) Restore(body []byte) []byte {
	var changes []string
	for hash, text := range texts(body) {
		if full := r.lacking[hash]; full != "" && isAbridged(text) {
			changes = append(changes, `"`+text+`"`, `"`+full+`"`)
			delete(r.lacking, hash)
		}
	}
	if len(changes) == 0 {
		return body
	}
	return []byte(strings.NewReplacer(changes...).Replace(string(body)))
}

// texts yields the texts of a shape record's body or reply, with their last hashes.
func texts(document []byte) iter.Seq2[uint64, string] {
	return func(yield func(uint64, string) bool) {
		for part := range bytes.SplitSeq(document, []byte(`"`)) {
			if len(part) <= hashChars || part[0] < '0' || part[0] > '9' {
				continue
			}
			text := jsonscan.View(part)
			if hash, ok := lastHash(text); ok && !yield(hash, text) {
				return
			}
		}
	}
}
