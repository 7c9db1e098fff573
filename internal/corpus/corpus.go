// Package corpus draws a small, representative regression set from a trace.
package corpus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/privacy/review"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
)

// Defaults.
const (
	DefaultSessionShare = 0.1
	DefaultSimilarity   = 0.85
)

// Options describe a corpus.
type Options struct {
	Size         int
	Seed         uint64
	SessionShare float64
	Similarity   float64         // at which two requests are near-duplicates; 1 turns that off
	Exclude      map[string]bool // review ids of rejected texts
	AllowRaw     bool
}

// ErrRaw means that the trace holds unsanitized text.
var ErrRaw = errors.New("the trace holds raw text; run 'tokentape sanitize --mode redact' first, or pass --allow-raw")

// Build returns the corpus's records and its manifest. The records keep their
// order and lose their times, so that replaying them waits for nothing.
func Build(ctx context.Context, loaded *workload.Workload, o Options) ([]*format.Record, *Manifest, error) {
	m := &Manifest{V: 1, Boundaries: map[string]string{}, Warnings: loaded.Warnings(), Rules: Rules{
		Size: o.Size, Seed: o.Seed, Similarity: o.Similarity, ExcludedTexts: len(o.Exclude),
		SessionCap: max(1, int(math.Floor(float64(o.Size)*o.SessionShare+1e-9))),
	}}
	all, err := readCandidates(ctx, loaded, o, m)
	if err != nil {
		return nil, nil, err
	}
	if len(all) == 0 {
		return nil, nil, errors.New("no request is left: all are excluded, continue responses that are not in the trace, or cannot be replayed")
	}
	slices.SortFunc(all, func(a, b *candidate) int { return cmp.Compare(a.rank, b.rank) })
	chosen, err := sample(loaded, all, m)
	if err != nil {
		return nil, nil, err
	}

	var requests []int
	for _, c := range chosen {
		requests = append(requests, int(c.index))
	}
	slices.Sort(requests)
	var records list
	err = loaded.Records(loaded.Some(requests), func(record *format.Record) error {
		if record.Kind != trace.KindRequest {
			return nil
		}
		entry, err := loaded.Standalone(loaded.Request(requests[len(records)]), record)
		if err != nil {
			return err
		}
		entry.Clock, entry.Arrival = trace.ClockNone, int64(len(records))
		records = append(records, entry)
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	own, err := workload.Load(ctx, records)
	if err != nil {
		return nil, nil, err
	}
	m.describe(loaded.Hash, own.Hash, all, chosen)
	return records, m, nil
}

type list []*format.Record

func (l list) Len() int                         { return len(l) }
func (l list) At(i int) (*format.Record, error) { return l[i], nil }

func readCandidates(ctx context.Context, loaded *workload.Workload, o Options, m *Manifest) (all []*candidate, err error) {
	for r := range loaded.Scan {
		if !o.AllowRaw && r.Mode == trace.ModeRaw {
			return nil, ErrRaw
		}
	}
	rd, next, matched := &reader{texts: map[uint64]text{}, families: map[family]*family{}}, 0, map[string]bool{}
	// A request that continues another holds its texts, and lacks what it lacks.
	excluded, lacksHistory := map[int]bool{}, map[int]bool{}
	err = loaded.Records(loaded.Scan, func(record *format.Record) error {
		if record.Kind != trace.KindRequest {
			return nil
		}
		r := loaded.Request(next)
		switch next++; {
		case rejected(record, o.Exclude, matched) || excluded[r.Continues()]:
			excluded[r.Index] = true
			m.LeftOut.Excluded++
		case r.Text && record.PreviousResponseID != "" && r.Continues() == workload.None || lacksHistory[r.Continues()]:
			lacksHistory[r.Index] = true
			m.LeftOut.WithoutHistory++
		case r.Skip != "":
			m.LeftOut.CannotReplay++
		default:
			entry, err := loaded.Standalone(r, record)
			if err != nil {
				return err
			}
			all = append(all, rd.read(r, entry, o.Seed))
		}
		return ctx.Err()
	})
	if missing := len(o.Exclude) - len(matched); err == nil && missing > 0 {
		return nil, fmt.Errorf("%d of the %d texts in --exclude are not in this trace, so the corpus could hold them in another form: "+
			"sanitizing changes a text's id; run 'tokentape audit --review' on this very trace, and reject them there", missing, len(o.Exclude))
	}
	return all, err
}

// rejected reports whether a record holds an excluded text, and notes which.
func rejected(record *format.Record, exclude, matched map[string]bool) (holds bool) {
	if len(exclude) == 0 {
		return false
	}
	for _, text := range review.Texts(record) {
		if id := review.ID(text); exclude[id] {
			matched[id], holds = true, true
		}
	}
	return holds
}
