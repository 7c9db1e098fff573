//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tokentape/tokentape/internal/tools/bench/mock"
	"github.com/tokentape/tokentape/internal/tools/bench/table"
)

// The load under which CPU per chunk is taken, for proxies and load generators alike.
const (
	openStreams = 1000
	chunkGap    = 50 * time.Millisecond
	chunkRate   = float64(openStreams * time.Second / chunkGap)
)

const onlyLatency = "not tried at this load"

func (b *bench) relay(ctx context.Context) error {
	row := b.row("Proxy CPU per relayed chunk, 1,000 streams", "µs", table.Target{Limit: 1.3, Of: []string{nginx}})
	b.skip(liteLLM, onlyLatency)
	requests := newAuthor().requests(openStreams, 4*kb)
	b.each(ctx, b.entrants(nginx, goproxy), func(program string) error {
		return b.withProxy(ctx, program, mock.Script{Gap: chunkGap}, func(p *proxy, upstream *mock.Server) error {
			crowd, err := gather(ctx, p, upstream, requests, 10*chunkGap)
			if err != nil {
				return err
			}
			time.Sleep(300 * time.Millisecond)
			began, cpu, chunks := time.Now(), p.meter.CPU(), crowd.chunks.Load()
			time.Sleep(2500 * time.Millisecond)
			cpu, chunks = p.meter.CPU()-cpu, crowd.chunks.Load()-chunks
			if rate := float64(chunks) / time.Since(began).Seconds(); rate < 0.95*chunkRate {
				err = fmt.Errorf("%.0f chunks/s came, of %.0f; the machine may be busy", rate, chunkRate)
			}
			if err := errors.Join(err, crowd.disperse()); err != nil {
				return err
			}
			row.Of(program).Add(micros(cpu) / float64(chunks))
			return p.checkRecorded(ctx, len(requests))
		})
	})
	return nil
}

func (b *bench) memory(ctx context.Context) error {
	const streams, waves = 5000, 3
	row := b.row("Proxy memory per open stream, after churn", "KiB", table.Target{Limit: 128})
	b.skip(liteLLM, onlyLatency)
	requests := newAuthor().requests(waves*streams, 4*kb)
	b.each(ctx, b.entrants(nginx), func(program string) error {
		return b.withProxy(ctx, program, mock.Script{Gap: time.Second}, func(p *proxy, upstream *mock.Server) error {
			idle, peak := p.meter.ResidentKiB(), 0
			for wave := range waves {
				crowd, err := gather(ctx, p, upstream, requests[wave*streams:][:streams], 0)
				if err != nil {
					return err
				}
				for i := 0; wave == waves-1 && i < 10; i++ {
					time.Sleep(100 * time.Millisecond)
					peak = max(peak, p.meter.ResidentKiB())
				}
				if err := crowd.disperse(); err != nil {
					return err
				}
				p.meter.Settle()
			}
			row.Of(program).Add(float64(peak-idle) / streams)
			return p.checkRecorded(ctx, len(requests))
		})
	})
	return nil
}
