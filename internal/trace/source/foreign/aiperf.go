package foreign

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
)

var (
	aiperfMedia  = []string{"image", "images", "image_uuids", "audio", "audios", "video", "videos"}
	aiperfFields = append([]string{"type", "text", "texts", "timestamp", "delay", "role", "session_id", "output_length", "extra"}, aiperfMedia...)
)

// A single turn stands alone, even in a session. Many logs have a "text", so no other field may be there.
var aiperfSingleTurn = dialect{
	name: "AIPerf single-turn",
	matches: func(r *row) bool {
		isOther := func(name string) bool {
			return !slices.ContainsFunc(aiperfFields, func(own string) bool { return fold(own) == name })
		}
		return r.source.IsObject() && (r.has("text") || r.has("texts") || r.has("image") || r.has("images")) && !slices.ContainsFunc(r.names, isOther)
	},
	start: func(f *File) func(*row) error {
		times := newTimeline(f)
		return func(r *row) error {
			rec := untimed(0)
			rec.Session = digest(r.label("session_id"))
			if !new(history).addTurn(r, rec, aiperfText(r)) {
				return nil
			}
			r.noteUnread("type", "timestamp", "delay")
			return times.add(r, rec)
		}
	},
}

var aiperfMultiTurn = dialect{
	name: "AIPerf multi-turn",
	matches: func(r *row) bool {
		return r.peek("turns").Get("#(text)").Exists() || r.peek("turns").Get("#(texts)").Exists()
	},
	start: func(f *File) func(*row) error {
		times, sessions, rows := newTimeline(f), histories{}, 0
		return func(r *row) error {
			r.need("turns")
			rows++
			// Rows with one id are one conversation.
			session, past := "row "+strconv.Itoa(rows), new(history)
			if id := r.label("session_id"); id != "" {
				session, past = digest(id), sessions.of(digest(id))
			}
			r.noteUnread("type")
			turns := r.list("turns")
			if len(past.messages) == 0 && len(turns) > 1 && isSystemPrompt(turns[0]) && turns[1].label("role") != api.RoleSystem {
				past.messages, turns = []api.Message{message(api.RoleSystem, aiperfText(turns[0]))}, turns[1:]
			}
			for _, turn := range turns {
				rec := untimed(0)
				if rec.Session = session; !past.addTurn(turn, rec, aiperfText(turn)) {
					continue
				}
				turn.noteUnread("type", "timestamp", "delay")
				if err := times.add(turn, rec); err != nil {
					return err
				}
			}
			return nil
		}
	},
}

// isSystemPrompt tells an opening turn that AIPerf puts before the others, and does not send alone.
func isSystemPrompt(turn *row) bool {
	return turn.label("role") == api.RoleSystem && turn.firstGiven("timestamp", "delay", "output_length", "extra") == "" && turn.firstGiven(aiperfMedia...) == ""
}

// aiperfText joins a turn's texts, which may be strings or named lists of them.
func aiperfText(r *row) string {
	if slices.ContainsFunc(aiperfMedia, func(name string) bool { return hasValue(r.get(name)) }) {
		r.file.note("images, audio and video are left out of %d turns")
	}
	var parts []string
	for _, item := range append(r.array("texts"), r.get("text")) {
		if item.IsObject() {
			item = item.Get("contents")
		}
		for _, text := range r.items("texts", item) {
			if parts = append(parts, text.Str); text.Type != gjson.String {
				r.failField("text", "must be a string")
			}
		}
	}
	return strings.Join(parts, "\n")
}

// A history is a conversation of which the file has only the user's side.
type history struct {
	messages        []api.Message
	bytes, repeated int // of its messages, and of all its requests
}

type histories map[string]*history

func (h histories) of(session string) *history {
	if session == "" {
		return new(history)
	}
	if h[session] == nil {
		h[session] = new(history)
	}
	return h[session]
}

// usualReply is the length of a stand-in for a reply that has none, as replay takes it.
const usualReply = 128

// mostStandIn bounds a stand-in, which every later turn repeats.
const mostStandIn = 1 << 15

// addTurn gives a record its body, and reports false for a turn without text.
func (h *history) addTurn(r *row, rec *format.Record, text string) bool {
	if text == "" {
		r.file.note("turns without text are left out: %d")
		return false
	}
	if len(h.messages) >= maxTurns {
		r.fail("a conversation has more than %d messages", maxTurns)
		return false
	}
	if len(h.messages) > 1 {
		r.file.note("%d later turns repeat replies that the file does not hold, so plain words of the same length stand in for them")
	}
	if h.repeated += h.bytes; h.repeated > maxRowBytes {
		r.fail("the requests of a conversation come to more than %d MiB", maxRowBytes>>20)
		return false
	}
	rec.OutputTokens = r.count("output_length")
	h.messages = append(h.messages, message(cmp.Or(r.label("role"), api.RoleUser), text))
	request := api.Request{API: api.Chat, Stream: true, Messages: h.messages, MaxTokens: orZero(rec.OutputTokens)}
	if r.file.uses(apiFlag); len(h.messages) == 1 && rec.Session == "" {
		request.API = cmp.Or(api.ByName(r.file.options.API), api.Chat)
	}
	setBody(r, rec, request.API, aiperfExtra(r, request.API).Apply(request.Encode()))
	reply := strings.TrimSpace(strings.Repeat("and ", min(cmp.Or(orZero(rec.OutputTokens), usualReply), mostStandIn)))
	h.messages, h.bytes = append(h.messages, message(api.RoleAssistant, reply)), h.bytes+len(text)+len(reply)
	return true
}

// aiperfExtra is what a row adds to its request's body.
func aiperfExtra(r *row, to *api.API) api.Fields {
	extra, c := r.object("extra"), chat{to: to, fields: api.Fields{}}
	c.carry(extra)
	extra.noteUnread()
	return c.fields
}
