package workload

import (
	"slices"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/privacy/shape"
)

// position is where a field's value parts prompts that are otherwise alike.
type position int

const (
	nowhere position = iota // that the cached counts show
	atStart
	afterSystem
	places
)

var placeNames = [places]string{atStart: "at the start of the prompt", afterSystem: "after the system prompt"}

// finding is what the recorded cached counts show of a field that was left out.
type finding struct {
	place    position
	guessed  bool    // there were no counts
	withheld float64 // the share of prompt tokens that it kept from being cached
}

// witnesses are the values that a field had, from the first request with it on.
type witnesses struct {
	first  int
	values map[int]string // by request
}

const (
	maxWitnesses = 2000
	// Eviction explains a hit that is missing, and nothing explains one too many.
	surplusWeight = 4
	// A prediction may be off by the tokens that a template writes first.
	templateSlack = 32
)

// weigh predicts the recorded cached counts with the field in each place, and finds the one that fits.
func (w *Workload) weigh(f lostField, seen witnesses) finding {
	if len(seen.values) == 0 {
		return finding{}
	}
	var caches [places]cachemodel.Unlimited
	var misfit, predicted [places]int
	var room fetched
	tokens := 0
	for i := seen.first; i < min(w.Len(), seen.first+maxWitnesses); i++ {
		r := w.plain().fetch(i, &room)
		if !r.Predictable() || r.bodiless || !r.Served() || r.SkipsCache {
			continue
		}
		path, value, hit := r.Path(Variant{}), valueShape(f, seen.values[i]), w.recordedHit(i)
		block := max(w.recordedBlock(i).likely, cachemodel.DefaultBlockSize)
		for at := range places {
			held := caches[at].Add(path.with(value, at))
			if hit >= 0 {
				misfit[at] += max(0, held-hit-block) + surplusWeight*max(0, hit-held-templateSlack)
				predicted[at] += held
			}
		}
		if hit >= 0 {
			tokens += path.Tokens()
		}
	}
	if tokens == 0 && api.IsArgument(f.path) {
		return finding{place: atStart, guessed: true} // clients pass arguments that the template uses
	}
	best := position(slices.Index(misfit[:], slices.Min(misfit[:])))
	// It must explain a real part of what is amiss, and 1% of all tokens.
	if gain := misfit[nowhere] - misfit[best]; gain <= max(misfit[nowhere]/4, tokens/100, templateSlack) {
		return finding{}
	}
	return finding{place: best, withheld: float64(predicted[nowhere]-predicted[best]) / float64(tokens)}
}

// valueShape is a value as a prompt would hold it. Only an argument's length counts.
func valueShape(f lostField, value string) shape.Text {
	if text, err := shape.ParseText(value); err == nil && (value == "" || api.IsArgument(f.path)) {
		return text
	}
	return shape.Text{Blocks: []uint64{mix.String(value)}}
}

// with returns the prompt as it would be with a text in a place, and as long as it is.
func (p Path) with(text shape.Text, at position) cachemodel.Prompt {
	if at == nowhere || len(text.Blocks) == 0 {
		return p.Prompt()
	}
	cut := 0
	if at == afterSystem {
		cut = max(0, slices.IndexFunc(p, func(s Step) bool { return s.kind == kindUser || s.kind.isAssistant() }))
	}
	all := max(1, p.Tokens())
	length := min(text.Tokens, all*9/10)
	prompt := make(cachemodel.Prompt, 0, len(p)+len(text.Blocks))
	var last cachemodel.Step
	for i, s := range p {
		if i == cut {
			start := last.End
			for n, block := range text.Blocks {
				last = cachemodel.Step{Key: mix.Of(last.Key, block), End: start + min(shape.BlockStart(n+1), length)}
				prompt = append(prompt, last)
			}
		}
		step := cachemodel.Step{Key: s.Key, End: s.End * (all - length) / all}
		if i >= cut {
			step = cachemodel.Step{Key: mix.Of(last.Key, s.Key), End: max(last.End, step.End+length)}
		}
		last, prompt = step, append(prompt, step)
	}
	return prompt
}
