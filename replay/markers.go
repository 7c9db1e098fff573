package replay

import (
	"math"

	"github.com/tokentape/tokentape/internal/run"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
)

// cacheModel is an unlimited prefix cache that remembers when each prefix was
// sent, so that it can be asked about any moment of the run.
type cacheModel struct {
	served map[uint64]senders // by Step.Key, of the requests that the server took in
	sent   map[uint64]senders // by Step.Loose, of all
}

// senders are the two earliest to send a prefix: a request cannot hit on itself.
type senders struct {
	first            *job
	firstAt, otherAt float64
}

func note(prefixes map[uint64]senders, key uint64, j *job, at float64) {
	s, known := prefixes[key]
	switch {
	case !known:
		s = senders{j, at, math.Inf(1)}
	case s.first == j:
	case at < s.firstAt:
		s = senders{j, at, s.firstAt}
	default:
		s.otherAt = min(s.otherAt, at)
	}
	prefixes[key] = s
}

// byOther is when a request other than j first sent a prefix that j sent too.
func byOther(prefixes map[uint64]senders, key uint64, j *job) float64 {
	switch s, known := prefixes[key]; {
	case !known:
		return math.Inf(1)
	case s.first == j:
		return s.otherAt
	default:
		return s.firstAt
	}
}

func (c *cacheModel) add(j *job, at float64) {
	path := j.Path(j.variant)
	if reply := j.reply.Load(); reply != nil {
		path = append(path, path[len(path)-1].Then(*reply))
	}
	served := j.row.Result == run.Completed || j.row.TTFT != nil
	for _, step := range path {
		note(c.sent, step.Loose, j, at)
		if served {
			note(c.served, step.Key, j, at)
		}
	}
}

// expected is how much of a prompt earlier requests had sent.
func (c *cacheModel) expected(j *job, path workload.Path) (tokens int) {
	for _, step := range path {
		if byOther(c.served, step.Key, j) >= *j.row.Sent {
			break
		}
		tokens = step.End
	}
	return tokens
}

// allowed is the most that a server could have matched. A request sent later
// can overtake this one, up to the moment when its first token is out.
func (c *cacheModel) allowed(j *job, path workload.Path) int {
	prefilled := *j.row.Sent + *j.row.E2E
	if j.row.TTFT != nil {
		prefilled = *j.row.Sent + *j.row.TTFT
	}
	for _, step := range path {
		if byOther(c.sent, step.Loose, j) > prefilled {
			return step.Reach
		}
	}
	return math.MaxInt32
}

// markCache gives each row the hits that the trace's prefixes, the cache mode
// and the server's block size lead us to expect, and the most that they allow.
func (r *replayer) markCache(jobs []*job) {
	planned := r.newJobs(0)
	model := cacheModel{served: map[uint64]senders{}, sent: map[uint64]senders{}}
	for _, j := range r.primers(planned) {
		j.row.Result = run.Completed
		model.add(j, math.Inf(-1))
	}
	for _, j := range planned {
		if r.owns != nil && !r.owns(j) && !j.skipped() {
			for _, step := range j.Path(j.variant) {
				note(model.sent, step.Loose, j, math.Inf(-1))
				note(model.served, step.Key, j, millis(j.Due))
			}
		}
	}
	for _, j := range jobs {
		if j.row.Sent != nil {
			model.add(j, *j.row.Sent)
		}
	}

	block := r.blockSize()
	// Under --cache keep, the server may hold anything unless it was just flushed.
	declared := r.cfg.Cache != cacheKeep || r.cfg.ResetCache
	for _, j := range jobs {
		if j.row.Sent == nil || !j.Predictable() {
			continue
		}
		path := j.Path(j.variant)
		prompt := path.Tokens()
		j.row.PlannedPrompt = prompt
		if !declared {
			continue
		}
		// The last token is always computed again, and only whole blocks match.
		j.row.ExpectedCached = new(max(0, min(model.expected(j, path), prompt-1)) / block * block)
		j.row.ExpectedCache = trace.Marker(&prompt, j.row.ExpectedCached)

		if j.row.PromptTokens != nil {
			prompt = *j.row.PromptTokens
		}
		// If the prompt is longer than planned, we cannot tell where the extra tokens stand.
		slack := max(block, run.DefaultBlockSize) + max(0, prompt-j.row.PlannedPrompt)
		j.row.AllowedCached = new(min(model.allowed(j, path)+slack, prompt))
		if j.replies() > 1 {
			j.row.AllowedCached = &prompt // its replies hit each other's blocks, and vLLM reports the last one's
		}
	}
}
