package corpus

import "github.com/tokentape/tokentape/internal/base/keyset"

// Two texts that are 85% alike nearly always share one of their four smallest
// hashes, so only requests that do are compared.
const (
	indexedHashes = 4
	maxCompared   = 128
)

// distinct holds requests of which no two are duplicates.
type distinct struct {
	similarity float64
	identities keyset.Set
	byHash     map[uint64][]*candidate
}

func newDistinct(similarity float64) *distinct {
	return &distinct{similarity, keyset.Set{}, map[uint64][]*candidate{}}
}

func (c *candidate) keys() sketch { return c.conversation[:min(len(c.conversation), indexedHashes)] }

func (d *distinct) add(c *candidate) {
	d.identities.Add(c.identity)
	for _, key := range c.keys() {
		d.byHash[key] = append(d.byHash[key], c)
	}
}

func (d *distinct) holdsCopy(c *candidate) bool { return d.identities.Has(c.identity) }

// holdsNearCopy looks at other sessions only: a session's turns resemble each
// other by nature, and the cap on its share deals with that.
func (d *distinct) holdsNearCopy(c *candidate) bool {
	if d.similarity >= 1 {
		return false
	}
	for _, key := range c.keys() {
		others := d.byHash[key]
		for _, other := range others[max(0, len(others)-maxCompared):] {
			if other.session != c.session && other.model == c.model && other.constrained == c.constrained &&
				c.question.similarity(other.question) >= d.similarity &&
				c.conversation.similarity(other.conversation) >= d.similarity &&
				c.setting.similarity(other.setting) >= d.similarity {
				return true
			}
		}
	}
	return false
}
