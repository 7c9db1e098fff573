package evaluate

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/internal/base/keyset"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/replay/result"
)

// ErrNoShards means that none of the runs to merge came from a sharded replay.
var ErrNoShards = errors.New("none of these runs is a shard, and only shards can be merged; 'tokentape compare' takes two whole runs")

// A Part is a run to merge.
type Part struct {
	Name     string
	Record   *result.Record
	From, To int // its rows, in the table of all
}

// Merge computes one run from its shards, and returns those that count, by
// index. It leaves their rows in the table, each once, in the order that they were due.
// The errors are those of the shards that could not be read.
func Merge(parts []Part, rows *rowtable.Table, unread []error) (*result.Record, []Part, error) {
	kept, problems := sortOut(parts)
	if len(kept) == 0 {
		return nil, nil, cmp.Or(append(unread, ErrNoShards)...)
	}
	for _, err := range unread {
		problems = append(problems, err.Error())
	}
	first := kept[0].Record
	shard, contract := first.Contract.Output.Shard, first.Contract
	contract.Output = result.Output{Started: contract.Output.Started, Command: shard.Prepared, Shards: shard.Count, Attachments: contract.Output.Attachments}
	var objectives []Objective
	for _, text := range shard.SLO {
		o, err := ParseObjective(text)
		if err != nil {
			return nil, nil, fmt.Errorf("%s is damaged: %w", kept[0].Name, err)
		}
		objectives = append(objectives, o)
	}

	order, doubled := bySchedule(rows, kept)
	if doubled > 0 {
		problems = append(problems, fmt.Sprintf("more than one shard holds %s; each counts once", words.Some(doubled, "request")))
	}
	seen, seconds := Evidence{Server: first.Server, ColdStart: first.ColdStart, Scores: first.Scores, Invalid: problems}, 0.0
	for _, p := range kept {
		seconds = max(seconds, p.Record.Summary.Duration)
		own := p.Record.Contract.Output.Shard
		seen.Warnings, seen.Unfaithful = union(seen.Warnings, own.Warnings), union(seen.Unfaithful, own.Unfaithful)
		seen.Basis, seen.Died = addBasis(seen.Basis, p.Record.Fidelity.Basis), seen.Died || p.Record.Recovered
	}
	rows.Keep(order)
	if shard.Watched < seconds && len(seen.Server.Endpoints) > 0 {
		forgetCounters(&seen.Server, "shard 0, which reads them, ended before the others")
	}
	record := Run(contract, rows, objectives, seen)
	record.Partial = record.Partial || len(kept) < shard.Count || doubled > 0
	return record, kept, nil
}

// union appends the lines that a list does not hold yet.
func union(list, more []string) []string {
	for _, line := range more {
		if !slices.Contains(list, line) {
			list = append(list, line)
		}
	}
	return list
}

// bySchedule returns the indexes of some parts' rows, in the order that they were
// due, and how many it left out for being there already.
func bySchedule(rows *rowtable.Table, parts []Part) (indexes []int, doubled int) {
	var seen keyset.Set
	indexes, due := make([]int, 0, rows.Len()), make([]float64, rows.Len())
	cursor := rows.Cursor(rowtable.WithoutGaps)
	for _, p := range parts {
		for i := p.From; i < p.To; i++ {
			switch row := cursor.Row(i); {
			case row == nil:
			case seen.Add(mix.Of(mix.String(string(row.ID[:])), uint64(row.Copy), uint64(row.Pass))):
				indexes, due[i] = append(indexes, i), row.Scheduled
			default:
				doubled++
			}
		}
	}
	slices.SortStableFunc(indexes, func(a, b int) int { return cmp.Compare(due[a], due[b]) })
	return indexes, doubled
}

// sortOut keeps one run for each shard of the replay that most of them belong to.
func sortOut(parts []Part) (kept []Part, problems []string) {
	var reference result.Contract
	most := 0
	for _, p := range parts {
		agree := 0
		for _, other := range parts {
			if p.Record.Contract.Output.Shard != nil && mismatch(other.Record.Contract, p.Record.Contract) == "" {
				agree++
			}
		}
		if agree > most {
			reference, most = p.Record.Contract, agree
		}
	}
	if most == 0 {
		return nil, nil
	}

	byIndex := map[int]Part{}
	for _, p := range parts {
		if why := mismatch(p.Record.Contract, reference); why != "" {
			problems = append(problems, fmt.Sprintf("%s %s, and is left out", p.Name, why))
			continue
		}
		shard := p.Record.Contract.Output.Shard
		if earlier, twice := byIndex[shard.Index]; twice {
			problems = append(problems, fmt.Sprintf("%s is there twice, in %s and %s; the second is left out", shard, earlier.Name, p.Name))
			continue
		}
		byIndex[shard.Index], kept = p, append(kept, p)
		for _, reason := range p.Record.InvalidReasons {
			problems = append(problems, fmt.Sprintf("%s is invalid: %s", shard, reason))
		}
	}
	slices.SortFunc(kept, func(a, b Part) int {
		return cmp.Compare(a.Record.Contract.Output.Shard.Index, b.Record.Contract.Output.Shard.Index)
	})
	if count := reference.Output.Shard.Count; len(kept) < count {
		problems = slices.Insert(problems, 0, describeMissing(byIndex, count))
	}
	return kept, problems
}

func describeMissing(present map[int]Part, count int) string {
	const listed = 10
	var indexes []string
	for i := 0; i < count && len(indexes) < listed; i++ {
		if _, ok := present[i]; !ok {
			indexes = append(indexes, strconv.Itoa(i))
		}
	}
	switch missing := count - len(present); {
	case missing == 1:
		return fmt.Sprintf("shard %s/%d is missing", indexes[0], count)
	case missing > listed:
		return fmt.Sprintf("%d of %d shards are missing, the first being %s", missing, count, strings.Join(indexes, ", "))
	default:
		return fmt.Sprintf("shards %s of %d are missing", strings.Join(indexes, ", "), count)
	}
}

// mismatch says why a run is no shard of the same replay as another, or is empty.
func mismatch(c, other result.Contract) string {
	switch s, o := c.Output.Shard, other.Output.Shard; {
	case s == nil:
		return "is no shard"
	case s.Plan != o.Plan:
		return "ran another plan"
	case s.Count != o.Count:
		return fmt.Sprintf("is one of %d shards, not of %d", s.Count, o.Count)
	case !c.Output.Started.Equal(other.Output.Started):
		return "had another --start-at"
	case s.Index < 0 || s.Index >= s.Count, !reflect.DeepEqual(c.Workload, other.Workload), c.Load != other.Load:
		return "did not keep to the plan"
	}
	return ""
}
