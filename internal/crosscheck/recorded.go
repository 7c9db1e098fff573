// Package crosscheck holds cached counts against what the prompts share. [Target]
// weighs the counts of the server under test, and [Recording.Check] finds the
// differences from the recorded ones that nothing explains. Both work after the
// clock has stopped.
package crosscheck

import (
	"cmp"
	"slices"
	"time"

	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/workload"
)

// The most requests that are gone through before a run's first, and from it on.
// They bound the time and memory that a long trace takes.
const (
	maxBefore = 50_000
	maxJudged = 100_000
)

// templateSlack is how far a match can be off because we do not know where within
// a message a template puts its own tokens.
const templateSlack = 16

// hashedBlock is the most estimated tokens that a shape hashes together.
const hashedBlock = 32

// Recording is what a trace leads us to expect of the servers that it was recorded on.
type Recording struct {
	counts     workload.Recording
	from       int
	precedents []precedent // by index in the workload, less from
}

// precedent is what came before a recorded request, in tokens of its prompt.
type precedent struct {
	sent  int // that an earlier request had sent, to any server
	reply int // that follow those, and were generated for the turn before
	sure  int // of both, that its own server cannot have lost
	prior int // that a server may have held from before the recording

	preamble  int  // like prior, unless most requests claim that of a new one
	misses    int  // how often the first sure text that it missed has been missed
	scattered bool // as often as with several servers behind one address
}

// Study goes through the part of a trace that leads up to and holds a run's requests.
func Study(w *workload.Workload, sizing *workload.Sizing, first, last int) *Recording {
	c := &Recording{counts: w.Recording(), from: max(0, first-maxBefore)}
	if !c.counts.Usable() {
		return c
	}
	c.precedents = make([]precedent, min(last+1, first+maxJudged)-c.from)

	type origin struct{ source, model string }
	byOrigin := map[origin][]int{}
	var sent cachemodel.Unlimited
	counted, newPreambles := 0, 0
	for i := range c.precedents {
		r := sizing.Request(c.from + i)
		if !r.Served() || r.Template() == nil {
			continue
		}
		key, p, path := origin{r.Source, r.Model}, &c.precedents[i], r.Path(workload.Variant{})
		byOrigin[key] = append(byOrigin[key], r.Index)
		p.sent = sent.Add(path.Prompt())
		p.reply = replyAfter(p.sent, r, sizing)
		if r.Recorded.Cached == nil {
			continue
		}
		counted++
		if hit := *r.Recorded.Cached; hit > p.sent+p.reply {
			p.prior, p.preamble = c.prior(r, path, p.sent), path.Preamble()
			if min(hit, p.preamble) > max(p.prior, p.sent+p.reply)+templateSlack {
				newPreambles++
			}
		}
	}
	// A server can have seen a few system prompts before, but not a new one with every request.
	if 2*newPreambles <= counted {
		for i := range c.precedents {
			p := &c.precedents[i]
			p.prior = max(p.prior, p.preamble)
		}
	}
	for _, indexes := range byOrigin {
		c.studyServer(sizing, indexes, cmp.Or(w.SampleRate, 1))
	}
	return c
}

// of returns a request's precedent, or nil if it was not studied.
func (c *Recording) of(index int) *precedent {
	if index < c.from || index >= c.from+len(c.precedents) {
		return nil
	}
	return &c.precedents[index-c.from]
}

// replyAfter is how many tokens past those that were sent before are a reply that the client sent back.
func replyAfter(sent int, r *workload.Request, sizing *workload.Sizing) int {
	if r.ReplyAt == 0 || r.Parent == workload.None {
		return 0
	}
	parent := sizing.Request(r.Parent)
	if sent < parent.PromptTokens-templateSlack {
		return 0
	}
	return max(0, min(parent.PromptTokens+parent.OutputTokens, r.PromptTokens)-sent)
}

// prior is how much of a prompt is of a kind that outlives the start of a recording:
// what several sessions share, and the history of one that was under way.
func (c *Recording) prior(r *workload.Request, path workload.Path, sent int) (tokens int) {
	if r.Literal() {
		return path.Tokens() // the trace hides no sharing, so there is no other cause
	}
	for i, step := range r.Path(workload.Variant{Private: 1}) {
		if step.Key != path[i].Key {
			break
		}
		tokens = step.End
	}
	if sent > templateSlack && *r.Recorded.Cached <= sent+hashedBlock+templateSlack {
		tokens = 0 // more likely, it went on like an earlier prompt for part of a hashed block
	}
	if r.Parent == workload.None || r.Parent < c.from {
		tokens = max(tokens, path.History())
	}
	if tokens == 0 {
		return 0
	}
	return tokens + templateSlack
}

// reach is how far back a server is known to remember.
type reach struct {
	tokens int
	idle   time.Duration
}

// studyServer works out what one server must have held, and how often it missed that.
func (c *Recording) studyServer(sizing *workload.Sizing, indexes []int, sampled float64) {
	known := learnReach(sizing, indexes, sampled)
	history, servers := newRecency(len(indexes)), 1
	for _, index := range indexes {
		r, p := sizing.Request(index), c.of(index)
		prompt := r.Path(workload.Variant{}).Prompt()
		block, _ := r.RecordedBlock()
		start, depth := 0, 0
		for _, step := range prompt {
			tokens, seen := step.End-start, history.steps[step.Key]
			start = step.End
			if seen == nil || r.SkipsCache || seen.ready > r.Arrival || r.Arrival-seen.used > known.idle {
				continue
			}
			depth = history.since(seen) + step.End
			p.sure += max(0, tokens-max(0, depth-known.tokens))
			switch {
			case r.Recorded.Cached == nil || r.Prompts > 1 || depth > known.tokens:
			case step.End > *r.Recorded.Cached+block+templateSlack:
				seen.misses, seen.streak = seen.misses+1, 0
				p.misses = cmp.Or(p.misses, seen.misses)
			default:
				// Each server misses a prefix once, and from then on all hit it.
				if seen.streak++; seen.streak >= seen.misses {
					servers = max(servers, seen.misses+1)
				}
			}
		}
		if p.reply > 0 && p.sure == p.sent && depth+p.reply <= known.tokens && hadReplied(sizing.Request(r.Parent), r) {
			p.sure += p.reply
		}
		history.add(r, prompt)
	}
	for _, index := range indexes {
		p := c.of(index)
		p.scattered = servers > 1 && p.misses > 0 && p.misses < 2*servers // there may be more than showed
	}
}

func hadReplied(parent, r *workload.Request) bool {
	return parent.Source == r.Source && parent.Arrival+parent.Duration() <= r.Arrival
}

// leastIdle is how long any cache keeps a prefix that nothing pushes out.
const leastIdle = time.Minute

// learnReach takes a server's cache to hold its longest request, and half of what
// its deeper hits show, since requests do not end in the order in which they arrive.
func learnReach(sizing *workload.Sizing, indexes []int, sampled float64) reach {
	history, known := newRecency(len(indexes)), reach{idle: leastIdle}
	var depths []int
	for _, index := range indexes {
		r := sizing.Request(index)
		prompt := r.Path(workload.Variant{}).Prompt()
		if hit := r.Recorded.Cached; hit != nil && *hit > 0 && r.Prompts == 1 {
			// The match may end a little before the hit does, in a template's tokens.
			i := slices.IndexFunc(prompt, func(s cachemodel.Step) bool { return s.End >= *hit-templateSlack })
			if i >= 0 && history.steps[prompt[i].Key] != nil {
				seen := history.steps[prompt[i].Key]
				depths, known.idle = append(depths, history.since(seen)+*hit), max(known.idle, r.Arrival-seen.used)
			}
		}
		longest := prompt.Tokens()/max(r.Prompts, 1) + r.OutputTokens
		known.tokens = max(known.tokens, int(sampled*float64(longest)))
		history.add(r, prompt)
	}
	if slices.Sort(depths); len(depths) > 0 {
		known.tokens = max(known.tokens, depths[len(depths)*9/10]/2)
	}
	return known
}
