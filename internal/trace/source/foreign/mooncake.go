package foreign

import (
	"time"

	"github.com/tokentape/tokentape/internal/trace"
)

// Mooncake's times are whole milliseconds. GuideLLM and vLLM read the same fields
// as seconds, so a file that does not look like Mooncake's own must be given its unit.
var mooncake = dialect{
	name:    "Mooncake",
	matches: func(r *row) bool { return r.has("input_length") || r.has("hash_ids") },
	start: func(f *File) func(*row) error {
		blocks, hashed := newBlockSize(f, 512), false
		f.finish = blocks.finish
		return func(r *row) error {
			r.need("timestamp", "input_length", "output_length")
			rec := f.counted(trace.ClockRelative, r.offset("timestamp", time.Millisecond), r.count("input_length"), r.count("output_length"))
			rec.Prefix = blocks.prefix(r, orZero(rec.PromptTokens))
			switch hashed = hashed || r.has("hash_ids"); {
			case f.options.TimeUnit != 0:
			case rec.Arrival%1000 != 0:
				r.failField("timestamp", "has a fraction, so it may be in seconds (GuideLLM, vLLM) or milliseconds (AIPerf); "+settle("--time-unit s|ms"))
			case !hashed:
				r.failField("timestamp", "may be in seconds (GuideLLM) or milliseconds (AIPerf) in a file without hash_ids; "+settle("--time-unit s|ms"))
			}
			if rec.Session = digest(r.label("session_id")); rec.Session != "" {
				f.note("in the %d rows with a session_id, input_length is read as the whole prompt; AIPerf would add the earlier turns to it")
			}
			r.noteUnread("id", "request_id")
			return f.add(r, rec)
		}
	},
}
