package foreign

import (
	"cmp"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api"
)

// vLLM's benchmark sends each prompt of its custom data set as one user message.
var vllmCustom = dialect{
	name:    "vLLM custom",
	matches: func(r *row) bool { return r.has("prompt") },
	start: func(f *File) func(*row) error {
		requests, to := 0, cmp.Or(api.ByName(f.options.API), api.Chat)
		return func(r *row) error {
			prompt := r.get("prompt")
			if prompt.Type != gjson.String || !utf8.ValidString(prompt.Str) {
				r.failField("prompt", "must be a string, in UTF-8")
			}
			rec := untimed(requests)
			rec.OutputTokens = r.count("output_tokens")
			request := api.Request{API: to, Stream: true, MaxTokens: orZero(rec.OutputTokens), Messages: []api.Message{message(api.RoleUser, prompt.Str)}}
			setBody(r, rec, to, request.Encode())
			requests++
			return f.add(r, rec)
		}
	},
}
