package workload

import (
	"strings"

	"github.com/tokentape/tokentape/internal/api"
)

// Flatten returns a request as plain text, for tools that take nothing else: one
// text for a chat, and one for each prompt of a text completion. Filler has the
// planned length. Real text loses its roles, tool definitions and media.
func (r *Request) Flatten() ([]string, error) {
	var texts []string
	separator := " "
	if r.Text {
		_, body, err := r.read()
		if err != nil {
			return nil, err
		}
		for _, s := range outline(body) {
			if s.text != nil && s.text.Value != "" && !s.media && !s.kind.isTool() && !s.kind.isReasoning() {
				texts = append(texts, s.text.Value)
			}
		}
		separator = "\n\n"
	} else {
		for _, passage := range r.layout(Variant{}) {
			var words []byte
			for _, piece := range passage.pieces {
				words = piece.appendWords(words, &r.workload.spans)
			}
			if len(words) > 0 {
				texts = append(texts, string(words))
			}
		}
	}
	if r.API == api.Completions || r.pools() || len(texts) == 0 {
		return texts, nil
	}
	return []string{strings.Join(texts, separator)}, nil
}
