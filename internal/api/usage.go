package api

import (
	"bytes"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// AskForUsage returns a body that makes the server end its stream with token
// counts, or nil if the request is no stream, already asks, or is better left
// alone. No other byte changes.
func AskForUsage(body []byte) []byte {
	var stream bool
	var options gjson.Result
	var seen int
	for name, value := range fields(gjson.ParseBytes(body)) {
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
		return bytes.Join([][]byte{body[:start], []byte(`"stream_options":{"include_usage":true},`), body[start:]}, nil)
	case options.Type != gjson.Null && !options.IsObject():
		return nil
	}
	changed, err := sjson.SetBytes(body, "stream_options.include_usage", true)
	if err != nil {
		return nil
	}
	return changed
}

// A usage event is a few hundred bytes, so a longer line need not be held back.
const maxUsageLine = 16 << 10

// UsageFilter removes from a stream the event that AskForUsage added. It holds
// back nothing but an unfinished line.
type UsageFilter struct {
	held    []byte
	out     []byte
	midLine bool // the start of this line has been passed on
	dropped bool // the previous line was the event, so its blank line goes too
	forced  bool // the server sends counts unasked, so the client expects them
}

// Filter returns the bytes to pass on. They are valid until the next call.
func (f *UsageFilter) Filter(p []byte) []byte {
	f.out = f.out[:0]
	for len(p) > 0 {
		end := bytes.IndexByte(p, '\n') + 1
		if end == 0 {
			f.held = append(f.held, p...)
			if f.midLine || len(f.held) > maxUsageLine || bytes.IndexByte(f.held[:len(f.held)-1], '\r') >= 0 {
				f.out, f.held, f.midLine = append(f.out, f.held...), f.held[:0], true
			}
			break
		}
		line := p[:end]
		if len(f.held) > 0 {
			line = append(f.held, line...)
		}
		if f.midLine || f.passes(line) {
			f.out = append(f.out, line...)
		}
		p, f.held, f.midLine = p[end:], f.held[:0], false
	}
	return f.out
}

// Rest returns what was held back when the stream ended.
func (f *UsageFilter) Rest() []byte { return f.held }

func (f *UsageFilter) passes(line []byte) bool {
	afterEvent := f.dropped
	f.dropped = false
	data, isData := bytes.CutPrefix(line, []byte("data:"))
	if !isData {
		return !afterEvent || len(bytes.TrimSpace(line)) > 0
	}
	if f.forced || !bytes.Contains(data, []byte(`"prompt_tokens"`)) {
		return true
	}
	event := gjson.ParseBytes(data)
	if !event.Get("usage").IsObject() || event.Get("error").Exists() {
		return true
	}
	if first := event.Get("choices.0"); first.Exists() {
		f.forced = first.Get("finish_reason").Type == gjson.Null
		return true
	}
	f.dropped = true
	return false
}
