package api

import (
	"bytes"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

const askMember = `"stream_options":{"include_usage":true},`

// AskForUsage returns a body that makes the server end its stream with token
// counts, or nil if the request is no stream, already asks, or is better left
// alone. No other byte changes. It may ask room for an empty buffer to use.
func (a *API) AskForUsage(body []byte, room func(size int) []byte) []byte {
	if !a.usageOptional {
		return nil
	}
	var stream bool
	var options gjson.Result
	var seen int
	for name, value := range jsonscan.Named(gjson.Parse(jsonscan.View(body)), "stream", "stream_options") {
		switch name {
		case "stream":
			stream = value.Type == gjson.True
		case "stream_options":
			options = value
			seen++
		}
	}
	asked := options.Get("include_usage")
	switch {
	case !stream, seen > 1, asked.Type != gjson.Null && asked.Type != gjson.False:
		return nil
	case options.Get("continuous_usage_stats").Bool():
		// Ignored today; asking would put counts on every event.
		return nil
	case seen == 0:
		start := bytes.IndexByte(body, '{') + 1
		changed := append(room(len(body)+len(askMember)), body[:start]...)
		changed = append(changed, askMember...)
		return append(changed, body[start:]...)
	case options.Type != gjson.Null && !options.IsObject():
		return nil
	}
	changed, err := sjson.SetBytes(body, "stream_options.include_usage", true)
	if err != nil {
		return nil
	}
	return changed
}
