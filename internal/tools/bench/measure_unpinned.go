//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/tokentape/tokentape/internal/tools/bench/process"
	"github.com/tokentape/tokentape/internal/tools/bench/table"
)

const unpinnedRequests = 240

// unpinned is latency as a proxy is deployed: it shares every core with a client and a server in Python.
func (b *bench) unpinned(ctx context.Context) error {
	row := b.row("Added time to first chunk, p50, 64 KB, unpinned, with Python at both ends", "µs", table.Target{Limit: 2, Of: []string{nginx}})
	defer func(core int) { b.core = core }(b.core)
	b.core = process.AnyCore

	addrs, err := freeAddrs(1)
	if err != nil {
		return err
	}
	script := filepath.Join(b.root, "testdata/interop/unpinned.py")
	_, port, _ := net.SplitHostPort(addrs[0])
	upstream, err := b.start("python", b.command("python3", script, "serve", port))
	if err != nil {
		return err
	}
	defer upstream.Kill()
	if err := awaitListening(ctx, upstream, addrs[0]); err != nil {
		return err
	}
	var proxies []*proxy
	for _, program := range b.entrants(release, nginx, goproxy) {
		p, err := b.startProxy(ctx, program, addrs[0])
		if err != nil {
			b.fail(program, err)
			continue
		}
		defer p.Kill()
		proxies, addrs = append(proxies, p), append(addrs, p.addr)
	}

	for author, n := newAuthor(), 0; n < b.repeats; n++ {
		medians, err := b.askInPython(ctx, script, author, addrs)
		if err != nil {
			return err
		}
		for i, p := range proxies {
			row.Of(p.program).Add(medians[1+i] - medians[0])
		}
	}
	for _, p := range proxies {
		if err := p.checkRecorded(ctx, b.repeats*unpinnedRequests); err != nil {
			b.fail(p.program, err)
		}
	}
	return nil
}

func (b *bench) askInPython(ctx context.Context, script string, author *author, addrs []string) (medians []float64, err error) {
	var lines, out bytes.Buffer
	for _, request := range author.requests(unpinnedRequests, 64*kb) {
		_, body, _ := bytes.Cut(request, []byte("\r\n\r\n"))
		lines.Write(append(body, '\n'))
	}
	bodies := b.path("bodies.jsonl")
	if err := os.WriteFile(bodies, lines.Bytes(), 0o666); err != nil {
		return nil, err
	}
	cmd := b.command("python3", append([]string{script, "ask", bodies}, addrs...)...)
	cmd.Stdout = &out
	client, err := b.start("python", cmd)
	if err != nil {
		return nil, err
	}
	defer client.Kill()
	if err := client.Wait(ctx, 5*time.Minute); err != nil {
		return nil, err
	}
	return medians, json.Unmarshal(out.Bytes(), &medians)
}
