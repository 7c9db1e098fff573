package foreign

import "github.com/tokentape/tokentape/internal/trace"

var azure = dialect{
	name:    "Azure",
	matches: func(r *row) bool { return r.has("ContextTokens") || r.has("GeneratedTokens") },
	start: func(f *File) func(*row) error {
		return func(r *row) error {
			r.need("TIMESTAMP", "ContextTokens", "GeneratedTokens")
			if orZero(r.count("NumImages")) > 0 {
				f.note("requests with images are read as text of the same length: %d")
			}
			rec := f.counted(trace.ClockUTC, r.instant("TIMESTAMP", 0), r.count("ContextTokens"), r.count("GeneratedTokens"))
			r.noteUnread("id")
			return f.add(r, rec)
		}
	},
}
