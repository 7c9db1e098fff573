package foreign

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
)

// vLLM's benchmark sends each prompt of its custom data set as one user message.
// Home-made logs have a prompt in each row too, so their usual columns are read.
var vllmCustom = dialect{
	name: "vLLM custom",
	matches: func(r *row) bool {
		return r.has("prompt") && !r.has("hash_ids") && (!r.has("custom_id") || !r.has("body"))
	},
	start: func(f *File) func(*row) error {
		f.uses(apiFlag)
		requests, to := 0, cmp.Or(api.ByName(f.options.API), api.Chat)
		var times promptTimes
		return func(r *row) error {
			prompt := r.get("prompt")
			if prompt.Type != gjson.String || !utf8.ValidString(prompt.Str) {
				r.failField("prompt", "must be a string, in UTF-8")
			}
			if requests == 0 {
				times = findPromptTimes(r)
			}
			rec := times.start(r, requests)
			if name := r.firstGiven("output_tokens", "output_length", "output_len", "completion_tokens", "generated_tokens", "response_tokens"); name != "" {
				rec.OutputTokens = r.count(name)
			}
			request := api.Request{API: to, Stream: true, MaxTokens: orZero(cmp.Or(rec.OutputTokens, r.count("max_tokens")))}
			if to.Family() == api.Chat.Name {
				request.Messages, request.Tools = readSystem(r), readTools(r)
			}
			request.Messages = append(request.Messages, message(api.RoleUser, prompt.Str))
			rec.Session = digest(r.label("session_id"))
			setBody(r, rec, to, request.Encode())
			r.noteUnread("id", "prompt_tokens", "prompt_len", "input_tokens", "input_length", "total_tokens", times.unitless)
			requests++
			return f.add(r, rec)
		}
	},
}

// promptTimes is where a file of prompts has its arrivals, as its first row shows.
type promptTimes struct {
	name, clock string
	unitless    string // a field that is not read for want of a unit
}

func findPromptTimes(r *row) promptTimes {
	name := r.firstGiven("timestamp", "arrival", "arrival_time", "start_time", "created_at", "time", "ts")
	text := r.peek(name).String()
	switch {
	case name == "":
	case dateAndTime.MatchString(strings.TrimSpace(text)):
		return promptTimes{name: name, clock: trace.ClockUTC}
	case !plainNumber.MatchString(text) && !groupedNumber.MatchString(text):
	case r.file.options.TimeUnit != 0:
		return promptTimes{name: name, clock: trace.ClockRelative}
	default:
		r.file.note(fmt.Sprintf("its times are left out, since %q is a number without a unit; %s", name, settle(timeUnits)))
		return promptTimes{unitless: name}
	}
	return promptTimes{}
}

func (t promptTimes) start(r *row, n int) *format.Record {
	rec := untimed(n)
	if t.name != "" {
		r.need(t.name)
		rec.Clock, rec.Arrival = t.clock, r.instant(t.name, 0)
	}
	return rec
}
