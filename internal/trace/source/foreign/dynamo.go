package foreign

import (
	"cmp"
	"strings"
	"time"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/trace"
)

var dynamo = dialect{
	name:    "Dynamo",
	matches: func(r *row) bool { return strings.HasPrefix(dynamoEvent(r).label("schema"), "dynamo.") },
	start: func(f *File) func(*row) error {
		return func(r *row) error {
			event := dynamoEvent(r)
			event.need("event_type")
			kind := event.label("event_type")
			if kind == "request_payload" {
				f.note("rows with a request's text and settings are left out, and only its lengths and block ids are read: %d")
			}
			if kind != "request_end" {
				return nil // a tool's event is no request
			}
			request, agent := event.object("request"), event.object("agent_context")
			replay := request.object("replay")
			rec := f.counted(trace.ClockUTC, request.offset("request_received_ms", time.Millisecond),
				cmp.Or(replay.count("input_length"), request.count("input_tokens")), request.count("output_tokens"))
			rec.Model, rec.Outcome, rec.CachedTokens = request.label("model"), trace.OK, request.count("cached_tokens")
			rec.Cache = trace.Marker(rec.PromptTokens, rec.CachedTokens)
			rec.TTFTMillis, rec.E2EMillis = request.millis("ttft_ms", 1), request.millis("total_time_ms", 1)
			rec.Session = digest(cmp.Or(agent.label("trajectory_id"), agent.label("session_id")))
			rec.ParentSession = digest(cmp.Or(agent.label("parent_trajectory_id"), agent.label("parent_session_id")))
			if ids := replay.ids("input_sequence_hashes", 10); len(ids) > 0 {
				size := orZero(replay.count("trace_block_size"))
				if size == 0 {
					replay.failField("trace_block_size", "must be above zero")
				} else if len(ids) != (orZero(rec.PromptTokens)+size-1)/size {
					f.note(misfitIDs)
				}
				rec.Prefix = &format.Prefix{Scope: f.Format, BlockSize: size, IDs: ids}
			}
			return f.addLogged(r, request.label("request_id"), rec)
		}
	},
}

// dynamoEvent looks inside the wrapper that some writers add.
func dynamoEvent(r *row) *row {
	if r.has("event") {
		return r.object("event")
	}
	return r
}
