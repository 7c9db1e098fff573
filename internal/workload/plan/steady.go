package plan

import (
	"slices"

	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/workload"
)

// steadyState works out what a server under the plan's traffic would hold at its start.
//
// Only the prefixes that the run goes on to use are primed as they were. Whatever
// else the cache would hold matters only by the room that it takes, so ballast of
// the same size stands in for it, at the same place in the order of eviction.
type steadyState struct {
	*Plan
	capacity int   // in tokens; zero if unknown
	past     *Plan // nil if the run begins with the trace
	count    int   // of the first pass's requests that are due in time

	// The past from oldest on is enough to fill the cache, if full is set.
	oldest int
	full   bool
	seen   cachemodel.Unlimited // its prompts, and then the run's
	taken  int                  // the room that all those take
	// heirs holds the later turn that sends a past request's reply back, by that request.
	heirs map[turn]heir

	usedBy  map[uint64]int32 // the first of the run's requests to use a step of the past
	guesses []primer         // from before the trace, the first to be needed first
	flow    int              // the room that the first pass takes, with what it finds cached
	prompts int              // its prompt tokens
}

type turn struct{ request, copy int }

type heir struct {
	position int
	inPast   bool
}

// steady returns the primers of a warm run, the first to be evicted first.
func (p *Plan) steady(count int, scope Scope) *Priming {
	s := &steadyState{Plan: p, count: count, heirs: map[turn]heir{}, usedBy: map[uint64]int32{}}
	if !scope.IgnorePast {
		s.capacity = p.Target.CacheTokens
		if past := p.Schedule.Past(); past != nil {
			s.past = &Plan{Options: p.Options, Target: p.Target, Schedule: past, Salt: p.Salt}
			s.past.Target.Context = p.Target.ShortestContext()
			s.recall()
		}
	}
	s.goThroughRun()

	priming := &Priming{plan: p, past: s.past, oldest: s.oldest}
	slices.Reverse(s.guesses)
	first := append(s.guesses, s.held()...)
	useful := slices.DeleteFunc(slices.Clone(first), func(p primer) bool { return p.ballast > 0 })
	priming.Unbounded = len(useful) > 0 && s.capacity == 0 && s.past != nil
	if s.capacity == 0 || s.taken <= s.capacity {
		first = useful // nothing will be evicted
	} else {
		priming.Leeway = s.leeway()
	}
	priming.primers, priming.ColdPasses = s.laterPasses(useful, scope)
	priming.primers = append(priming.primers, first...)
	return priming
}

// leeway is how far a primer's place in the order of eviction may be off, in tokens.
func (s *steadyState) leeway() int { return max(1, s.capacity/100) }

// sendable yields the first pass's requests.
func (s *steadyState) sendable(yield func(*Request) bool) {
	for i := range s.count {
		if r := s.Request(i); !r.Skipped() && !yield(r) {
			return
		}
	}
}

// recall goes back from the run's start until the cache is full. Nothing older can still be in it.
func (s *steadyState) recall() {
	for r := range s.sendable {
		s.noteHeir(r, false)
	}
	for s.oldest = s.past.Schedule.Len(); s.oldest > 0 && !s.full; {
		s.oldest--
		r := s.past.Request(s.oldest)
		if r.Skipped() || !r.Served() {
			continue
		}
		s.noteHeir(r, true)
		left := s.leftBy(r)
		s.taken += s.room(left, s.seen.Add(left.Prompt))
		s.full = s.capacity > 0 && s.taken > s.capacity
	}
}

func (s *steadyState) noteHeir(r *Request, inPast bool) {
	if r.ReplyAt > 0 && r.Parent != workload.None {
		s.heirs[turn{r.Parent, r.Copy}] = heir{r.Position, inPast}
	}
}

// leftBy is what a past request left in the cache. A reply that was sent back is
// known by the later turn's text.
func (s *steadyState) leftBy(r *Request) cachemodel.Request {
	own := cachemodel.Request{Prompt: r.Steps().Prompt(), OutputTokens: r.OutputTokens * r.Replies, Tag: r.Position}
	h, sentBack := s.heirs[turn{r.Index, r.Copy}]
	if !sentBack {
		return own
	}
	owner := s.Plan
	if h.inPast {
		owner = s.past
	}
	later := owner.Request(h.position)
	history := later.cutAt(later.SteadyState(later.Variant, false, true).Keep)
	prompt := history.Steps().Kept().Prompt()
	// The later turn may have the same messages behind other tools or documents.
	if n := len(own.Prompt); n > len(prompt) || prompt[n-1].Key != own.Prompt[n-1].Key {
		return own
	}
	// What was generated and not sent back, such as reasoning, still takes room.
	dropped := r.PromptTokens + r.OutputTokens*r.Replies - prompt.Tokens()
	return cachemodel.Request{Prompt: prompt, OutputTokens: max(0, dropped), Tag: r.Position}
}

// room is the whole blocks that a request adds to a cache which holds some of its tokens.
func (s *steadyState) room(r cachemodel.Request, held int) int {
	computed := r.Prompt.Tokens() + max(0, r.OutputTokens-1)
	return max(0, s.blocks(computed)-s.blocks(held))
}

func (s *steadyState) blocks(tokens int) int { return tokens / s.Target.Block() * s.Target.Block() }

// goThroughRun finds what the run uses of the past, and of the time before the trace.
func (s *steadyState) goThroughRun() {
	var own, guessed cachemodel.Unlimited
	for r := range s.sendable {
		prompt := r.Steps().Prompt()
		known, repeated := s.seen.Match(prompt), own.Match(prompt)
		for _, step := range prompt {
			if step.End > repeated && step.End <= known {
				s.usedBy[step.Key] = int32(r.Position)
			}
		}
		// What is not needed before the cache has turned over would be gone by then.
		if s.capacity == 0 || s.taken < s.capacity {
			s.guess(r, known, &guessed)
		}
		request := cachemodel.Request{Prompt: prompt, OutputTokens: r.OutputTokens * r.Replies}
		s.taken += s.room(request, s.seen.Add(prompt))
		s.flow += s.room(request, own.Add(prompt))
		s.prompts += prompt.Tokens()
	}
}

// guess primes what a request may have found from before the trace: a prefix that several
// sessions share, and the history of a session that was under way. Where there is a past
// and it does not show that text, only a hit in the recording is reason enough.
func (s *steadyState) guess(r *Request, known int, guessed *cachemodel.Unlimited) {
	keep := r.SteadyState(r.Variant, s.SessionMode != SessionsUnique, r.ParentItem == workload.None).Keep
	if s.past != nil {
		cached := r.Recorded.Cached
		if cached == nil || *cached <= known+s.Target.Block() {
			return
		}
		keep = min(keep, r.Steps().Words(*cached))
	}
	if !r.canPrime(keep) {
		return
	}
	prompt := r.cutAt(keep).Steps().Kept().Prompt()
	if guessed.Add(prompt) < prompt.Tokens() {
		s.guesses = append(s.guesses, primer{position: int32(r.Position), keep: int32(keep)})
	}
}

// held runs the past through a cache of the target's size, and returns the primers
// that put another cache in the same state.
func (s *steadyState) held() (primers []primer) {
	if len(s.usedBy) == 0 {
		return nil
	}
	size := s.capacity
	if !s.full {
		size = 2 * s.taken // room for all of it
	}
	cache := cachemodel.NewBounded(size, s.Target.Block())
	for i := s.oldest; i < s.past.Schedule.Len(); i++ {
		if r := s.past.Request(i); !r.Skipped() && r.Served() {
			_, lease := cache.Admit(s.leftBy(r))
			cache.Release(lease)
		}
	}

	// From the newest on, since a prefix has the place of the last request to use it.
	var primed cachemodel.Unlimited
	owed := 0
	for _, stretch := range slices.Backward(cache.Held()) {
		p, tokens := s.primerFor(stretch, &primed)
		if tokens > 0 {
			if owed > s.leeway() { // less is put off, which saves many small requests
				primers, owed = append(primers, primer{position: p.position, ballast: int32(owed)}), 0
			}
			primers = append(primers, p)
		}
		owed += stretch.Tokens - tokens
	}
	// What is still owed is older than every primer, and so is as good as free room.
	slices.Reverse(primers)
	return primers
}

// primerFor returns the primer for what the run uses of a stretch, and the room
// that it takes. That is zero if there is no need for one.
func (s *steadyState) primerFor(stretch cachemodel.Stretch, primed *cachemodel.Unlimited) (p primer, tokens int) {
	prompt := s.leftBy(s.past.Request(stretch.Tag)).Prompt
	used, start := 0, 0
	for _, step := range prompt {
		if position, uses := s.usedBy[step.Key]; uses && start < stretch.PromptTokens {
			p.position, used = position, min(step.End, stretch.PromptTokens+s.Target.Block()-1)
		}
		start = step.End
	}
	covered := s.blocks(primed.Match(prompt))
	if s.blocks(used) <= covered {
		return p, 0
	}
	r := s.Request(int(p.position))
	p.keep = int32(r.Steps().Words(used))
	if !r.canPrime(int(p.keep)) {
		return p, 0
	}
	path := r.cutAt(int(p.keep)).Steps()
	primed.Add(path.Kept().Prompt())
	return p, max(1, s.blocks(path.Tokens())-covered)
}

// laterPasses primes each further pass of a loop like the first, as far as the cache
// would keep that until the pass begins. It reports whether the rest lose by it.
func (s *steadyState) laterPasses(useful []primer, scope Scope) (primers []primer, cold bool) {
	length := s.Schedule.PassLen()
	for pass := 1; scope.covers(s.Schedule, pass*length); pass++ {
		if s.capacity > 0 && s.taken+pass*s.flow > s.capacity {
			kept := 0
			for _, p := range useful {
				kept += int(p.keep)
			}
			return primers, kept > s.prompts/100
		}
		var more []primer
		for _, p := range useful {
			p.position += int32(pass * length)
			if scope.covers(s.Schedule, int(p.position)) {
				more = append(more, p)
			}
		}
		primers = append(more, primers...)
	}
	return primers, false
}
