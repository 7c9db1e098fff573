package workload

import (
	"slices"

	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/cachemodel"
)

// Path is a prompt as a prefix cache sees it: a row of steps, each with a key
// that stands for everything up to its end.
type Path []Step

// Step is one stretch of a prompt.
type Step struct {
	// Key is equal in two prompts that we expect to be equal this far, and End
	// is how many tokens that is.
	Key uint64
	End int
	// Loose is equal in two prompts that some template could render alike this
	// far. Reach is the most that such a server could match if this is the first
	// step whose Loose is new to it.
	Loose uint64
	Reach int

	kind  kind
	cost  int // the template's tokens in it
	words int
	stub  bool
}

// Tokens is the prompt's length.
func (p Path) Tokens() int { return p[len(p)-1].End }

// Prompt is the path as a cache model takes it.
func (p Path) Prompt() cachemodel.Prompt {
	prompt := make(cachemodel.Prompt, len(p))
	for i, s := range p {
		prompt[i] = cachemodel.Step{Key: s.Key, End: s.End}
	}
	return prompt
}

// Kept is the path up to a variant's cut.
func (p Path) Kept() Path {
	if i := slices.IndexFunc(p, func(s Step) bool { return s.stub }); i > 0 {
		return p[:i]
	}
	return p
}

// Words is how many tokens of text lie within the path's first so many tokens,
// the rest being the template's. It is what a variant's Keep counts.
func (p Path) Words(tokens int) (words int) {
	for _, s := range p {
		words += min(s.words, max(0, tokens-(s.End-s.words)))
	}
	return words
}

// Then returns the step that generating a reply adds after this one.
func (s Step) Then(reply Reply) Step {
	text := mix.String(reply.Text)
	return Step{Key: mix.Of(s.Key, text), Loose: mix.Of(s.Loose, text), End: s.End + reply.Tokens, words: reply.Tokens}
}

// Predictable reports whether Path can tell what a server would cache of the
// request. It cannot for a list of prompts, nor place an image's tokens.
func (r *Request) Predictable() bool {
	return r.last != 0 && !r.hasMedia && !r.pools() && r.Prompts == 1
}

// Path returns the path of a variant of a request that has a body.
func (r *Request) Path(v Variant) Path {
	passages := r.layout(v)
	if r.rendering.hoists {
		hoistSystems(passages)
	}
	path := make(Path, 0, len(passages)+4)
	var at Step
	for _, p := range passages {
		cost := r.rendering.cost[p.kind]
		add := func() {
			at.kind, at.stub, at.cost, at.End, cost = p.kind, p.stub, cost, at.End+cost, 0
			path = append(path, at)
		}
		if p.fresh != nil {
			at = at.Then(*p.fresh)
			add()
			continue
		}
		if p.kind == kindPrompt {
			at.Key, at.Loose = 0, 0 // each prompt of a list stands alone
		}
		at.Key = mix.Of(at.Key, uint64(p.kind))
		if len(p.pieces) == 0 || r.rendering.dropped[p.kind] {
			at.words = 0
			add()
			continue
		}
		for _, piece := range p.pieces {
			at.Key = mix.Of(at.Key, piece.hash(), piece.salt, uint64(piece.words))
			if !p.kind.floats() && !p.kind.isAside() {
				at.Loose = mix.Of(at.Loose, piece.hash(), piece.salt)
			}
			at.words, at.End = piece.words, at.End+piece.words
			add()
		}
	}
	r.setReach(path)
	return path
}

// setReach lets a match run on to the next text that only a client can have
// written: through the template's own tokens, and through a reply, which the
// server may have generated word for word. Tools and documents are allowed for wherever they stand.
func (r *Request) setReach(path Path) {
	reach, tools := path.Tokens(), 0
	for i, s := range slices.Backward(path) {
		switch {
		case s.kind.floats():
			tools += s.cost + s.words
		case s.words > 0 && !s.kind.isAssistant() && !s.kind.isCall() && !s.kind.isAside():
			reach = s.End - s.words + tools
		}
		path[i].Reach = reach
		if r.Text {
			// Real text can agree for part of a block more, and the size of a shared
			// prefix in it is an estimate.
			path[i].Reach += reach/2 + 64
		}
	}
}
