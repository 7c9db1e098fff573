package sim

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// The cost of a step at Speed 1.
const (
	stepCost         = 4 * time.Millisecond
	prefillTokenCost = 50 * time.Microsecond
	sequenceCost     = 100 * time.Microsecond
	contextTokenCost = 20 * time.Nanosecond
	stepBudget       = 2048 // tokens
)

// A sequence is one choice of one prompt on its way through the engine.
type sequence struct {
	promptLen, outputLen int
	keys                 []uint64 // of the prompt followed by the reply
	finish               string
	progress             chan<- struct{} // signalled after produced grows

	produced, cached atomic.Int64

	// The rest is guarded by engine.mu.
	blocks                               []*block
	computed                             int // tokens whose state is in blocks
	ended                                bool
	queued, scheduled, firstOut, lastOut time.Time
}

func (s *sequence) length() int { return s.promptLen + int(s.produced.Load()) }

// An engine does continuous batching.
type engine struct {
	cfg     Config
	metrics *metrics
	wake    chan struct{}

	mu      sync.Mutex
	cache   *cache
	waiting []*sequence
	running []*sequence // oldest first
}

func newEngine(cfg Config, m *metrics) *engine {
	return &engine{cfg: cfg, metrics: m, wake: make(chan struct{}, 1), cache: newCache(cfg.cacheBlocks())}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (e *engine) submit(seqs []*sequence) {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	for _, s := range seqs {
		s.queued = now
	}
	e.waiting = append(e.waiting, seqs...)
	e.publish()
	signal(e.wake)
}

func (e *engine) abort(seqs []*sequence) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, s := range seqs {
		e.end(s)
	}
	e.waiting = slices.DeleteFunc(e.waiting, hasEnded)
	e.running = slices.DeleteFunc(e.running, hasEnded)
	e.publish()
}

func (e *engine) resetCache() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.cache.reset()
}

// run steps until stop closes. Each step starts at the deadline of the one
// before, so that late wake-ups do not add up.
func (e *engine) run(stop <-chan struct{}) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	var clock time.Time
	for {
		st, busy := e.schedule(clock)
		if !busy {
			select {
			case <-e.wake:
				continue
			case <-stop:
				return
			}
		}
		clock = time.Now()
		if !e.cfg.Instant {
			clock = st.start.Add(time.Duration(float64(st.cost) / e.cfg.Speed))
		}
		if wait := time.Until(clock); wait > 0 {
			timer.Reset(wait)
			select {
			case <-timer.C:
			case <-stop:
			}
		}
		select {
		case <-stop:
			return
		default:
			e.commit(st, clock)
		}
	}
}

type step struct {
	start    time.Time
	cost     time.Duration
	budget   int
	sampling []*sequence // those that gain a token
}

func (e *engine) schedule(clock time.Time) (st *step, busy bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.running) == 0 {
		if len(e.waiting) == 0 {
			return nil, false
		}
		if queued := e.waiting[0].queued; queued.After(clock) {
			clock = queued
		}
	}
	st = &step{start: clock, cost: stepCost, budget: stepBudget}
	before := len(e.running)
	for i := 0; i < len(e.running) && st.budget > 0; i++ {
		if s := e.running[i]; e.makeRoom(s) {
			e.advance(st, s)
		}
	}
	if preempted := len(e.running) < before; !preempted {
		for len(e.waiting) > 0 && len(e.running) < e.cfg.MaxNumSeqs && st.budget > 0 && e.admit(st) {
		}
	}
	e.publish()
	return st, true
}

func (e *engine) blocksFor(s *sequence) int { return (s.length()-1)/e.cfg.BlockSize + 1 }

// makeRoom preempts the newest sequences until s can grow, and reports whether
// s still runs. One running alone may overfill the cache, so all finish.
func (e *engine) makeRoom(s *sequence) bool {
	need := e.blocksFor(s)
	for need-len(s.blocks) > e.cache.room() && len(e.running) > 1 {
		victim := e.running[len(e.running)-1]
		e.running = e.running[:len(e.running)-1]
		e.cache.release(victim.blocks)
		victim.blocks = nil
		e.waiting = slices.Insert(e.waiting, 0, victim)
		e.metrics.preemptions.Inc()
		if victim == s {
			return false
		}
	}
	s.blocks = e.cache.grow(s.blocks, need)
	return true
}

// admit starts the sequence at the head of the queue, if it fits.
func (e *engine) admit(st *step) bool {
	s := e.waiting[0]
	if s.queued.After(st.start) {
		return false // the engine is catching up, and has not reached this arrival
	}
	// The last token is always computed, since the next one is sampled from it.
	hits, idle := e.cache.match(s.keys[:(s.length()-1)/e.cfg.BlockSize])
	need := e.blocksFor(s)
	if need-len(hits)+idle > e.cache.room() && len(e.running) > 0 {
		return false
	}
	for _, b := range hits {
		e.cache.pin(b)
	}
	s.blocks = e.cache.grow(hits, need)
	s.computed = len(hits) * e.cfg.BlockSize
	if s.scheduled.IsZero() {
		s.scheduled = st.start
		s.cached.Store(int64(s.computed))
		e.metrics.admitted(s)
	}
	e.waiting[0] = nil
	e.waiting = e.waiting[1:]
	e.running = append(e.running, s)
	e.advance(st, s)
	return true
}

// advance gives s its share of the step. As in vLLM, blocks are shared once
// scheduled, so a later sequence of the same step can hit on them.
func (e *engine) advance(st *step, s *sequence) {
	n := min(s.length()-s.computed, st.budget)
	for i := s.computed / e.cfg.BlockSize; i < (s.computed+n)/e.cfg.BlockSize; i++ {
		s.blocks[i] = e.cache.share(s.blocks[i], s.keys[i])
	}
	if decoding := n == 1 && s.computed >= s.promptLen; !decoding {
		st.cost += time.Duration(n) * prefillTokenCost
	}
	s.computed += n
	st.budget -= n
	st.cost += sequenceCost + time.Duration(s.computed)*contextTokenCost
	if s.computed == s.length() {
		st.sampling = append(st.sampling, s)
	}
}

// commit hands out a step's tokens. They become visible last, so a client that
// has its whole reply also finds its blocks free and the metrics up to date.
func (e *engine) commit(st *step, now time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	st.sampling = slices.DeleteFunc(st.sampling, hasEnded)
	for _, s := range st.sampling {
		if s.firstOut.IsZero() {
			s.firstOut = now
		}
		e.metrics.sampled(s, now)
		s.lastOut = now
		if int(s.produced.Load())+1 == s.outputLen {
			e.end(s)
			e.metrics.finished(s)
		}
	}
	e.running = slices.DeleteFunc(e.running, hasEnded)
	e.publish()
	for _, s := range st.sampling {
		s.produced.Add(1)
		signal(s.progress)
	}
}

func (e *engine) end(s *sequence) {
	e.cache.release(s.blocks)
	s.blocks, s.ended = nil, true
}

func hasEnded(s *sequence) bool { return s.ended }

func (e *engine) publish() {
	e.metrics.running.Set(float64(len(e.running)))
	e.metrics.waiting.Set(float64(len(e.waiting)))
	e.metrics.cacheUsage.Set(min(1, float64(e.cache.pinned)/float64(e.cache.capacity)))
}
