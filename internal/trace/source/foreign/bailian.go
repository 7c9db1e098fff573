package foreign

import (
	"time"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/trace"
)

// In Bailian a chat_id names one request, and a session is a chain of parents.
var bailian = dialect{
	name: "Bailian",
	matches: func(r *row) bool {
		return r.has("chat_id") && r.has("input_length") && (r.has("parent_chat_id") || r.has("turn"))
	},
	start: func(f *File) func(*row) error {
		blocks, earlier := newBlockSize(f, 16), map[string]string{}
		first := func(id string) string {
			for earlier[id] != "" {
				id = earlier[id]
			}
			return id
		}
		// A parent may come later in the file, or not at all.
		f.finish = func(rec *format.Record) {
			blocks.finish(rec)
			rec.Session = first(rec.Session)
		}
		return func(r *row) error {
			r.need("chat_id", "timestamp", "input_length", "output_length")
			rec := f.counted(trace.ClockRelative, r.offset("timestamp", time.Second), r.count("input_length"), r.count("output_length"))
			rec.Prefix = blocks.prefix(r, orZero(rec.PromptTokens))
			rec.Session, rec.Class = r.label("chat_id"), r.label("type")
			if parent := r.label("parent_chat_id"); parent != "" && parent != "-1" {
				if own, parents := first(rec.Session), first(parent); own != parents {
					earlier[own] = parents
				}
			}
			r.noteUnread("turn")
			return f.add(r, rec)
		}
	},
}
