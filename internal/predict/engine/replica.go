package engine

import (
	"math"
	"slices"

	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/cachemodel"
)

// sequence is a job on its way through a replica.
type sequence struct {
	Outcome
	job     *Job
	arrives float64

	lease     *cachemodel.Lease
	left      int   // tokens to compute before the next is sampled; zero while it decodes
	position  int   // tokens that it has in the cache
	generated int32 // of each reply
	gains     int32 // from the steps under way
	last      float64
	// resumed is its prompt and what it had generated, once it has been preempted.
	resumed cachemodel.Prompt
}

// replica is one engine. It serves first come, first served: running requests get their
// tokens of each step's budget, and waiting ones are admitted with what is left.
type replica struct {
	*fleet
	cache *cachemodel.Tiered

	waiting []*sequence
	running []*sequence // oldest first
	seats   int         // taken, of MaxSeqs

	wakes    float64
	stepping bool
	began    float64   // the last of the steps under way
	steps    []float32 // their lengths, if gaps are kept
}

func (r *replica) enqueue(s *sequence) {
	at := len(r.waiting)
	for at > 0 && r.waiting[at-1].arrives > s.arrives && r.waiting[at-1].resumed == nil {
		at-- // a shorter prompt is tokenized sooner
	}
	r.waiting = slices.Insert(r.waiting, at, s)
	if !r.stepping && s.arrives < r.wakes {
		r.wakeAt(s.arrives)
	}
}

func (r *replica) wakeAt(at float64) {
	r.wakes = at
	r.events.push(event{at: at, replica: r})
}

// wake ends the steps under way, and begins the next.
func (r *replica) wake(now float64) {
	seen := now // the last arrival that the scheduler knows of
	if r.stepping {
		r.commit(now)
		if r.Ahead && len(r.running) > 0 {
			seen = r.began
		}
	}
	r.stepping, r.wakes = true, never
	batch := r.schedule(now, seen)
	switch {
	case batch.Prompt > 0:
		r.work.Mixed.add(batch, 1)
		r.began, r.steps = now, r.steps[:0]
		r.runUntil(now, now+r.Of(batch))
	case batch.Decodes > 0:
		r.coast(now, seen, batch)
	default:
		if r.stepping = false; len(r.waiting) > 0 {
			r.wakeAt(max(now, r.waiting[0].arrives))
		}
	}
}

func (r *replica) runUntil(now, end float64) {
	r.work.Busy += end - now
	r.wakeAt(end)
}

// schedule chooses the work of a step.
func (r *replica) schedule(now, seen float64) (batch Batch) {
	budget, preempted := r.limits.BatchedTokens, r.work.Preemptions
	for i := 0; i < len(r.running) && budget > 0; i++ {
		if s := r.running[i]; s.left > 0 {
			budget -= s.prefill(&batch, budget)
		} else if r.makeRoom(s) {
			budget -= s.decode(&batch)
		}
	}
	for preempted == r.work.Preemptions && budget > 0 && len(r.waiting) > 0 && r.waiting[0].arrives <= seen {
		s := r.waiting[0]
		if !s.overdue(now) && !r.admit(s) {
			break
		}
		r.waiting[0], r.waiting = nil, r.waiting[1:]
		if s.lease == nil {
			r.giveUp(s, now)
		} else {
			budget -= s.prefill(&batch, budget)
		}
	}
	return batch
}

// prefill gives a sequence a chunk of its prompt, and returns the tokens that it takes.
func (s *sequence) prefill(batch *Batch, budget int) int {
	chunk := min(s.left, budget)
	batch.Prompt += float64(chunk)
	batch.Pairs += float64(chunk) * (float64(s.position) + float64(s.job.Held) + float64(chunk)/2)
	s.position += chunk
	if s.left -= chunk; s.left == 0 {
		s.gains = 1
	}
	return chunk
}

func (s *sequence) decode(batch *Batch) int {
	replies := float64(s.job.Replies)
	batch.Decodes += replies
	batch.Context += replies * (float64(s.job.Held) + float64(s.job.Tokens) + float64(s.generated))
	s.position, s.gains = s.job.computed(s.generated+1), 1
	return int(s.job.Replies)
}

// admit starts a sequence if its whole prompt fits. One that runs alone may overfill the cache.
func (r *replica) admit(s *sequence) bool {
	alone := len(r.running) == 0
	if r.seats >= r.limits.MaxSeqs { // one free seat starts the first of several replies
		return false
	}
	prompt := s.resumed
	if prompt == nil {
		r.prompt = r.Prompts.Prompt(s.job.Prompt, r.prompt)
		prompt = r.prompt
	}
	if !alone && r.limits.CacheTokens > 0 && r.cache.Need(prompt) > r.cache.Room() {
		return false
	}
	hit, loaded, lease := r.cache.Start(prompt)
	switch {
	case s.job.Recompute:
		hit = 0
	case s.resumed != nil:
		hit = min(hit, s.position)
	default:
		s.Cached, s.Loaded = hit, loaded
		hit = max(hit, int(s.job.Computed))
	}
	s.lease, s.position, s.left = lease, hit, max(1, prompt.Tokens()-hit)
	r.running, r.seats = append(r.running, s), r.seats+int(s.job.Replies)
	return true
}

// makeRoom preempts the newest sequences until one can grow by a token, and reports whether it still runs.
func (r *replica) makeRoom(s *sequence) bool {
	computed := s.job.computed(s.generated + 1)
	growth := r.cache.Growth(s.lease, computed)
	for growth > 0 && growth > r.cache.Room() && len(r.running) > 1 {
		newest := r.running[len(r.running)-1]
		r.preempt(newest)
		if newest == s {
			return false
		}
	}
	if growth > 0 {
		r.cache.Grow(s.lease, computed)
	}
	return true
}

// preempt puts the newest sequence back at the head of the queue. Its blocks can be
// evicted meanwhile, and are then computed again.
func (r *replica) preempt(s *sequence) {
	if s.resumed == nil {
		s.resumed = r.Prompts.Prompt(s.job.Prompt, nil)
	}
	if end := s.job.computed(s.generated + 1); end > s.resumed.Tokens() {
		s.resumed = append(s.resumed, cachemodel.Step{Key: mix.Of(uint64(s.Job), uint64(end)), End: end})
	}
	r.release(s, s.resumed)
	r.running = r.running[:len(r.running)-1]
	r.waiting = slices.Insert(r.waiting, 0, s)
	r.work.Preemptions++
}

func (r *replica) release(s *sequence, later cachemodel.Prompt) {
	r.cache.Grow(s.lease, s.position)
	r.cache.ReleaseAs(s.lease, later)
	s.lease, r.seats = nil, r.seats-int(s.job.Replies)
}

// coast runs a batch that only decodes, again and again for as long as nothing can change it.
func (r *replica) coast(now, seen float64, batch Batch) {
	until := r.horizon()
	most := int32(min(r.cache.Room()/int(batch.Decodes)-r.limits.BlockSize, math.MaxInt32))
	for _, s := range r.running {
		most = min(most, (s.job.Output-s.generated)*s.gains)
		if s.job.GiveUp > 0 {
			until = min(until, s.Sent+float64(s.job.GiveUp))
		}
	}
	if len(r.waiting) > 0 && r.waiting[0].arrives > seen {
		until = min(until, r.waiting[0].arrives) // any earlier one is held up by a limit
	}

	end, count := now, int32(0)
	r.steps = r.steps[:0]
	for next := batch; count == 0 || count < most && end < until; count++ {
		step := r.Of(next)
		next.Context += batch.Decodes
		r.began, end = end, end+step
		if r.Gaps {
			r.steps = append(r.steps, float32(step))
		}
	}
	batch.Context += float64(count-1) * batch.Decodes / 2
	r.work.Decoding.add(batch, float64(count))
	for _, s := range r.running {
		if s.gains *= count; count > 1 {
			s.position = s.job.computed(s.generated + count)
			r.cache.Grow(s.lease, s.position)
		}
	}
	r.runUntil(now, end)
}

// commit hands out the tokens of the steps that have ended.
func (r *replica) commit(now float64) {
	r.running = slices.DeleteFunc(r.running, func(s *sequence) bool {
		if s.overdue(now) {
			r.release(s, nil)
			r.giveUp(s, now)
			return true
		}
		if s.gains == 0 {
			return false
		}
		if s.generated == 0 {
			s.First = now
		} else if r.Gaps {
			s.addGaps(now, r.steps)
		}
		s.generated, s.gains, s.last = s.generated+s.gains, 0, now
		if s.generated < s.job.Output {
			return false
		}
		r.prompt = r.Prompts.Prompt(s.job.History, r.prompt)
		r.release(s, r.prompt)
		r.finish(s, now)
		return true
	})
}

// addGaps takes the first gap from the clock, since the sequence may have sat out some steps.
func (s *sequence) addGaps(now float64, steps []float32) {
	if s.Gaps == nil {
		s.Gaps = make([]float32, 0, s.job.Output-1)
	}
	first := len(s.Gaps)
	s.Gaps = append(s.Gaps, 0)
	if s.gains > 1 {
		s.Gaps = append(s.Gaps, steps[1:]...)
	}
	gap := now - s.last
	for _, later := range s.Gaps[first:] {
		gap -= float64(later)
	}
	s.Gaps[first] = float32(gap)
}

func (s *sequence) overdue(now float64) bool {
	return s.job.GiveUp > 0 && now > s.Sent+float64(s.job.GiveUp)
}

// giveUp is noticed between steps, and so a little after the client has gone.
func (r *replica) giveUp(s *sequence, now float64) {
	s.GaveUp = true
	r.finish(s, now)
}
