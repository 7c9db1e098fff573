package foreign

import (
	"time"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
)

// Mooncake's times are whole milliseconds. GuideLLM and vLLM read the same fields as seconds, so
// a file that looks like neither Mooncake's own nor AIPerf's must be given its unit. AIPerf's
// rows can have text in place of a length, and a delay in place of a time.
var mooncake = dialect{
	name: "Mooncake",
	matches: func(r *row) bool {
		isWhole := r.has("payload") && (r.peek("payload").Get("messages").Exists() || r.peek("payload").Get("prompt").Exists()) && len(r.names) <= 5
		return r.has("input_length") || r.has("hash_ids") || r.has("text_input") || isWhole || r.has("messages") && (r.has("output_length") || r.has("delay"))
	},
	start: func(f *File) func(*row) error {
		blocks, sessions, knownUnit, hashed := newBlockSize(f, 512), histories{}, false, false
		times := newTimeline(f)
		f.finish = blocks.finish
		return func(r *row) error {
			rec := untimed(0)
			rec.Session = digest(r.label("session_id"))
			switch {
			case r.given("text_input"):
				sessions.of(rec.Session).addTurn(r, rec, r.get("text_input").String())
			case r.given("messages"), r.given("payload"):
				mooncakeRequest(r, rec)
			default:
				rec = mooncakeLengths(r, blocks)
			}
			if !r.given("output_length") {
				f.note("%d rows have no output_length, and get the usual length of the others")
			}
			knownUnit = knownUnit || f.options.TimeUnit != 0 || len(rec.Body) > 0 || r.has("delay")
			switch hashed = hashed || r.has("hash_ids"); {
			case knownUnit, !r.given("timestamp"):
			case r.offset("timestamp", time.Millisecond)%1000 != 0:
				r.failField("timestamp", "has a fraction, so it may be in seconds (GuideLLM, vLLM) or milliseconds (AIPerf); "+settle("--time-unit s|ms"))
			case !hashed:
				r.failField("timestamp", "may be in seconds (GuideLLM) or milliseconds (AIPerf) in a file without hash_ids; "+settle("--time-unit s|ms"))
			}
			r.noteUnread("id", "request_id", "type", "timestamp", "delay")
			return times.add(r, rec)
		}
	},
}

func mooncakeLengths(r *row, blocks *blockSize) *format.Record {
	r.need("input_length")
	rec := r.file.counted(trace.ClockRelative, 0, r.count("input_length"), r.count("output_length"))
	rec.Prefix = blocks.prefix(r, orZero(rec.PromptTokens))
	if rec.Session = digest(r.label("session_id")); rec.Session != "" {
		r.file.note("in the %d rows with a session_id, input_length is read as the whole prompt; AIPerf would add the earlier turns to it")
	}
	return rec
}

// mooncakeRequest reads a row that is sent as it stands, whoever speaks last.
func mooncakeRequest(r *row, rec *format.Record) {
	rec.OutputTokens = r.count("output_length")
	if payload := r.jsonObject("payload"); payload.IsObject() {
		to := api.Completions
		if payload.Get("messages").Exists() {
			to = api.Chat
		}
		setBody(r, rec, to, []byte(payload.Raw))
		return
	}
	c := readChat(r, "messages")
	setBody(r, rec, c.to, aiperfExtra(r, c.to).Apply(c.body(len(c.messages))))
}
