package capture

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
)

func streamWith(options string) string {
	return strings.Replace(streamRequest, `"stream":true`, `"stream":true,"stream_options":`+options, 1)
}

func TestUsageIsRecordedAndShownOnlyToThoseWhoAsked(t *testing.T) {
	const bare = textEvent + finishEvent + doneEvent
	for name, c := range map[string]struct {
		request, reply string
		needsAsking    bool
	}{
		"absent":     {streamRequest, bare, true},
		"false":      {streamWith(`{"include_usage":false}`), bare, true},
		"true":       {streamWith(`{"include_usage":true}`), textEvent + finishEvent + usageEvent + doneEvent, false},
		"unstreamed": {plainRequest, plainReply, false},
	} {
		for _, isPassive := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " passive ", isPassive), func(t *testing.T) {
				g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
					asked := c.needsAsking && !isPassive
					equal(t, "body changed", bodyOf(r) != c.request, asked)
					equal(t, "encoding changed", r.Header.Get("Accept-Encoding") == "identity", asked)
					wellBehaved(w, r)
				}, func(cfg *Config) { cfg.Passive = isPassive })
				equal(t, "reply", g.chat(c.request, "Accept-Encoding", "gzip").Body, c.reply)
				r, want := g.record(), "100 2 96 warm\n"
				if c.needsAsking && isPassive {
					want = "-1 -1 -1 \n"
				}
				equal(t, "counts", fmt.Sprintln(count(r.PromptTokens), count(r.OutputTokens), count(r.CachedTokens), r.Cache), want)
			})
		}
	}
}

func TestRemovingTheEventLeavesNoWrongLength(t *testing.T) {
	g := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(len(finishEvent+usageEvent+doneEvent)))
		emit(w, finishEvent+usageEvent+doneEvent)
	})
	got := g.chat(streamRequest)
	equal(t, "error", got.Err, nil)
	equal(t, "reply", got.Body, finishEvent+doneEvent)
}

func TestRefusedChangeIsUndone(t *testing.T) {
	for _, status := range []int{400, 422} {
		var sent lockedBuffer
		g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
			body := bodyOf(r)
			changed := strings.Contains(body, "stream_options")
			fmt.Fprint(&sent, changed, " ")
			if changed || strings.Contains(body, "malformed") {
				http.Error(w, fmt.Sprint("changed: ", changed), status)
				return
			}
			equal(t, "encoding", r.Header.Get("Accept-Encoding"), "br")
			wellBehaved(w, r)
		})
		// A request that fails either way says nothing about the upstream.
		equal(t, "error", g.chat(`{"stream":true,"malformed":1}`).Body, "changed: false\n")
		for range 2 {
			equal(t, "reply", g.chat(streamRequest, "Accept-Encoding", "br").Body, textEvent+finishEvent+doneEvent)
		}
		equal(t, "requests changed", sent.String(), "true false true false false ")
		equal(t, "records", len(g.records()), 3)
		equal(t, "notices", strings.Count(g.log.String(), "no longer asking"), 1)
	}
}

func TestSignedBodyIsNeverChanged(t *testing.T) {
	g := newRig(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, bodyOf(r)) })
	equal(t, "body", g.chat(streamRequest, "Content-Digest", "sha-256=:x:").Body, streamRequest)
	equal(t, "body", g.chat(streamRequest, "Authorization", "AWS4-HMAC-SHA256 x").Body, streamRequest)
}

func TestMissingCountsAreMentionedOnceWithTheFlagThatFixesThem(t *testing.T) {
	const forceUsage, details = "--enable-force-include-usage", "--enable-prompt-tokens-details"
	for reply, want := range map[string][2]int{
		plainReply: {0, 0},
		strings.Replace(plainReply, "prompt_tokens_details", "x", 1): {0, 1},
		strings.Replace(plainReply, "usage", "x", 1):                 {1, 0},
	} {
		g := newRig(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, reply) })
		g.chat(plainRequest)
		g.chat(plainRequest)
		g.records()
		equal(t, "mentions", [2]int{strings.Count(g.log.String(), forceUsage), strings.Count(g.log.String(), details)}, want)
	}
}

func TestARefusalInsideA200IsRecordedByItsOwnCode(t *testing.T) {
	const full = `data: {"error":{"message":"The request queue is full.","code":503}}` + "\n\n"
	g := newRig(t, func(w http.ResponseWriter, _ *http.Request) { emit(w, full, doneEvent) })
	equal(t, "reply", g.chat(streamRequest).Body, full+doneEvent)
	r := g.record()
	equal(t, "record", fmt.Sprintln(r.Outcome, count(r.Status)), "stream_error 503\n")
}
