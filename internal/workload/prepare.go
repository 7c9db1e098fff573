package workload

import (
	"iter"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/ahead"
)

// prepared is a record with all that can be made of it before the earlier ones are known.
type prepared struct {
	*format.Record
	index   int
	err     error
	body    *api.Request // nil if it is not understood
	replies []api.Message
}

// prepare yields a trace's records, up to the first that cannot be read.
func prepare(records Records) iter.Seq[prepared] {
	all := func(yield func(prepared) bool) {
		for i := range records.Len() {
			p := prepared{index: i}
			if p.Record, p.err = records.At(i); p.err != nil {
				yield(p)
				return
			}
			if dialect := api.ByName(p.API); dialect != nil && len(p.Body) > 0 {
				p.body, _ = dialect.ParseInPlace(p.Body) // the request is then skipped
				p.replies = api.ParseReply(p.Reply)
			}
			if !yield(p) {
				return
			}
		}
	}
	return ahead.Of(all, func(p prepared) int {
		if p.err != nil {
			return 0
		}
		return len(p.Body) + len(p.Reply)
	})
}
