//go:build linux

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/tokentape/tokentape/internal/tools/bench/mock"
	"github.com/tokentape/tokentape/internal/tools/bench/table"
)

const (
	// A path has the core to itself for a block of requests, so that what a proxy does after a reply delays no other.
	latencyBlocks = 4
	latencyWarmup = 3 // requests at the start of a block
	latencyChunks = 2
)

// latencyCase is a size of request. Its pause keeps the traffic under 20 MB/s.
type latencyCase struct {
	size, samples int // in a block
	pause         time.Duration
	targets       []table.Target
}

var latencyCases = []latencyCase{
	{4 * kb, 80, time.Millisecond, []table.Target{{Limit: 2, Of: []string{nginx}}, {Limit: 0.1, Of: []string{liteLLM}}}},
	{64 * kb, 40, 3 * time.Millisecond, []table.Target{{Limit: 2, Of: []string{nginx}}, {Limit: 0.1, Of: []string{liteLLM}}}},
	{400 * kb, 12, 20 * time.Millisecond, []table.Target{{Limit: 3, Of: []string{nginx}}}},
}

// route is a way to the mock.
type route struct {
	*proxy
	sent    int
	samples []float64
	err     error
}

func (b *bench) latency(ctx context.Context) error {
	var rows []*table.Row
	for _, c := range latencyCases {
		rows = append(rows, b.row(fmt.Sprintf("Added time to first chunk, p50, %d KB", c.size/kb), "µs", c.targets...))
	}
	upstream, err := mock.Start(mock.Script{Chunks: latencyChunks, Gap: 2 * time.Millisecond})
	if err != nil {
		return err
	}
	defer upstream.Close()
	direct := &route{proxy: &proxy{addr: upstream.Addr}}
	routes := []*route{direct}
	for _, program := range b.entrants(nginx, goproxy, liteLLM) {
		if p, err := b.startProxy(ctx, program, upstream.Addr); err != nil {
			b.fail(program, err)
		} else {
			defer p.Kill()
			routes = append(routes, &route{proxy: p})
		}
	}

	author := newAuthor()
	for range b.repeats {
		for i, c := range latencyCases {
			if c.sample(ctx, routes, author); direct.err != nil {
				return direct.err
			}
			for _, r := range routes[1:] {
				if r.err == nil {
					rows[i].Of(r.program).Add(table.Percentile(r.samples, 50) - table.Percentile(direct.samples, 50))
				}
			}
		}
	}
	for _, r := range routes[1:] {
		if r.err == nil {
			r.err = r.checkRecorded(ctx, r.sent)
		}
		if r.err != nil {
			b.fail(r.program, r.err)
		}
	}
	return upstream.Err()
}

// sample gives every route new samples, from the same requests.
func (c latencyCase) sample(ctx context.Context, routes []*route, author *author) {
	for _, r := range routes {
		r.samples = nil
	}
	for range latencyBlocks {
		requests := author.requests(latencyWarmup+c.samples, c.size)
		runtime.GC()
		for _, i := range rand.Perm(len(routes)) {
			if r := routes[i]; r.err == nil {
				r.err = r.block(ctx, requests, c.pause)
				r.meter.Settle()
			}
		}
	}
}

func (r *route) block(ctx context.Context, requests [][]byte, pause time.Duration) error {
	c, err := dial(ctx, r.addr)
	if err != nil {
		return err
	}
	defer c.close()
	if r.program == liteLLM { // it is slow, and far enough from the others for fewer samples
		requests = requests[:latencyWarmup+(len(requests)-latencyWarmup)/4]
	}
	for i, request := range requests {
		if time.Sleep(pause); r.program == liteLLM {
			r.meter.Settle() // it works on after a reply, for longer than the pause
		}
		var first time.Duration
		chunks, began := 0, time.Now()
		err := c.call(request, func() {
			if chunks++; chunks == 1 {
				first = time.Since(began)
			}
		})
		if err != nil {
			return err
		}
		if chunks != latencyChunks {
			return fmt.Errorf("%d of %d chunks came", chunks, latencyChunks)
		}
		if r.sent++; i >= latencyWarmup {
			r.samples = append(r.samples, micros(first))
		}
	}
	return nil
}
