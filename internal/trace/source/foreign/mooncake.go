package foreign

import (
	"slices"
	"strconv"
	"time"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/trace"
)

// Mooncake's times are whole milliseconds. GuideLLM and vLLM read the same fields as seconds, so
// a file that looks like neither Mooncake's own nor AIPerf's must be given its unit. AIPerf's
// rows can have text in place of a length, and a delay in place of a time.
var mooncake = dialect{
	name: "Mooncake",
	matches: func(r *row) bool {
		isWhole := r.has("payload") && (r.peek("payload").Get("messages").Exists() || r.peek("payload").Get("prompt").Exists()) && len(r.names) <= 5
		return r.has("input_length") || r.has("hash_ids") || r.has("text_input") || isWhole || r.has("messages") && (r.has("output_length") || r.has("delay") || r.peek("type").Str == "mooncake_trace")
	},
	start: func(f *File) func(*row) error {
		blocks, sessions, knownUnit, hashed := newBlockSize(f, 512), histories{}, false, false
		times, grown := newTimeline(f), growingSessions{}
		f.finish = blocks.finish
		return func(r *row) error {
			rec := untimed(0)
			rec.Session = digest(r.label("session_id"))
			switch sized := r.given("input_length"); {
			case !sized && r.given("text_input"):
				sessions.of(rec.Session).addTurn(r, rec, r.get("text_input").String())
			case !sized && (r.given("messages") || r.given("payload")):
				mooncakeRequest(r, rec)
			default:
				rec = mooncakeLengths(r, blocks)
				grown.add(r, rec, blocks)
			}
			if !r.given("output_length") {
				f.note("%d rows have no output_length, and get the usual length of the others")
			}
			knownUnit = knownUnit || f.options.TimeUnit != 0 || len(rec.Body) > 0 || r.has("delay") || r.peek("type").Str == "mooncake_trace"
			switch hashed = hashed || r.has("hash_ids"); {
			case knownUnit, !r.given("timestamp"):
			case r.offset("timestamp", time.Millisecond)%1000 != 0:
				r.failField("timestamp", "has a fraction, so it may be in seconds (GuideLLM, vLLM) or milliseconds (AIPerf); "+settle("--time-unit s|ms"))
			case !hashed:
				r.failField("timestamp", "may be in seconds (GuideLLM) or milliseconds (AIPerf) in a file without hash_ids; "+settle("--time-unit s|ms"))
			}
			r.noteUnread("id", "request_id", "type", "timestamp", "delay", "group_id", "is_restart")
			return times.add(r, rec)
		}
	},
}

func mooncakeLengths(r *row, blocks *blockSize) *format.Record {
	r.need("input_length")
	rec := r.file.counted(trace.ClockRelative, 0, r.count("input_length"), r.count("output_length"))
	rec.Prefix = blocks.prefix(r, orZero(rec.PromptTokens))
	rec.Session = digest(r.label("session_id"))
	return rec
}

// growingSessions has the latest turn of each session.
type growingSessions map[string]*lastTurn

type lastTurn struct {
	prompt, output int
	ids            []uint64
}

// add puts the earlier turns before one that has only its new tokens, as AIPerf writes and sends them.
// Other tools write whole prompts, and those have a time or begin with the session's ids.
func (g growingSessions) add(r *row, rec *format.Record, blocks *blockSize) {
	if rec.Session == "" || r.err != nil {
		return
	}
	last, turn := g[rec.Session], &lastTurn{prompt: orZero(rec.PromptTokens), output: usualReply}
	if rec.OutputTokens != nil {
		turn.output = *rec.OutputTokens
	}
	if rec.Prefix != nil {
		turn.ids = slices.Clone(rec.Prefix.IDs)
	}
	switch {
	case last == nil, len(last.ids) > 0 && len(turn.ids) > 0 && last.ids[0] == turn.ids[0]:
	case r.given("timestamp"):
		r.file.note("in %d later turns with a timestamp, input_length is read as the whole prompt; AIPerf would add the earlier turns to it")
	case turn.prompt+last.prompt+last.output > maxTokens:
		r.failField("input_length", "takes its session beyond "+strconv.Itoa(maxTokens)+" tokens")
		return
	default:
		r.file.note("%d later turns have only their new tokens, so the earlier turns and replies are put before them, as AIPerf does")
		turn.prompt += last.prompt + last.output
		turn.ids = last.extend(rec.Session, turn.prompt, min(max(blocks.usual, blocks.least), blocks.most))
		rec.PromptTokens, rec.Prefix = new(turn.prompt), &format.Prefix{IDs: slices.Clone(turn.ids)}
	}
	g[rec.Session] = turn
}

// extend keeps a prompt's whole blocks. What follows them holds a reply, which no other session shares.
func (t *lastTurn) extend(session string, tokens, size int) []uint64 {
	ids := slices.Clone(t.ids[:min(len(t.ids), t.prompt/size)])
	for own := mix.String(session); len(ids)*size < tokens; {
		ids = append(ids, mix.Of(own, uint64(len(ids)), uint64(tokens)))
	}
	return ids
}

// mooncakeRequest reads a row that is sent as it stands, whoever speaks last.
func mooncakeRequest(r *row, rec *format.Record) {
	rec.OutputTokens = r.count("output_length")
	if payload := r.jsonObject("payload"); payload.IsObject() {
		to := api.Completions
		if payload.Get("messages").Exists() {
			to = chatAPI(payload)
		}
		setBody(r, rec, to, []byte(payload.Raw))
		return
	}
	c := readChat(r, "messages")
	setBody(r, rec, c.to, aiperfExtra(r, c.to).Apply(c.body(len(c.messages))))
}
