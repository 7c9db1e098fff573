package capture

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestAudioIsRelayedAsItArrivesAndRecordedAsAnArrival(t *testing.T) {
	began := make(chan struct{})
	g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength >= 0 {
			http.Error(w, "hunter2", http.StatusBadRequest)
			return
		}
		expect(t, r.Body, "first")
		close(began)
		expect(t, r.Body, "hunter2")
		_, _ = io.WriteString(w, plainReply)
	}, rawMode)
	upload, more := io.Pipe()
	go func() {
		_, _ = io.WriteString(more, "first")
		<-began
		_, _ = io.WriteString(more, "hunter2")
		more.Close()
	}()
	equal(t, "reply", g.do(need(http.NewRequest(http.MethodPost, g.front.URL+"/hunter2/v1/audio/transcriptions", upload))).Body, plainReply)
	g.do(g.request(t.Context(), "/v1/audio/transcriptions", plainRequest))
	records := g.records()
	equal(t, "records", len(records), 2)
	for _, r := range records {
		equal(t, "record", fmt.Sprintln(r.API, r.Path, r.BodyState, len(r.Body)+len(r.Reply), r.PromptTokens, *r.E2EMillis > 0, r.Outcome),
			"audio /v1/audio/transcriptions absent 0 <nil> true "+map[int]string{200: "ok\n", 400: "http_error\n"}[*r.Status])
	}
}

func TestDepthIsBoundedAndTextIsNotDepth(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for value, want := range map[string]string{
		nested(maxDepth - 1): "complete", nested(maxDepth): "over_limit", nested(100_000): "over_limit", `"\"` + nested(2*maxDepth) + `"`: "complete",
	} {
		g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
			equal(t, "forwarded", strings.Contains(bodyOf(r), value), true)
			wellBehaved(w, r)
		}, rawMode)
		equal(t, "status", g.chat(`{"x":`+value+","+streamRequest[1:]).Status, 200)
		r := g.record()
		equal(t, "record", fmt.Sprintln(r.BodyState, r.Outcome, count(r.PromptTokens)), want+" ok 100\n")
	}
}

func TestOpenRequestsShareBoundedMemory(t *testing.T) {
	large := strings.Replace(plainRequest, "hello", strings.Repeat("a", 600<<10), 1)
	largeReply := strings.Replace(plainReply, "hi", strings.Repeat("a", 600<<10), 1)
	finish := make(chan struct{})
	g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		switch body := bodyOf(r); r.Header.Get("X-Class") {
		case "holder":
			emit(w, finishEvent)
			<-finish
		case "reply":
			_, _ = io.WriteString(w, largeReply)
		default:
			equal(t, "forwarded whole", body == large || body == plainRequest, true)
			wellBehaved(w, r)
		}
	}, func(c *Config) { c.ClassHeader = "X-Class" }, func(p *Proxy) { p.held.limit = 1 << 20 })
	holder := g.open(g.request(t.Context(), chatPath, large, "X-Class", "holder"))
	equal(t, "reply", g.chat(large, "X-Class", "large").Body, plainReply)
	equal(t, "reply", g.chat(plainRequest, "X-Class", "small").Body, plainReply)
	equal(t, "reply", g.chat(plainRequest, "X-Class", "reply").Body, largeReply)
	close(finish)
	_, _ = io.Copy(io.Discard, holder)
	eventually(t, "the memory to be freed", func() bool { return g.metric("tokentape_held_bytes") == 0 })
	g.chat(large, "X-Class", "later")

	got := map[string]string{}
	for _, r := range g.records() {
		got[r.Class] = fmt.Sprint(r.BodyState, " ", r.Outcome, " ", count(r.PromptTokens))
	}
	equal(t, "records", fmt.Sprint(got),
		"map[holder:complete ok -1 large:over_limit ok 100 later:complete ok 100 reply:complete ok -1 small:complete ok 100]")
	equal(t, "counted", g.metric(`tokentape_over_limit_total{limit="memory"}`), 2)
}

func TestBodiesAreReadWholeWhateverTheyAnnounce(t *testing.T) {
	for _, size := range []int{0, 1, 4 << 10, maxReserved, maxReserved + 1, 1 << 20, maxBody + 9} {
		body := strings.Repeat("a", size)
		for _, announced := range []int{-1, size} {
			o, rest := &observation{bodyShare: share{budget: &budget{limit: maxHeld}}}, strings.NewReader(body)
			head, _, err := o.readBody(rest, int64(announced))
			equal(t, "error", err, nil)
			equal(t, "bytes", len(head)+rest.Len(), size)
			equal(t, fmt.Sprint("over the limit at ", size), o.limit != "", size > maxBody)
		}
	}
}
