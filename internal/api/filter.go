package api

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

// A usage event is a few hundred bytes, so a longer line need not be held back.
const maxUsageLine = 16 << 10

// Servers end the stream's last event with these members, so asking for usage
// moves them off the finish event: the first on vLLM, the second on llama.cpp.
var movedMembers = []string{"system_fingerprint", "timings"}

// UsageFilter undoes in a stream what AskForUsage did: it removes the usage event,
// and returns to the finish event the members that moved. For that it holds back
// an unfinished line, and a finish event until the next line or Release.
type UsageFilter struct {
	partial []byte // the unfinished line
	finish  []byte // the finish event's line, and its blank line once that has come
	out     []byte
	midLine bool // the start of this line has been passed on
	dropped bool // the previous line was the usage event, so its blank line goes too
	forced  bool // the server sends counts unasked, so the client expects them
	ended   bool // a choice has had its finish reason
}

// Filter returns the bytes to pass on. Like those of Release and Rest, they are
// valid until the next call, and may be p itself.
func (f *UsageFilter) Filter(p []byte) []byte {
	if f.passesWhole(p) {
		return p
	}
	f.out = f.out[:0]
	for len(p) > 0 {
		end := bytes.IndexByte(p, '\n') + 1
		if end == 0 {
			f.partial = append(f.partial, p...)
			if f.midLine || !mayBeUsage(f.partial) {
				f.pass(f.partial)
				f.partial, f.midLine = f.partial[:0], true
			}
			break
		}
		line := p[:end]
		if len(f.partial) > 0 {
			line = append(f.partial, line...)
		}
		if f.midLine {
			f.pass(line)
		} else {
			f.readLine(line)
		}
		p, f.partial, f.midLine = p[end:], f.partial[:0], false
	}
	return f.out
}

// mayBeUsage reports whether an unfinished line is worth holding back. A stream
// whose lines end in a bare carriage return would never finish one.
func mayBeUsage(line []byte) bool {
	return len(line) <= maxUsageLine && bytes.IndexByte(line[:len(line)-1], '\r') < 0
}

// passesWhole reports whether p is what nearly every piece is: one whole event in
// mid-stream, which needs no copy.
func (f *UsageFilter) passesWhole(p []byte) bool {
	return len(f.partial)+len(f.finish) == 0 && !f.midLine && !f.dropped &&
		bytes.HasSuffix(p, []byte("\n\n")) && bytes.IndexByte(p, '\n') == len(p)-2 &&
		!counts(p) && !finishes(p)
}

// Holding reports whether a finish event is waiting for the next one.
func (f *UsageFilter) Holding() bool { return len(f.finish) > 0 }

// Release stops waiting, and returns the finish event as it came.
func (f *UsageFilter) Release() []byte {
	f.out = f.out[:0]
	f.pass(nil)
	return f.out
}

// Rest returns what was held back when the stream ended.
func (f *UsageFilter) Rest() []byte {
	f.out = f.out[:0]
	f.pass(f.partial)
	f.partial = nil
	return f.out
}

// pass sends p on, after the finish event if one is held.
func (f *UsageFilter) pass(p []byte) {
	f.out = append(f.out, f.finish...)
	f.out = append(f.out, p...)
	f.finish = f.finish[:0]
}

func (f *UsageFilter) readLine(line []byte) {
	afterUsage := f.dropped
	f.dropped = false
	data, isData := bytes.CutPrefix(line, []byte("data:"))
	blank := !isData && len(bytes.TrimSpace(line)) == 0
	switch {
	case blank && afterUsage:
	case blank && bytes.Count(f.finish, []byte{'\n'}) == 1:
		f.finish = append(f.finish, line...)
	case !isData || f.forced:
		f.pass(line)
	case counts(data):
		if event := gjson.ParseBytes(data); f.wasAdded(event) {
			f.restore(event)
			line, f.dropped = nil, true
		}
		f.pass(line)
	case finishes(data):
		f.pass(nil)
		f.ended = true
		f.finish = append(f.finish, line...)
	default:
		f.pass(line)
	}
}

// wasAdded reports whether an event is there only because we asked.
func (f *UsageFilter) wasAdded(event gjson.Result) bool {
	if !event.Get("usage").IsObject() || event.Get("error").Exists() {
		return false
	}
	first := event.Get("choices.0")
	if !first.Exists() {
		return true
	}
	if first.Get("finish_reason").Str != "" {
		f.ended = true
		return false
	}
	// LiteLLM gives its usage event an empty choice.
	added := f.ended && readChatDelta(first.Get("delta")).size() == 0 && first.Get("text").Str == ""
	f.forced = !added
	return added
}

// counts reports whether an event may have usage, which need not have the prompt's count.
func counts(data []byte) bool {
	return afterKey(data, `_tokens"`) != nil && (afterKey(data, `"prompt_tokens"`) != nil || afterKey(data, `"completion_tokens"`) != nil)
}

// restore ends the held finish event with the members that it lost to the usage event.
func (f *UsageFilter) restore(usage gjson.Result) {
	held := bytes.TrimPrefix(f.finish, []byte("data:"))
	finish := gjson.ParseBytes(held)
	if !finish.IsObject() || !gjson.ValidBytes(held) {
		return
	}
	var lost []byte
	usage.ForEach(func(name, value gjson.Result) bool {
		if slices.Contains(movedMembers, name.Str) && value.Type != gjson.Null && !finish.Get(name.Str).Exists() {
			lost = append(lost, ","+name.Raw+":"+value.Raw...)
		}
		return true
	})
	f.finish = slices.Insert(f.finish, bytes.LastIndexByte(f.finish, '}'), lost...)
}

// finishes reports whether an event has a finish reason. It runs on every event,
// so it does not parse; inside a string, the name's quotes would be escaped.
func finishes(data []byte) bool {
	value := afterKey(data, `"finish_reason"`)
	for len(value) > 0 && (value[0] == ':' || value[0] == ' ') {
		value = value[1:]
	}
	return len(value) > 1 && value[0] == '"' && value[1] != '"'
}

// afterKey returns what follows the first occurrence of a quoted key, or nil.
// It looks for the key's underscore, since quotes are everywhere.
func afterKey(data []byte, key string) []byte {
	lead := strings.IndexByte(key, '_')
	for start := 0; start+len(key) <= len(data); start++ {
		skip := bytes.IndexByte(data[start+lead:], '_')
		if skip < 0 {
			break
		}
		start += skip
		if strings.HasPrefix(jsonscan.View(data[start:]), key) {
			return data[start+len(key):]
		}
	}
	return nil
}
