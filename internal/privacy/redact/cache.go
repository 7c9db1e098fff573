package redact

import (
	"hash/maphash"
	"iter"
	"strings"
	"sync"
)

const generation = 1 << 16 // entries and findings

// cache remembers what was found in a text by the text's hash, so it holds none
// of the text. An entry that goes unused for two generations is forgotten.
type cache struct {
	seeds [2]maphash.Seed

	mu         sync.Mutex
	young, old map[[2]uint64][]Finding
	weight     int
}

func newCache() *cache {
	return &cache{seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, young: map[[2]uint64][]Finding{}}
}

// get returns scan(text). The caller must not change the result.
func (c *cache) get(text string, scan func(string) ([]Finding, error)) ([]Finding, error) {
	key := [2]uint64{maphash.Comparable(c.seeds[0], text), maphash.Comparable(c.seeds[1], text)}
	c.mu.Lock()
	found, young := c.young[key]
	before, old := c.old[key]
	c.mu.Unlock()
	switch {
	case young:
		return found, nil
	case old:
		found = before
	default:
		var err error
		if found, err = scan(text); err != nil {
			return nil, err
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.weight += 1 + len(found)
	if c.weight > generation {
		c.young, c.old, c.weight = map[[2]uint64][]Finding{}, c.young, 1+len(found)
	}
	c.young[key] = found
	return found, nil
}

// piece is a run of whole lines. It is scanned together with the text just
// before it, where its first value's label may be.
type piece struct{ context, start, end int }

const (
	minPiece     = 2 << 10
	maxPiece     = 16 << 10
	pieceContext = 128
)

// pieces cuts a text at lines that their own content chooses, so a prompt that
// grows, or changes in one place, has mostly the pieces that it had before. A
// user's pattern may span any number of lines, so with one the text stays whole.
func pieces(text string, whole bool) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		for start := 0; start < len(text); {
			end := len(text)
			if !whole {
				end = pieceEnd(text, start)
			}
			// Half a word could pass for a value, or hide that it is a stand-in.
			context := max(0, start-pieceContext)
			for limit := max(0, context-pieceContext); context > limit && text[context-1] > ' '; {
				context--
			}
			if !yield(piece{context, start, end}) {
				return
			}
			start = end
		}
	}
}

func pieceEnd(text string, start int) int {
	for checked, end := start, start+minPiece; end < len(text); {
		line := strings.IndexByte(text[end:], '\n')
		if line < 0 {
			break
		}
		end += line + 1
		if sum := tailSum(text[end-9 : end-1]); (sum%8 == 0 || end-start > maxPiece) && !continues(text, end) {
			// A private key is the one built-in value with several lines.
			keys := findPrivateKeys(text[checked:], end-checked)
			if len(keys) == 0 || checked+keys[len(keys)-1].End < end {
				return end
			}
			end = checked + keys[len(keys)-1].End
			checked = end
		}
	}
	return len(text)
}

func tailSum(tail string) (sum uint32) {
	for i := range len(tail) {
		sum = sum*31 + uint32(tail[i])
	}
	return sum
}
