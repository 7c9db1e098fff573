package synth

import (
	"fmt"
	"math"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/trace"
)

// Write makes a trace like the source, in arrival order. Its memory does not grow with the requests.
func (m *Model) Write(requests int, seed uint64, write func(*format.Record) error) (*Likeness, error) {
	// Traces of different sources or lengths must not be taken for each other's duplicates.
	seed = mix.Of(seed, uint64(requests), uint64(m.Len()), uint64(m.source.tokens), math.Float64bits(m.period))
	r, sent := round{Model: m}, map[uint64]int{}
	var made tally
	var prompt pieces
	var origin float64
	for number, n := 0, 0; n < requests; number++ {
		for _, i := range r.draw(seed, number, min(m.Len(), requests-n)) {
			t := &r.turns[i]
			if n == 0 {
				origin = t.at
			}
			at := float64(number)*m.period + t.at - origin
			prompt = r.prompt(prompt[:0], i)
			record := r.record(i, prompt)
			record.ID, record.Arrival = recordID(seed, n), int64(math.Round(at*1e6))
			if !m.timed {
				record.Clock, record.Arrival = trace.ClockNone, int64(n)
			}
			if err := write(record); err != nil {
				return nil, err
			}
			held := 0
			for _, p := range prompt {
				held, sent[p.key] = held+min(p.tokens, sent[p.key]), max(p.tokens, sent[p.key])
			}
			made.add(at, t.prompt, t.reply, held, m.kinds[t.kind].told(), t.session == i)
			n++
		}
		lasting := map[uint64]int{} // only prefixes can come again
		for _, p := range r.prefixes {
			lasting[p.key] = sent[p.key]
		}
		sent = lasting
	}
	return m.likeness(&made), nil
}

func (r *round) record(i int, prompt pieces) *format.Record {
	t := &r.turns[i]
	k := r.kinds[t.kind]
	record := newRecord(k.api, mix.Of(r.key, uint64(t.session)), t.reply)
	record.Stream, record.Class = new(k.streams), className(k.class)
	if k.body {
		setBody(record, prompt, r.reply(i))
		return record
	}
	record.BodyState, record.PromptTokens = trace.BodyAbsent, new(t.prompt)
	if k.block > 0 {
		record.Prefix = &format.Prefix{Scope: "synthetic", BlockSize: k.block, IDs: prompt.blocks(func(n int) int { return n * k.block })}
	}
	return record
}

func className(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprint("class-", n)
}
