package workload

import (
	"cmp"
	"slices"

	"github.com/tokentape/tokentape/internal/api"
)

// skipsCache reports whether a request asks for its prompt's log probabilities,
// for which a server must compute all of it.
func skipsCache(body *api.Request) bool {
	value := func(name string) string {
		if i := slices.IndexFunc(body.Settings, func(s api.Setting) bool { return s.Name == name }); i >= 0 {
			return body.Settings[i].JSON
		}
		return ""
	}
	logprobs := value("logprobs")
	return value("prompt_logprobs") != "" || value("echo") == "true" && (body.API == api.Chat || logprobs != "" && logprobs != "false")
}

// Literal reports whether the trace states what the request's prompt shared, by
// its text or by block ids. In a shape that rests on estimates.
func (r *Request) Literal() bool { return r.Text || r.bodiless && !r.countsOnly() }

// RecordedBlock is the cache block of the server that the request was recorded on:
// what it probably is, and the most that it can be. Both are zero if that had no hits.
func (r *Request) RecordedBlock() (likely, most int) {
	block := r.workload.recordedBlock(r.Index)
	return block.likely, block.most
}

// Preamble is how many tokens come before the conversation: system messages and tools.
func (p Path) Preamble() int {
	for i, s := range p {
		leads := s.kind == kindOpening || s.kind == kindFirstSystem || s.kind == kindSystem || s.kind.isTool()
		if !leads && (i == 0 || s.kind != kindNextPart) {
			return s.End - s.words
		}
	}
	return p.Tokens()
}

// History is how many tokens reach to the end of the last reply, or zero if there is none.
func (p Path) History() int {
	for _, s := range slices.Backward(p) {
		if s.kind.isAssistant() || s.kind.isCall() {
			return s.End
		}
	}
	return 0
}

// hoistSystems moves later system messages up to the first, as vLLM does with a
// Messages request when the chat template takes none but at the start.
func hoistSystems(passages []passage) {
	systems := map[int]bool{}
	for _, p := range passages {
		if p.kind == kindFirstSystem || p.kind == kindSystem {
			systems[p.message] = true
		}
	}
	rank := func(p passage) int {
		if systems[p.message] || p.kind == kindOpening {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(passages, func(a, b passage) int { return cmp.Compare(rank(a), rank(b)) })
}
