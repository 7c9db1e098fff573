package workload

import (
	"maps"
	"slices"
)

// maxReconciliations bounds the passes over a trace whose counts cannot all be met.
const maxReconciliations = 4

// reconcile mends requests whose documents and messages were each sized for another request,
// which leaves them no span of their own. It pins sizes that fit them and sizes the
// rest again, for as long as that brings the prompts closer to their recorded lengths.
func (z *sizer) reconcile(demands []demand) {
	if !slices.ContainsFunc(z.workload.Templates, func(t *Template) bool { return t.used[kindFirstSource] || t.used[kindFirstSourceAlone] }) {
		return
	}
	off := z.tokensOff()
	for range maxReconciliations {
		before := maps.Clone(z.fixed)
		if z.pinMissed(); len(z.fixed) == len(before) {
			return
		}
		z.meet(demands)
		now := z.tokensOff()
		if now >= off {
			z.fixed = before
			z.meet(demands)
			return
		}
		off = now
	}
}

// tokensOff sums the differences between planned and recorded prompts.
func (z *sizer) tokensOff() (off int) {
	for r := range z.shaped {
		if recorded := r.Recorded.Prompt; recorded != nil {
			off += max(*recorded-r.PromptTokens, r.PromptTokens-*recorded)
		}
	}
	return off
}

// pinMissed fixes the spans of each request with documents that misses its length.
// The last that can takes up the difference.
func (z *sizer) pinMissed() {
	var spans []span
	for r := range z.shaped {
		if r.Recorded.Prompt == nil || *r.Recorded.Prompt == r.PromptTokens || r.hasMedia || !r.rendersSources() {
			continue
		}
		spans = r.rendered(spans)
		missing := *r.Recorded.Prompt - r.overhead() - z.total(spans)
		for _, s := range slices.Backward(spans) {
			if _, pinned := z.fixed[s.id]; pinned {
				continue
			}
			change := max(missing, min(0, 1-z.tokens(s)))
			z.resize(s, z.tokens(s)+change)
			z.fixed[s.id], missing = z.tokens(s), missing-change
		}
	}
}

func (r *Request) rendersSources() bool {
	return slices.ContainsFunc(r.parts(), func(p part) bool { return p.kind.isSource() && !r.rendering.dropped[p.kind] })
}
