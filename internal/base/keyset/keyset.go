// Package keyset holds millions of hashes in about 14 bytes each, half of what a
// map takes, and grows in small steps.
package keyset

// Set is a set of keys whose bits look random. The zero value is empty.
type Set struct {
	parts [256]part // by a key's top byte
	zero  bool      // the key that marks a free slot
}

type part struct {
	slots []uint64
	used  int
}

// Has reports whether a key is in the set.
func (s *Set) Has(key uint64) bool {
	if key == 0 {
		return s.zero
	}
	p := &s.parts[key>>56]
	return p.used > 0 && *p.slot(key) == key
}

// Add puts a key in the set, and reports whether it is new.
func (s *Set) Add(key uint64) (isNew bool) {
	if key == 0 {
		isNew, s.zero = !s.zero, true
		return isNew
	}
	p := &s.parts[key>>56]
	if 4*p.used >= 3*len(p.slots) {
		p.grow()
	}
	slot := p.slot(key)
	if isNew = *slot == 0; isNew {
		*slot = key
		p.used++
	}
	return isNew
}

// slot is where a key is, or would go.
func (p *part) slot(key uint64) *uint64 {
	i := int(key & (1<<32 - 1) * uint64(len(p.slots)) >> 32)
	for p.slots[i] != key && p.slots[i] != 0 {
		if i++; i == len(p.slots) {
			i = 0
		}
	}
	return &p.slots[i]
}

func (p *part) grow() {
	old := p.slots
	p.slots = make([]uint64, max(8, len(old)*3/2))
	for _, key := range old {
		if key != 0 {
			*p.slot(key) = key
		}
	}
}
