package workload

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/mix"
)

// ErrUnscalable is wrapped by the error for a trace whose lengths cannot be scaled.
var ErrUnscalable = errors.New("--scale-lengths cannot be used")

const maxScale = 100

// Scaled returns the workload with the lengths of prompts, shared prefixes and
// replies multiplied by a factor. Zero leaves them alone.
func (w *Workload) Scaled(ctx context.Context, factor float64) (*Workload, error) {
	if factor == 0 {
		return w, nil
	}
	if !(factor > 0 && factor <= maxScale) {
		return nil, fmt.Errorf("%w with that factor: give one above zero and up to %d, such as 0.25", ErrUnscalable, maxScale)
	}
	if w.holdsText {
		return nil, fmt.Errorf("%w on a trace that holds text; make a shape trace of it with 'tokentape sanitize --mode shape'", ErrUnscalable)
	}
	// Rounding moves the block boundaries by which conversations are found.
	s := scaled{Records: w.records, factor: factor, sessions: make([]uint64, w.records.Len())}
	counted := false
	for r := range w.unsized {
		s.sessions[r.record] = r.Session.Key
		counted = counted || r.Recorded.Prompt != nil
	}
	if !counted {
		return nil, fmt.Errorf("%w on a trace that has no token counts; fit its requests to the target with replay's --too-long clip", ErrUnscalable)
	}
	resized, err := w.reload(ctx, s)
	if err != nil {
		return nil, err
	}
	s.carryCounts(w, resized)
	return resized, nil
}

// carryCounts keeps the judgement of the cached counts, which rounding would mislead.
func (s scaled) carryCounts(from, to *Workload) {
	for i := range from.Len() {
		hit := from.recordedHit(i)
		if hit > 0 {
			hit = s.length(hit)
		}
		to.setRecordedHit(i, hit)
	}
	to.recording, to.blocks = from.recording, map[origin]blockSize{}
	for server, block := range from.blocks {
		to.blocks[server] = blockSize{s.length(block.likely), s.length(block.most)}
	}
	if c := &to.recording; c.BlockSize > 0 {
		c.BlockSize, c.MaxBlockSize = s.length(c.BlockSize), s.length(c.MaxBlockSize)
	}
}

type scaled struct {
	Records
	factor   float64
	sessions []uint64 // as found before scaling, by record
}

// At changes only the counts of a shape record: a workload sizes its blocks from them.
func (s scaled) At(i int) (*format.Record, error) {
	original, err := s.Records.At(i)
	if err != nil {
		return nil, err
	}
	record := *original
	for _, count := range []**int{&record.PromptTokens, &record.OutputTokens, &record.ReasoningTokens, &record.CachedTokens, &record.OutputEvents} {
		if credible(*count, 1) != nil {
			*count = new(s.length(**count))
		}
	}
	if lengthsOnly(original) && original.Prefix != nil {
		record.Prefix = s.prefix(original, *record.PromptTokens)
		if record.Session == "" {
			record.Session = fmt.Sprintf("%016x", s.sessions[i])
		}
	}
	if dialect := api.ByName(record.API); dialect != nil {
		if body, err := dialect.Parse(record.Body); err == nil && body.MaxTokens > 0 {
			body.MaxTokens = s.length(body.MaxTokens)
			record.Body = body.Encode()
		}
	}
	return &record, nil
}

func (s scaled) length(tokens int) int {
	return max(1, int(min(math.Round(float64(tokens)*s.factor), maxCount)))
}

// prefix scales the block size, which must stay whole. Each new block takes its id
// from the old one at its middle, so forks move by at most half a block, either way.
func (s scaled) prefix(record *format.Record, tokens int) *format.Prefix {
	keys, old := chain(record)
	p := &format.Prefix{Scope: record.Prefix.Scope, BlockSize: s.length(old)}
	for n := 0; n*p.BlockSize < tokens; n++ {
		from := int((float64(n) + 0.5) * float64(p.BlockSize) / s.factor / float64(old))
		if from >= len(keys) && len(keys)*old < *record.PromptTokens {
			break // the ids did not reach this far
		}
		// 53 bits are what every JSON reader holds exactly.
		p.IDs = append(p.IDs, mix.Of(keys[min(from, len(keys)-1)], uint64(n), math.Float64bits(s.factor))>>11)
	}
	return p
}
