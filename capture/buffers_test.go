package capture

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

func TestEachPoolHasOneSizeThatFitsClosely(t *testing.T) {
	sizes := map[*sync.Pool]int{}
	for size := 1 << minPooledBits; size <= 1<<maxPooledBits; size += 1 + size/100 {
		pool, capacity := poolFor(size)
		again, same := poolFor(capacity)
		if capacity < size || capacity > size+size/8 || again != pool || same != capacity || sizes[pool] != 0 && sizes[pool] != capacity {
			t.Fatalf("%d bytes get a buffer of %d, from the pool of %d", size, capacity, sizes[pool])
		}
		sizes[pool] = capacity
	}
	equal(t, "pools in use", len(sizes), len(pooled))
}

func TestBodyIsOnLoanUntilItHasBeenSent(t *testing.T) {
	read := make(chan struct{})
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		emit(w, textEvent)
		<-read
		_, _ = io.Copy(io.Discard, r.Body)
	}))
	defer upstream.Close()
	var readers bodyReaders
	r := need(http.NewRequest(http.MethodPost, upstream.URL, nil))
	resp := need(upstream.Client().Do(readers.withBody(r, make([]byte, 32<<20)))) // more than sockets hold
	defer resp.Body.Close()
	equal(t, "readers after an early reply", readers.open.Load(), 1)
	close(read)
	eventually(t, "the last reader to end", func() bool { return readers.open.Load() == 0 })
}

func TestReusedBuffersNeverMixRequests(t *testing.T) {
	body := func(class string, n int) string {
		return strings.Replace(streamRequest, "hello", strings.Repeat(class, 20_000+n), 1)
	}
	whole := func(class, sent string) bool {
		return strings.Contains(sent, `"content":"`+strings.Repeat(class, 20_000)) && strings.HasSuffix(sent, class+`"}]}`)
	}
	g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		equal(t, "forwarded its own", whole(r.Header.Get("X-Class"), bodyOf(r)), true)
		wellBehaved(w, r)
	}, rawMode, func(c *Config) { c.ClassHeader = "X-Class" })
	var clients sync.WaitGroup
	for client := range 8 {
		clients.Go(func() {
			for n := range 20 {
				class := fmt.Sprint(client)
				equal(t, "status", g.chat(body(class, n*37%100), "X-Class", class).Status, 200)
			}
		})
	}
	clients.Wait()
	records := g.records()
	equal(t, "records", len(records), 160)
	for _, r := range records {
		equal(t, "recorded its own", whole(r.Class, string(r.Body)), true)
	}
}
