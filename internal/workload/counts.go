package workload

import (
	"math"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/cachemodel"
)

// origin is a recorded server, as far as a trace tells them apart.
type origin struct{ source, model string }

// route is one way in which a server reports its counts. One says little of another.
type route struct {
	origin
	api    *api.API
	stream bool
}

func (t *traits) route() route { return route{origin{t.source, t.model}, t.api, t.stream} }

// countJudge weighs the recorded cached counts against what the prompts share.
type countJudge struct {
	servers map[origin]*serverCounts
	routes  map[route]cachemodel.Route
}

type serverCounts struct {
	cachemodel.Counts
	distinct   map[int]bool // the first few hits
	novel      int          // requests that ended in new text
	overclaims map[int]int  // those whose new text was called cached, by the tokens that were not
}

// novelty is how a request's prompt differs from all earlier ones in the trace.
type novelty struct {
	repeats   bool // it begins as one of them did
	isNew     bool // it does not end as any did
	tokens    int  // estimated, of the new text at its end that no server can have generated
	uncounted bool // there is no such estimate, as it has no body
}

const (
	minNovelTokens = 8
	enoughDistinct = 8
)

func newCountJudge() countJudge {
	return countJudge{map[origin]*serverCounts{}, map[route]cachemodel.Route{}}
}

func (j countJudge) add(r *Request, news novelty) {
	key := route{origin{r.Source, r.Model}, r.API, r.Stream}
	if j.servers[key.origin] == nil {
		j.servers[key.origin] = &serverCounts{distinct: map[int]bool{}, overclaims: map[int]int{}}
	}
	server, cached := j.servers[key.origin], r.Recorded.Cached
	if r.Recorded.Prompt == nil {
		cached = nil
	}
	j.routes[key] = j.routes[key].With(cached, news.repeats)
	if cached == nil {
		return
	}
	hit, computed := *cached, *r.Recorded.Prompt-*cached
	if inBlocks := server.Add(*r.Recorded.Prompt, hit); inBlocks && len(server.distinct) < enoughDistinct {
		server.distinct[hit] = true
	}
	if computed < 0 {
		return
	}
	if r.Replies > 1 && computed > 1 {
		return // the count may be that of a choice which hit on the first
	}
	overclaimed := hit > 0 && (news.isNew && computed <= 1 || maxCorrection*computed < news.tokens)
	if overclaimed {
		server.overclaims[computed]++
	}
	if overclaimed || news.tokens >= minNovelTokens || news.uncounted && news.isNew {
		server.novel++
	}
}

// decodes reports whether the server calls new prompts cached up to their last block.
// A few may have been sent before the recording. Not all need be: some routers
// send only long prompts to another server for prefill.
func (s *serverCounts) decodes() bool {
	whole := 0
	for computed, n := range s.overclaims {
		if computed <= max(s.Divisor, 1) {
			whole += n
		}
	}
	return whole > 1 && 4*whole > s.novel
}

// blockSize is a recorded server's cache block: what it probably is, and the most that it can be.
type blockSize struct{ likely, most int }

func (s *serverCounts) blockSize() blockSize {
	if s.Divisor == 0 {
		return blockSize{1, 1}
	}
	// Each further hit is a multiple of a larger block than the usual by this chance.
	usual := s.UsualBlock()
	chance := float64(usual) / float64(s.Divisor)
	if math.Pow(chance, float64(len(s.distinct)-1)) <= 1.0/16 {
		return blockSize{s.Divisor, s.Divisor}
	}
	return blockSize{usual, s.Divisor}
}

// omitters returns the routes on which a missing count is a zero.
func (j countJudge) omitters() map[route]bool {
	whole := func(r route) route { return route{origin: origin{source: r.source}, api: r.api} }
	totals := map[route]cachemodel.Route{}
	for key, counts := range j.routes {
		total := totals[whole(key)]
		totals[whole(key)] = cachemodel.Route{Hits: total.Hits + counts.Hits, Zeros: total.Zeros + counts.Zeros}
	}
	omits := map[route]bool{}
	for key, counts := range j.routes {
		omits[key] = counts.OmitsZeros(totals[whole(key)])
	}
	return omits
}

// settle takes the counts that make no sense out of a workload, and puts in the zeros that were left out.
func (j countJudge) settle(w *Workload) {
	c, omits := &w.recording, j.omitters()
	setAside := map[origin]*int{}
	w.blocks = map[origin]blockSize{}
	for key, server := range j.servers {
		switch {
		case server.Miscounts():
			setAside[key] = &c.abovePrompt
		case server.decodes():
			setAside[key] = &c.decoded
		case server.Hits > server.AbovePrompt:
			block := server.blockSize()
			w.blocks[key] = block
			c.BlockSize, c.MaxBlockSize = max(c.BlockSize, block.likely), max(c.MaxBlockSize, block.most)
		}
	}
	for i := range w.Len() {
		t, prompt, hit := w.traitsOf(i), w.recordedPrompt(i), w.recordedHit(i)
		switch reason := setAside[t.route().origin]; {
		case reason != nil && hit >= 0:
			hit = -1
			*reason++
		case reason != nil, prompt < 0:
		case hit > prompt:
			hit = -1
			c.abovePrompt++
		case hit < 0 && succeeded(t.outcome) && omits[t.route()]:
			hit = 0
			c.zeros++
		}
		w.setRecordedHit(i, hit)
		if hit >= 0 {
			c.Counted++
		}
		if hit > 0 {
			c.Hits++
		}
		if hit >= 0 && t.api == api.Completions && w.requests.Row(i).Int(requestPrompts) > 1 {
			c.lists++
		}
	}
}

// recordedBlock is the cache block of the server that the ith request went to, or zero if it had no hits.
func (w *Workload) recordedBlock(i int) blockSize { return w.blocks[w.traitsOf(i).route().origin] }
