package workload

import (
	"cmp"
	"iter"
	"slices"

	"github.com/tokentape/tokentape/internal/cachemodel"
)

// fork is where a request parts ways with all earlier ones.
type fork struct {
	before partID // the part before the one that holds the span
	span   spanID // the last that had been sent
}

// forkSample is a request that is evidence of the size of the prefix before its fork.
type forkSample struct {
	fork
	request   int32
	newLabels labelSet // before the fork
	atName    bool     // the fork is a new speaker's name, and so is one only if the template writes names
}

// labelSet has a bit for each kind of label.
type labelSet uint8

func labelOf(k kind) labelSet { return 1 << (k - kindTitle) }

// reachFork keeps the samples that part ways at their fork under a template, and not sooner or later.
func reachFork(samples []forkSample, rendering *Rendering) []forkSample {
	var written labelSet
	for k := kindTitle; k.isLabel(); k++ {
		if !rendering.dropped[k] {
			written |= labelOf(k)
		}
	}
	return slices.DeleteFunc(slices.Clone(samples), func(s forkSample) bool {
		return s.newLabels&written != 0 || s.atName && rendering.dropped[kindName]
	})
}

// One request alone says nothing about a prefix.
const minSamples = 2

// groupSamples puts those for each fork together, and drops the forks that have too few.
func groupSamples(samples []forkSample) []forkSample {
	slices.SortFunc(samples, func(a, b forkSample) int {
		return cmp.Or(cmp.Compare(a.span, b.span), cmp.Compare(a.before, b.before), cmp.Compare(a.request, b.request))
	})
	kept := samples[:0]
	for group := range byFork(samples) {
		if len(group) >= minSamples {
			kept = append(kept, group...)
		}
	}
	return slices.Clone(kept)
}

func byFork(samples []forkSample) iter.Seq[[]forkSample] {
	return func(yield func([]forkSample) bool) {
		for n := 0; len(samples) > 0; samples, n = samples[n:], 0 {
			for n < len(samples) && samples[n].fork == samples[0].fork {
				n++
			}
			if !yield(samples[:n]) {
				return
			}
		}
	}
}

// anchors returns demands that correct the size of shared prefixes, or none if
// all are right. A request's length cannot tell how much of it was the shared
// part, so a tail that the estimate misjudges would resize the system prompt.
//
// Only first turns are evidence: later ones share a whole earlier prompt, whose
// length is known.
func (z *Sizing) anchors() []demand {
	w := z.workload
	changed := false
	var anchors []demand
	for samples := range byFork(w.samples) {
		f, r := samples[0], z.Request(int(samples[0].request))
		overhead, planned, free := r.sizeThrough(f.span)
		if samples = reachFork(samples, r.rendering); !free || len(samples) < minSamples {
			continue
		}
		tokens, known := 0, false
		if hit, agreed := w.agreedHit(samples, overhead+planned); agreed {
			tokens, known = z.sizeAfterHit(samples, hit-overhead, planned), true
		} else if len(samples) >= minPoints {
			tokens, known = z.tails(samples).correct(planned)
		}
		// A size that is right already is pinned too, or another anchor could move it.
		if known && maxCorrection*tokens > planned && tokens < maxCorrection*planned {
			anchors = append(anchors, demand{request: f.request, through: f.span, tokens: tokens})
			changed = changed || tokens != planned
		}
	}
	if !changed {
		return nil
	}
	return anchors
}

// sizeAfterHit sizes a prefix of which the recorded server had cached so many tokens.
// It ends within the next cache block, and where that can be large the prompts' own
// lengths must say where.
func (z *Sizing) sizeAfterHit(samples []forkSample, hit, planned int) int {
	block := z.workload.recordedBlock(int(samples[0].request))
	likely := nearest(planned, hit, block.likely)
	if block.most <= cachemodel.DefaultBlockSize {
		return likely
	}
	tails := z.tails(samples)
	size, corrected := tails.correct(likely)
	switch {
	case corrected && (block.likely == block.most || size > hit+estimateSlack):
		return nearest(size, hit, block.most)
	case tails.favour(planned, likely):
		return nearest(planned, hit, block.most)
	}
	return likely
}

// nearest moves a planned match into the block that follows a hit. The further
// off it was, the less it says about where in that block the prefix ends.
func nearest(match, hit, block int) int {
	margin, last := min(block, cachemodel.DefaultBlockSize)/2, hit+block-1
	// Where the template's tokens fall is known only to a token or two, which would cost a whole
	// block. But a server that matches to the token may have given the hit, so stay close to it.
	first := hit + min(margin, 2)
	switch {
	case match < first:
		return first
	case match > last:
		return last - min(margin, match-last)
	}
	return match
}

// maxCorrection is the factor beyond which evidence is taken to be about something else.
const maxCorrection = 3

// agreedHit returns the median cache hit, and whether most are within a few
// tokens of it. Hits also reflect eviction and traffic that was not recorded.
func (w *Workload) agreedHit(samples []forkSample, planned int) (hit int, agreed bool) {
	var hits []int
	for _, v := range samples {
		hit, prompts := w.recordedHit(int(v.request)), w.requests.Row(int(v.request)).Int(requestReplies)
		// Of a list, vLLM reports one prompt's hit and SGLang their sum.
		if hit*hit > prompts*planned*planned {
			hit /= prompts
		}
		if hit > 0 {
			hits = append(hits, hit)
		}
	}
	if len(hits) < minSamples {
		return 0, false
	}
	slices.Sort(hits)
	hit = hits[len(hits)/2]
	near := 0
	for _, h := range hits {
		if max(h-hit, hit-h) <= 4 {
			near++
		}
	}
	return hit, near >= 2 && 2*near > len(hits)
}

// sizeThrough measures the prompt up to the end of a span. It is free to
// change if no request ends inside it.
func (r *Request) sizeThrough(last spanID) (overhead, tokens int, free bool) {
	for _, p := range r.parts() {
		overhead += r.rendering.cost[p.kind]
		if r.rendering.dropped[p.kind] {
			continue
		}
		for _, s := range r.appendSpans(nil, p) {
			if s.is(markEndsRequest) {
				return 0, 0, false
			}
			tokens += r.sizing.tokens(s)
			if s.id != last {
				continue
			}
			if s.id != p.end {
				// The costs so far include a message's closing and the next one's header,
				// which a match that stops inside a text does not reach.
				overhead -= r.rendering.cost[kindUser]
			}
			return overhead, tokens, true
		}
	}
	return 0, 0, false
}
