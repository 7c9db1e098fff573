package explain

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/workload"
)

// A place is where a client puts one of the leading texts of its prompts.
type place struct {
	class, model, role string
	ordinal            int
	behind             bool // an earlier text was new, so that the hashes say nothing of this one
}

// maxLeading is how many texts of a prompt have a place.
const maxLeading = 16

// A regularText is one that is new in request after request and always has about the
// same length: a fixed text with a clock or an id in it, or behind one.
type regularText struct {
	shortest, longest int // estimates
	first             int // request
}

type regularTexts map[place][]regularText

// has reports whether a text is like one that an earlier request had there.
func (t regularTexts) has(at place, estimate, request int) bool {
	return slices.ContainsFunc(t[at], func(r regularText) bool {
		return r.shortest <= estimate && estimate <= r.longest && r.first < request
	})
}

// sentPieces tells the pieces of text that earlier requests had.
type sentPieces []bool

func (s sentPieces) add(a *workload.Anatomy) {
	for i := len(a.Passages) - 1; i >= 0; i-- {
		for _, piece := range a.Passages[i].Pieces {
			s[piece.ID] = true
		}
	}
}

// stem is the estimated tokens at a text's start that were sent before.
func (s sentPieces) stem(p *workload.Passage) (tokens int) {
	for _, piece := range p.Pieces {
		if !s[piece.ID] {
			break
		}
		tokens += piece.Estimate
	}
	return tokens
}

// leading yields the index and place of each leading text that is new. Those of a
// conversation under way are its history, apart from system messages.
func (s sentPieces) leading(r *workload.Request, a *workload.Anatomy) func(func(int, place) bool) {
	return func(yield func(int, place) bool) {
		at := place{class: r.Class, model: r.Model}
		for i := range a.Passages {
			p := &a.Passages[i]
			if p.Role == workload.RoleTools {
				continue
			}
			if at.role = p.Role; at.ordinal >= maxLeading || p.Role != api.RoleSystem && earlierTurn(r) != workload.None {
				return
			}
			if !s[p.ID()] {
				if !yield(i, at) {
					return
				}
				at.behind = true
			}
			at.ordinal++
		}
	}
}

// sighting is a new text in a place.
type sighting struct{ estimate, stem, request int32 }

func findRegularTexts(w *workload.Workload) regularTexts {
	if w.MadeUp() {
		return nil // its lengths were chosen
	}
	seen, sent := map[place][]sighting{}, make(sentPieces, w.Pieces())
	var a workload.Anatomy
	for r := range w.Scan {
		if !r.HasRoles() || !r.Served() {
			continue
		}
		r.Dissect(&a)
		for i, at := range sent.leading(r, &a) {
			p := &a.Passages[i]
			stem := sent.stem(p)
			// A question of a fixed length is no evidence, and a salt of its own makes any text new.
			isQuestion := i == len(a.Passages)-1 && p.Role != api.RoleSystem
			if isQuestion || !at.behind && stem == 0 && (r.Fenced || p.Role != api.RoleSystem) {
				break
			}
			seen[at] = append(seen[at], sighting{int32(p.Estimate), int32(stem), int32(r.Index)})
		}
		sent.add(&a)
	}
	regular := regularTexts{}
	for at, sightings := range seen {
		regular[at] = peaks(at, sightings)
	}
	return regular
}

const (
	leastSightings = 4
	// An id's estimate varies by up to so many tokens.
	widestValue = 8
	// Prompts that differ by a clock part ways within so many tokens of each other.
	forkRange = 48
	maxPeaks  = 64
)

// peaks finds the lengths that far more texts have than those around them.
func peaks(at place, sightings []sighting) (found []regularText) {
	slices.SortFunc(sightings, func(a, b sighting) int { return cmp.Compare(a.estimate, b.estimate) })
	within := func(centre, radius int) []sighting {
		from := sort.Search(len(sightings), func(i int) bool { return int(sightings[i].estimate) >= centre-radius })
		to := sort.Search(len(sightings), func(i int) bool { return int(sightings[i].estimate) > centre+radius })
		return sightings[from:to]
	}
	var centres []int
	for _, s := range sightings {
		centres = append(centres, int(s.estimate))
	}
	centres = slices.Compact(centres)
	slices.SortStableFunc(centres, func(a, b int) int {
		return cmp.Or(len(within(b, 2))-len(within(a, 2)), len(within(b, 0))-len(within(a, 0)))
	})
	for _, centre := range centres[:min(len(centres), maxPeaks)] {
		if slices.ContainsFunc(found, func(r regularText) bool { return r.shortest <= centre && centre <= r.longest }) {
			continue
		}
		stem, radius := medianStem(within(centre, 1)), 1
		if at.role == api.RoleSystem {
			radius = min(widestValue, 2+(centre-stem)/100)
		}
		members := within(centre, radius)
		expected := 0.0
		for _, wider := range []int{3 * radius, max(3*radius, centre/4)} {
			around := len(within(centre, wider)) - len(members)
			expected = max(expected, float64(around*(2*radius+1))/float64(2*(wider-radius)))
		}
		if float64(len(members)) >= leastSightings+6*(expected+math.Sqrt(expected)) && partAlike(members, stem) {
			first := slices.MinFunc(members, func(a, b sighting) int { return cmp.Compare(a.request, b.request) })
			found = append(found, regularText{centre - 2*radius, centre + 2*radius, int(first.request)})
		}
	}
	return found
}

func medianStem(sightings []sighting) int {
	stems := make([]int32, len(sightings))
	for i, s := range sightings {
		stems[i] = s.stem
	}
	slices.Sort(stems)
	return int(stems[len(stems)/2])
}

// partAlike reports whether most texts part from earlier ones in about the same place.
// Texts that are put together from a pool of documents do not.
func partAlike(members []sighting, stem int) bool {
	near := 1 // the first has no earlier one
	for _, s := range members {
		if max(int(s.stem)-stem, stem-int(s.stem)) <= forkRange {
			near++
		}
	}
	return 4*near >= 3*len(members)
}
