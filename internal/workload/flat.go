package workload

import (
	"fmt"
	"strings"

	"github.com/tokentape/tokentape/internal/api"
)

// Flatten returns a request as plain text, for tools that take nothing else: one
// text for a chat, and one for each prompt of a text completion. Filler has the
// planned length. Real text loses its roles, tool definitions and media.
func (p *Plan) Flatten(r *Request) ([]string, error) {
	var texts []string
	separator := " "
	if r.Text {
		record, err := p.records.At(r.record)
		if err != nil {
			return nil, err
		}
		_, body, err := p.parse(r, record)
		if err != nil {
			return nil, fmt.Errorf("record %s: %w", r.ID, err)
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
				words = piece.appendWords(words, &p.spans)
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
