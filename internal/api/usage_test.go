package api

import (
	"strings"
	"testing"
)

func TestAskingForUsageChangesNothingElse(t *testing.T) {
	const ask = `"stream_options":{"include_usage":true}`
	const rest = `"seed":9007199254740993, "vendor_x":{"b":1,"a":2,"stream":false},"p":"\u00e9<"`
	for body, want := range map[string]string{
		" \n{ " + rest + `,"stream":true}`:                                      " \n{" + ask + ", " + rest + `,"stream":true}`,
		`{"stream":true,"stream_options":{"include_usage":false},` + rest + `}`: `{"stream":true,` + ask + `,` + rest + `}`,
		`{"stream":true,"stream_options":null,` + rest + `}`:                    `{"stream":true,` + ask + `,` + rest + `}`,
		`{"stream":true,"stream_options":{}}`:                                   `{"stream":true,` + ask + `}`,
		` {"stream":true,"stream_options":{"x":1,"include_usage":null}}` + "\n": ` {"stream":true,"stream_options":{"x":1,"include_usage":true}}` + "\n",
		` {"stream":true,"stream_options":{"x":1}}` + "\n":                      ` {"stream":true,"stream_options":{"x":1,"include_usage":true}}` + "\n",
		`{"stream":true,` + ask + `}`:                                           "",
		`{"stream":true,"stream_options":{"include_usage":"yes"}}`:              "",
		`{"stream":true,"stream_options":{"continuous_usage_stats":true}}`:      "",
		`{"stream":true,"stream_options":[]}`:                                   "",
		`{"stream":true,"stream_options":{},"stream_options":{}}`:               "",
		`{"stream":true,"stream":false}`:                                        "",
		`{"metadata":{"stream":true}}`:                                          "",
		`[{"stream":true}]`:                                                     "",
		``:                                                                      "",
	} {
		original := []byte(body)
		same(t, body, string(Chat.AskForUsage(original, newBuffer)), want)
		same(t, "the caller's bytes", string(original), body)
	}
}

func filter(pieces ...string) string {
	var f UsageFilter
	var out []byte
	for _, piece := range pieces {
		out = append(out, f.Filter([]byte(piece))...)
	}
	return string(append(out, f.Rest()...))
}

func TestFilterRemovesOnlyTheAddedEventHoweverItIsCut(t *testing.T) {
	const counts = `"usage":{"prompt_tokens":1}`
	added := "data: " + counted(3) + "\n\n"
	for name, c := range map[string]struct {
		before, after string
		stays         bool
	}{
		"plain":            {before: ": ping\n\ndata: " + word + "\n\n", after: "data: [DONE]\n\n"},
		"unfinished tail":  {after: "data: {"},
		"text about usage": {before: "data: " + says(`"content":"\"prompt_tokens\""`) + "\n\n"},
		"error":            {before: `data: {"error":{},` + counts + "}\n\n"},
		"on the finish":    {before: `data: {"choices":[{"finish_reason":"stop"}],` + counts + "}\n\n"},
		"forced":           {before: `data: {"choices":[{"finish_reason":null}],` + counts + "}\n\n", stays: true},
	} {
		for _, lineEnd := range []string{"\n", "\r\n"} {
			stream, want := strings.ReplaceAll(c.before+added+c.after, "\n", lineEnd), strings.ReplaceAll(c.before+c.after, "\n", lineEnd)
			if c.stays {
				want = stream
			}
			for _, pieces := range cuts(stream) {
				if got := filter(pieces...); got != want {
					t.Fatalf("%s, cut at %d: got %q, want %q", name, len(pieces[0]), got, want)
				}
			}
		}
	}
}

func TestFilterHoldsBackNoOutputEventAndNoLongLine(t *testing.T) {
	var f UsageFilter
	for _, piece := range []string{
		"data: " + word + "\n\n", `data: {"choices":[{"text":"\"finish_reason\":\"a","finish_reason":""}]}` + "\n\n",
		"data: " + strings.Repeat("x", maxUsageLine), "y", "\n\n", "data: a\r\r",
	} {
		same(t, "passed on", string(f.Filter([]byte(piece))), piece)
	}
}

func TestFilterRestoresMovedMembersAndNothingElse(t *testing.T) {
	const (
		finish = `data: {"choices":[{"finish_reason": "stop"}]`
		usage  = `data: {"choices":[],"usage":{"prompt_tokens":1},"metrics":1,"system_fingerprint":"\u0061","timings":{"n": 1.0}}` + "\n\n"
		moved  = `,"system_fingerprint":"\u0061","timings":{"n": 1.0}`
		end    = "}\n\n"
	)
	for name, c := range map[string][2]string{
		"both":        {finish + end + usage, finish + moved + end},
		"already has": {finish + `,"system_fingerprint":null` + end + usage, finish + `,"system_fingerprint":null,"timings":{"n": 1.0}` + end},
		"two choices": {finish + end + finish + end + usage, finish + end + finish + moved + end},
		"ping first":  {finish + end + ": ping\n\n" + usage, finish + end + ": ping\n\n"},
		"malformed":   {finish + "\n\n" + usage, finish + "\n\n"},
		"no usage":    {finish + end + "data: [DO", finish + end + "data: [DO"},
	} {
		for _, lineEnd := range []string{"\n", "\r\n"} {
			for _, pieces := range cuts(strings.ReplaceAll(c[0], "\n", lineEnd)) {
				if got, want := filter(pieces...), strings.ReplaceAll(c[1], "\n", lineEnd); got != want {
					t.Fatalf("%s, cut at %d: got %q, want %q", name, len(pieces[0]), got, want)
				}
			}
		}
	}
}

func TestReleaseAtAnyPointKeepsTheStreamWhole(t *testing.T) {
	const finish = `data: {"choices":[{"finish_reason":"stop"}]}` + "\n\n"
	const usage = `data: {"choices":[],"usage":{"prompt_tokens":1},"timings":{}}` + "\n"
	stream := finish + usage + "\ndata: [DONE]\n\n"
	for at := len(finish) - 1; at < len(finish+usage); at++ {
		var f UsageFilter
		same(t, "passed on at once", string(f.Filter([]byte(stream[:at]))), "")
		released := string(f.Release())
		same(t, "released", released, finish[:min(at, len(finish))])
		same(t, "stream", released+string(f.Filter([]byte(stream[at:]))), finish+"data: [DONE]\n\n")
	}
}

func newBuffer(size int) []byte { return make([]byte, 0, size) }
