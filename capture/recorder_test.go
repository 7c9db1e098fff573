package capture

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
)

// account counts the requests that records hold, and those that their gaps own up to.
func account(records []*format.Record) (written int, dropped map[string]int) {
	dropped = map[string]int{}
	for _, r := range records {
		if r.Kind == "gap" {
			dropped[r.Gap.Reason] += r.Gap.Count
		} else {
			written++
		}
	}
	return written, dropped
}

func beforeSanitizing(f func(*format.Record)) func(*Proxy) {
	return func(p *Proxy) {
		sanitize := p.recorder.builder.sanitize
		p.recorder.builder.sanitize = func(r *format.Record) *format.Record {
			f(r)
			return sanitize(r)
		}
	}
}

func TestBlockedWriterDelaysNoRequestAndDropsAreAccountedFor(t *testing.T) {
	const requests, room = 1000, 200 << 10
	unblock := make(chan struct{})
	g := newRig(t, wellBehaved, defaultFiles, beforeSanitizing(func(*format.Record) { <-unblock }),
		func(p *Proxy) { p.recorder.room = room })
	start := time.Now().Add(-time.Second).UnixMicro()
	for range requests {
		equal(t, "reply", g.chat(plainRequest).Body, plainReply)
	}
	eventually(t, "a warning while the writer is blocked", func() bool { return strings.Contains(g.log.String(), "queue_full") })
	close(unblock)

	for _, records := range [][]*format.Record{g.records(), readAll(t, g.out, "*.parquet")} {
		written, dropped := account(records)
		equal(t, "written + dropped", written+dropped["queue_full"], requests)
		equal(t, "about 100 written", written > 50 && written < 200, true)
		gap := records[len(records)-1]
		for _, r := range records {
			if r.Gap != nil {
				gap = r
			}
		}
		equal(t, "gap's interval", start < gap.Gap.From && gap.Gap.From <= gap.Gap.To && gap.Gap.To < time.Now().UnixMicro(), true)
		summary := fmt.Sprintf("served=%d written=%d dropped=%d", requests, written, requests-written)
		equal(t, "summary logged", strings.Contains(g.log.String(), summary), true)
	}
	equal(t, "warnings are few", strings.Count(g.log.String(), "dropping records") <= 3, true)
	equal(t, "room afterwards", g.proxy.recorder.room, room)
}

func TestQueueIsBoundedInCount(t *testing.T) {
	unblock := make(chan struct{})
	g := newRig(t, nil, beforeSanitizing(func(*format.Record) { <-unblock }))
	for range maxQueued + 100 {
		g.proxy.recorder.submit(&observation{api: api.Chat, ending: api.EndCancelled})
	}
	close(unblock)
	written, dropped := account(g.records())
	equal(t, "written + dropped", written+dropped["queue_full"], maxQueued+100)
	equal(t, "bounded", written <= maxQueued+1, true)
}

type blockedLog chan struct{}

func (b blockedLog) Write(p []byte) (int, error) {
	<-b
	return len(p), nil
}

func TestBlockedLogDelaysNoRequest(t *testing.T) {
	log := make(blockedLog)
	defer close(log)
	g := newRig(t, nil, func(cfg *Config) { cfg.Logger = slog.New(slog.NewTextHandler(log, nil)) })
	g.upstream.Close()
	for range 3 {
		equal(t, "status", g.chat(plainRequest).Status, 502)
	}
}

func TestPanicWhileRecordingCostsOnlyThatRecord(t *testing.T) {
	g := newRig(t, wellBehaved, beforeSanitizing(func(r *format.Record) {
		if strings.Contains(string(r.Body), "stream") {
			panic("quoting hello")
		}
	}))
	equal(t, "reply", g.chat(streamRequest).Body, textEvent+finishEvent+doneEvent)
	g.chat(plainRequest)

	// A meter without an API panics at its first event, on the request's goroutine.
	o := &observation{status: 200, meter: (*api.API)(nil).NewMeter(200, "text/event-stream")}
	o.feed([]byte(textEvent), 0)
	g.proxy.recorder.submit(o)

	equal(t, "account", fmt.Sprint(account(g.records())), "1 map[panic:2]")
	equal(t, "panic's value logged", strings.Contains(g.log.String(), "hello"), false)
}

func TestRecordThatTheWriterRefusesBecomesAGap(t *testing.T) {
	g := newRig(t, wellBehaved, defaultFiles, beforeSanitizing(func(r *format.Record) {
		if r.OutputEvents != nil {
			r.Kind = "invalid"
		}
	}))
	for _, request := range []string{plainRequest, streamRequest, plainRequest} {
		g.chat(request)
	}
	equal(t, "JSONL", fmt.Sprint(account(g.records())), "2 map[write_error:1]")
	equal(t, "Parquet", fmt.Sprint(account(readAll(t, g.out, "*.parquet"))), "2 map[write_error:1]")
}

func TestCloseWaitsForOpenStreams(t *testing.T) {
	finish := make(chan struct{})
	g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		if bodyOf(r) == plainRequest {
			wellBehaved(w, r)
			return
		}
		emit(w, textEvent)
		<-finish
		emit(w, finishEvent)
	})
	body := g.open(g.request(t.Context(), chatPath, streamRequest))
	closed := make(chan error, 1)
	go func() { closed <- g.proxy.Close() }()
	select {
	case <-closed:
		t.Error("Close did not wait")
	case <-time.After(50 * time.Millisecond):
	}
	close(finish)
	equal(t, "stream", string(need(io.ReadAll(body))), textEvent+finishEvent)
	equal(t, "error", await(t, closed), nil)
	equal(t, "a later request", g.chat(plainRequest).Body, plainReply)
	equal(t, "outcome", g.record().Outcome, "ok")
}

func TestEachStartHasItsOwnPrivateFilesAndAnIdleOneHasNone(t *testing.T) {
	out := filepath.Join(t.TempDir(), "new")
	for _, requests := range []int{1, 0, 1} {
		g := newRig(t, wellBehaved, defaultFiles, func(cfg *Config) { cfg.Out = out })
		for range requests {
			g.chat(plainRequest)
		}
		g.records()
		equal(t, "files logged", strings.Count(g.log.String(), "records=1 file="), 2*requests)
	}
	files := need(os.ReadDir(out))
	equal(t, "files", len(files), 4)
	equal(t, "records", len(readAll(t, out, "*")), 4)
	for _, f := range files {
		if runtime.GOOS != "windows" {
			equal(t, f.Name(), need(f.Info()).Mode(), 0o600)
		}
	}
}
