package foreign

import (
	"time"

	"github.com/tokentape/tokentape/internal/trace"
)

var burstGPT = dialect{
	name:    "BurstGPT",
	matches: func(r *row) bool { return r.has("Request tokens") || r.has("Response tokens") },
	start: func(f *File) func(*row) error {
		return func(r *row) error {
			r.need("Timestamp", "Request tokens", "Response tokens")
			rec := f.counted(trace.ClockRelative, r.offset("Timestamp", time.Second), r.count("Request tokens"), r.count("Response tokens"))
			rec.Model, rec.Class, rec.Session = r.label("Model"), r.label("Log Type"), digest(r.label("Session ID"))
			rec.Outcome, rec.E2EMillis = trace.OK, r.millis("Elapsed time", 1000)
			if orZero(rec.OutputTokens) == 0 { // how it marks a failure
				rec.Outcome = trace.Empty
			}
			r.noteUnread("id", "Total tokens")
			return f.add(r, rec)
		}
	},
}
