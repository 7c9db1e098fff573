package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/internal/base/keyset"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/storage"
)

// ErrNoShards means that none of the runs to merge came from a sharded replay.
var ErrNoShards = errors.New("none of these runs is a shard, and only shards can be merged; 'tokentape compare' takes two whole runs")

// A part is a run directory to merge.
type part struct {
	*storage.Folder
	record   *Record
	from, to int // its rows, in the table of all
}

// Merged is a whole run, made of its shards.
type Merged struct {
	Record  *Record
	Rows    *Table
	parts   []part // those that count, by index
	fetched []*storage.Folder
}

// Merge computes one run from the rows of its shards, local or remote. A missing,
// doubled, mismatched or invalid shard makes it invalid; no row counts twice.
// The caller closes it.
func Merge(ctx context.Context, dirs []string) (*Merged, error) {
	m := &Merged{Rows: NewTable()}
	err := m.merge(ctx, dirs)
	if err = cmp.Or(m.Rows.Err(), err); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// Close frees the rows, and what was downloaded.
func (m *Merged) Close() {
	m.Rows.Close()
	for _, folder := range m.fetched {
		folder.Close()
	}
}

func (m *Merged) merge(ctx context.Context, dirs []string) error {
	var unread []error
	var parts []part
	rows := m.Rows
	for _, dir := range dirs {
		// A store that cannot be asked is no proof that a shard is missing.
		folder, err := Fetch(ctx, dir)
		if err != nil {
			return err
		}
		m.fetched = append(m.fetched, folder)
		from := rows.Len()
		if record, err := readInto(rows, folder.Local); err != nil {
			unread = append(unread, folder.Explain(err))
		} else {
			parts = append(parts, part{folder, record, from, rows.Len()})
		}
	}
	kept, problems := sortOut(parts)
	if len(kept) == 0 {
		return cmp.Or(append(unread, ErrNoShards)...)
	}
	for _, err := range unread {
		problems = append(problems, err.Error())
	}
	first := kept[0].record
	shard, contract := first.Contract.Output.Shard, first.Contract
	contract.Output = Output{Started: contract.Output.Started, Command: shard.Prepared, Shards: shard.Count, Attachments: contract.Output.Attachments}
	var objectives []Objective
	for _, text := range shard.SLO {
		o, err := ParseObjective(text)
		if err != nil {
			return fmt.Errorf("%s is damaged: %w", kept[0].Name, err)
		}
		objectives = append(objectives, o)
	}

	m.parts = kept
	order, doubled := bySchedule(rows, kept)
	if doubled > 0 {
		problems = append(problems, fmt.Sprintf("more than one shard holds %s; each counts once", words.Some(doubled, "request")))
	}
	seen, seconds := Evidence{Server: first.Server, ColdStart: first.ColdStart, Scores: first.Scores, Invalid: problems}, 0.0
	for _, p := range kept {
		seconds = max(seconds, p.record.Summary.Duration)
		for _, warning := range p.record.Contract.Output.Shard.Warnings {
			if !slices.Contains(seen.Warnings, warning) {
				seen.Warnings = append(seen.Warnings, warning)
			}
		}
	}
	rows.keep(order)
	if shard.Watched < seconds && len(seen.Server.Endpoints) > 0 {
		seen.Server.forgetCounters("shard 0, which reads them, ended before the others")
	}
	m.Record = Evaluate(contract, m.Rows, objectives, seen)
	m.Record.Partial = m.Record.Partial || len(kept) < shard.Count || doubled > 0
	return nil
}

// bySchedule returns the indexes of some parts' rows, in the order that they were
// due, and how many it left out for being there already.
func bySchedule(rows *Table, parts []part) (indexes []int, doubled int) {
	var seen keyset.Set
	indexes, due := make([]int, 0, rows.Len()), make([]float64, rows.Len())
	cursor := rows.Cursor(WithoutGaps)
	for _, p := range parts {
		for i := p.from; i < p.to; i++ {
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
func sortOut(parts []part) (kept []part, problems []string) {
	var reference Contract
	most := 0
	for _, p := range parts {
		agree := 0
		for _, other := range parts {
			if p.record.Contract.Output.Shard != nil && mismatch(other.record.Contract, p.record.Contract) == "" {
				agree++
			}
		}
		if agree > most {
			reference, most = p.record.Contract, agree
		}
	}
	if most == 0 {
		return nil, nil
	}

	byIndex := map[int]part{}
	for _, p := range parts {
		if why := mismatch(p.record.Contract, reference); why != "" {
			problems = append(problems, fmt.Sprintf("%s %s, and is left out", p.Name, why))
			continue
		}
		shard := p.record.Contract.Output.Shard
		if earlier, twice := byIndex[shard.Index]; twice {
			problems = append(problems, fmt.Sprintf("%s is there twice, in %s and %s; the second is left out", shard, earlier.Name, p.Name))
			continue
		}
		byIndex[shard.Index], kept = p, append(kept, p)
		for _, reason := range p.record.InvalidReasons {
			problems = append(problems, fmt.Sprintf("%s is invalid: %s", shard, reason))
		}
	}
	slices.SortFunc(kept, func(a, b part) int {
		return cmp.Compare(a.record.Contract.Output.Shard.Index, b.record.Contract.Output.Shard.Index)
	})
	if count := reference.Output.Shard.Count; len(kept) < count {
		problems = slices.Insert(problems, 0, describeMissing(byIndex, count))
	}
	return kept, problems
}

func describeMissing(present map[int]part, count int) string {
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

// Write saves the run, with the shards' replies and the first one's attachments.
func (m *Merged) Write(dir string) error {
	var replies []Reply
	for _, p := range m.parts {
		own, err := ReadReplies(p.Local)
		if err != nil {
			return p.Explain(err)
		}
		replies = append(replies, own...)
	}
	if err := cmp.Or(copyAttachments(m.parts[0].Local, dir, m.Record), WriteReplies(dir, replies)); err != nil {
		return err
	}
	return Write(dir, m.Record, m.Rows)
}
