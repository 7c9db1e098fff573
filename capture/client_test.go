package capture

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/sim"
)

func TestSimulatorsStreamIsTheSameThroughTheProxy(t *testing.T) {
	simulator := sim.New(sim.Config{Model: "m", Instant: true})
	defer simulator.Close()
	g := newRig(t, simulator.ServeHTTP)
	varying := regexp.MustCompile(`"id":"[^"]*"|"created":\d+`)
	for path, body := range map[string]string{
		chatPath:          streamRequest,
		"/v1/completions": `{"model":"m","stream":true,"prompt":"hello","max_tokens":5}`,
	} {
		ask := func(server string) string {
			r := need(http.NewRequest(http.MethodPost, server+path, strings.NewReader(body)))
			r.Header.Set("Content-Type", "application/json")
			return g.do(r).Body
		}
		direct, relayed := ask(g.upstream.URL), ask(g.front.URL)
		equal(t, "fingerprints", strings.Count(direct, "system_fingerprint"), 1)
		equal(t, path, varying.ReplaceAllString(relayed, ""), varying.ReplaceAllString(direct, ""))
	}
	for _, r := range g.records() {
		equal(t, "has token counts", r.PromptTokens != nil, true)
	}
}

func TestPauseAfterTheFinishEventDoesNotStallTheClient(t *testing.T) {
	resume := make(chan struct{})
	g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		emit(w, finishEvent)
		select {
		case <-resume:
			emit(w, usageEvent, doneEvent)
		case <-r.Context().Done():
		}
	})
	body := g.open(g.request(t.Context(), chatPath, streamRequest))
	expect(t, body, finishEvent)
	close(resume)
	expect(t, body, doneEvent)
	equal(t, "prompt tokens", count(g.record().PromptTokens), 100)
}

func TestHeldEventReachesTheClientBeforeABreak(t *testing.T) {
	g := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		emit(w, finishEvent)
		panic(http.ErrAbortHandler)
	})
	got := g.chat(streamRequest)
	equal(t, "reply", got.Body, finishEvent)
	equal(t, "broken", got.Err != nil, true)
}

func TestTricklingBytesDoNotProlongTheHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := httptest.NewRecorder()
		c := &clientWriter{link: new(clientLink), w: w, control: http.NewResponseController(w), filter: new(api.UsageFilter), guard: survives}
		after := func(wait time.Duration) string {
			time.Sleep(wait)
			synctest.Wait()
			c.mu.Lock()
			defer c.mu.Unlock()
			return w.Body.String()
		}
		c.relay([]byte(finishEvent))
		equal(t, "sent early", after(maxHold-time.Millisecond), "")
		c.relay([]byte(usageEvent[:9]))
		equal(t, "sent by the deadline", after(time.Millisecond), finishEvent)
	})
}
