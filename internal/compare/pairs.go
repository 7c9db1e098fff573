package compare

import (
	"bytes"
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/google/uuid"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/replay/result"
)

// key identifies a request in both runs.
type key struct {
	id         uuid.UUID
	copy, pass int32
}

func newKey(id uuid.UUID, copy, pass int) key { return key{id, int32(copy), int32(pass)} }

func (k key) compare(other key) int {
	if order := bytes.Compare(k.id[:], other.id[:]); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(k.copy, other.copy), cmp.Compare(k.pass, other.pass))
}

var markers = []string{trace.Cold, trace.Partial, trace.Warm}

// pairing is the requests that completed on both sides, in order of time. It holds
// only the indexes of their rows. Its arrays have the base first.
type pairing struct {
	pairs  []pair
	tables [2]*rowtable.Table
	// later leads from a completed row to the request's next one, in another repeat.
	later [2][]link
	// single is set if it holds one side alone, in the base's place.
	single bool

	classes, sources numbering
}

// numbering stands numbers in for the classes, or the sources, of the new side.
type numbering struct {
	numbers map[string]int32
	largest []string
}

func newNumbering(groups map[string]result.Group) numbering {
	return numbering{map[string]int32{}, evaluate.Largest(groups, func(g result.Group) int { return g.Scheduled })}
}

// of is never zero, which is the number of a name that no row has.
func (n numbering) of(name string) int32 {
	name = cmp.Or(name, result.Unnamed)
	if n.numbers[name] == 0 {
		n.numbers[name] = int32(len(n.numbers) + 1)
	}
	return n.numbers[name]
}

// listedGroups is how many classes, or sources, a comparison lists without a gate on them.
const listedGroups = 8

func (n numbering) listed() []string {
	if len(n.largest) < 2 {
		return nil
	}
	return n.largest[:min(len(n.largest), listedGroups)]
}

// covering tells the pairs that a figure is about.
func (p *pairing) covering(f Figure) func(pair) bool {
	marker, class, source := int8(slices.Index(markers, f.Cache)), p.classes.numbers[f.Class], p.sources.numbers[f.Source]
	return func(request pair) bool {
		return (f.Cache == "" || request.marker == marker) && (f.Class == "" || request.class == class) && (f.Source == "" || request.source == source)
	}
}

// link is a row's index plus one, so that zero is none.
type link int32

// pair is one request, over all repeats.
type pair struct {
	first  [2]link // of its completed rows
	had    [2]tries
	marker int8 // on the base side, so that lost hits show as slower warm requests

	class, source int32
}

// tries counts a request's repeats by what came of them.
type tries [other + 1]uint16

func (t tries) total() int {
	return int(t[completed]) + int(t[failed]) + int(t[skipped]) + int(t[other])
}

// riseFrom is by how much the share of the repeats with some outcome has grown, or zero.
// Fewer repeats alone make no rise.
func (t tries) riseFrom(before tries, o outcomes) float64 {
	if t[o] <= before[o] {
		return 0
	}
	return max(0, float64(t[o])/float64(t.total())-float64(before[o])/float64(before.total()))
}

// outcomes are the kinds of result.
type outcomes uint8

const (
	completed outcomes = iota
	failed
	skipped
	other
)

// outcome counts a request that the run itself abandoned as failed.
func outcome(r *result.Row) outcomes {
	switch {
	case r.Result == result.Completed:
		return completed
	case r.Result == result.Failed, r.Result == result.Cancelled && r.Error != result.ReasonAsRecorded:
		return failed
	case r.Result == result.Skipped:
		return skipped
	}
	return other
}

// rows yields a pair's completed rows on one side, through a cursor of that side.
func (p *pairing) rows(side int, c *rowtable.Cursor, request pair) iter.Seq[*result.Row] {
	return func(yield func(*result.Row) bool) {
		for at := request.first[side]; at != 0; at = p.later[side][at-1] {
			if row := c.Row(int(at - 1)); row == nil || !yield(row) {
				return
			}
		}
	}
}

// pairTally counts what became of the requests that both sides scheduled.
// One that now fails in one more of three repeats is a third of a new failure.
type pairTally struct {
	shared, baseCompleted int
	newFailures, newSkips float64
}

// roundedUp is a whole count of requests, in which any loss shows.
func roundedUp(requests float64) int { return int(math.Ceil(requests - roundingError)) }

const roundingError = 1e-6

func pairUp(base, next *Side) (p *pairing, n pairTally) {
	p = match(base, next)
	p.pairs = slices.DeleteFunc(p.pairs, func(request pair) bool {
		before, after := request.had[0], request.had[1]
		if after.total() == 0 {
			return true
		}
		n.shared++
		if before[completed] > 0 {
			n.baseCompleted++
			n.newFailures += after.riseFrom(before, failed)
			n.newSkips += after.riseFrom(before, skipped)
		}
		return before[completed] == 0 || after[completed] == 0
	})
	return p, n
}

// match gives each of the base's requests a pair, at the place in time of its
// first row, and leaves the other places empty.
func match(base, next *Side) *pairing {
	p := &pairing{tables: [2]*rowtable.Table{base.Rows, next.Rows}}
	p.classes, p.sources = newNumbering(next.Record.Summary.ByClass), newNumbering(next.Record.Summary.BySource)
	orders := [2][]int32{inTime(base.Rows), inTime(next.Rows)}

	// Sorted, because a map would take three times the memory.
	type keyed struct {
		key
		place int32
	}
	keys, cursor := make([]keyed, 0, len(orders[0])), base.Rows.Cursor(rowtable.WithoutGaps)
	for place, i := range orders[0] {
		if row := cursor.Row(int(i)); row != nil {
			keys = append(keys, keyed{newKey(row.ID, row.Copy, row.Pass), int32(place)})
		}
	}
	slices.SortFunc(keys, func(a, b keyed) int { return cmp.Or(a.compare(b.key), cmp.Compare(a.place, b.place)) })

	p.pairs = make([]pair, len(orders[0]))
	for side, table := range p.tables {
		p.later[side], cursor = make([]link, table.Len()), table.Cursor(rowtable.WithoutGaps)
		for _, i := range slices.Backward(orders[side]) {
			row := cursor.Row(int(i))
			if row == nil {
				break
			}
			k, found := slices.BinarySearchFunc(keys, newKey(row.ID, row.Copy, row.Pass), keyed.compare)
			if !found {
				continue
			}
			request := &p.pairs[keys[k].place]
			request.had[side][outcome(row)]++
			if row.Result != result.Completed {
				continue
			}
			p.later[side][i] = request.first[side]
			request.first[side] = link(i + 1)
			if side == 0 {
				request.marker = int8(slices.Index(markers, base.Record.Summary.Marker(row)))
			} else {
				request.class, request.source = p.classes.of(row.Class), p.sources.of(row.Source)
			}
		}
	}
	return p
}

// inTime returns the indexes of a table's rows by repeat and then by schedule.
func inTime(rows *rowtable.Table) []int32 {
	type timed struct {
		scheduled     float64
		repeat, index int32
	}
	all, cursor := make([]timed, 0, rows.Len()), rows.Cursor(rowtable.WithoutGaps)
	for i := range rows.Len() {
		if row := cursor.Row(i); row != nil {
			all = append(all, timed{row.Scheduled, int32(row.Repeat), int32(i)})
		}
	}
	slices.SortFunc(all, func(a, b timed) int {
		return cmp.Or(cmp.Compare(a.repeat, b.repeat), cmp.Compare(a.scheduled, b.scheduled), cmp.Compare(a.index, b.index))
	})
	order := make([]int32, len(all))
	for i, t := range all {
		order[i] = t.index
	}
	return order
}
