package capture

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/format"
)

func redactMode(cfg *Config) { cfg.Mode = "redact" }

const personalRequest = `{"model":"m","stream":true,"messages":[{"role":"user","content":"write to jane@example.org"}]}`

func splitAddress(w http.ResponseWriter, _ *http.Request) {
	piece := func(text string) string {
		return `data: {"choices":[{"index":0,"delta":{"content":"` + text + `"}}]}` + "\n\n"
	}
	emit(w, piece("sent to ja"), piece("ne@exam"), piece("ple.org"), finishEvent, doneEvent)
}

func TestRedactModeSeesAValueThatChunksSplit(t *testing.T) {
	g := newRig(t, splitAddress, redactMode)
	equal(t, "the client's reply is untouched", strings.Contains(g.chat(personalRequest).Body, "ne@exam"), true)
	r := g.record()
	_, standIn, _ := strings.Cut(string(r.Body), "write to ")
	standIn, _, _ = strings.Cut(standIn, `"`)
	equal(t, "mode", r.Mode, "redact")
	equal(t, "stand-in", strings.HasSuffix(standIn, "@example.com"), true)
	equal(t, "reply", string(r.Reply), `{"choices":[{"role":"assistant","content":"sent to `+standIn+`!"}]}`)
}

func TestRedactModeFallsBackToShapeAndSaysSo(t *testing.T) {
	started, unblock := make(chan struct{}, 4), make(chan struct{})
	g := newRig(t, splitAddress, redactMode, beforeSanitizing(func(*format.Record) { started <- struct{}{}; <-unblock }))
	g.chat(`{"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:,jane"}}]}]}`)
	await(t, started)
	recorder := g.proxy.recorder
	recorder.mu.Lock()
	recorder.room -= maxQueuedBytes / 2 // as if that much were waiting
	recorder.mu.Unlock()
	g.chat(personalRequest)
	g.chat(personalRequest)
	close(unblock)

	records := g.records()
	equal(t, "records", len(records), 3)
	for _, r := range records {
		equal(t, "mode", r.Mode, "shape")
		equal(t, "text", strings.Contains(string(r.Body)+string(r.Reply), " to "), false)
	}
	equal(t, "counts", strings.Contains(g.log.String(), `"fell back to shape" behind=2 unredactable=1`), true)
}
