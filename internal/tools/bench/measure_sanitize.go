//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"runtime"
	"strconv"
	"time"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/tools/bench/mock"
	"github.com/tokentape/tokentape/internal/tools/bench/process"
	"github.com/tokentape/tokentape/internal/tools/bench/table"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/sanitize"
)

// sanitizer is the role that times the library of this checkout, whatever --binary is.
const sanitizer = "sanitizer"

func (b *bench) sanitize(ctx context.Context) error {
	row := b.row("Shape sanitizing, one core, 64 KB requests", "MB/s", table.Target{Limit: 200, AtLeast: true})
	b.each(ctx, b.entrants(), func(string) error {
		var out bytes.Buffer
		cmd := b.role(sanitizer)
		cmd.Stdout = &out
		p, err := b.start(sanitizer, cmd)
		if err != nil {
			return err
		}
		defer p.Kill()
		if err := p.Wait(ctx, time.Minute); err != nil {
			return err
		}
		speed, err := strconv.ParseFloat(out.String(), 64)
		row.Ours.Add(speed)
		return err
	})
	return nil
}

// timeSanitizer prints megabytes per second of the process's CPU time, which includes the collector's.
func timeSanitizer() error {
	s, err := sanitize.New(sanitize.NewKey(), "shape")
	if err != nil {
		return err
	}
	author := newAuthor()
	var spent time.Duration
	size := 0
	for range 8 { // in batches, since a large heap would make collections rare
		bodies := make([][]byte, 128)
		for i := range bodies {
			bodies[i] = author.body(64 * kb)
			size += len(bodies[i])
		}
		runtime.GC()
		before := process.Self().CPU()
		for _, body := range bodies {
			r := s.Record(&format.Record{Kind: trace.KindRequest, API: "chat", Body: body, BodyState: "complete"})
			if !isShape(r) {
				return errors.New("a request was not understood")
			}
		}
		spent += process.Self().CPU() - before
	}
	fmt.Print(float64(size) / 1e6 / spent.Seconds())
	return nil
}

// drops also gives the backlog, since the queue would hide a slow recorder for longer than the measure lasts.
func (b *bench) drops(ctx context.Context) error {
	const rate, seconds, chunks = 300, 5, 8
	dropped := b.row("Records dropped at 300 requests/s of 64 KB", "", table.Target{Limit: 0})
	backlog := b.row("The same: records not yet written after 5 s", "", table.Target{Limit: rate / 2})
	busy := b.row("The same: share of the core", "%")
	requests := newAuthor().requests(rate*seconds, 64*kb)
	script := mock.Script{First: 20 * time.Millisecond, Gap: 10 * time.Millisecond, Chunks: chunks}
	b.each(ctx, b.entrants(), func(string) error {
		return b.withProxy(ctx, ours, script, func(p *proxy, _ *mock.Server) error {
			began, cpu := time.Now(), p.meter.CPU()
			came, err := pace(ctx, p, requests, rate)
			if err != nil {
				return err
			}
			took := time.Since(began)
			if came != chunks*len(requests) || took > seconds*1100*time.Millisecond {
				return fmt.Errorf("%d of %d chunks came, in %.1f s for %d", came, chunks*len(requests), took.Seconds(), seconds)
			}
			busy.Ours.Add(100 * float64(p.meter.CPU()-cpu) / float64(took))
			written, err := p.written()
			if err != nil {
				return err
			}
			backlog.Ours.Add(float64(len(requests)) - written)
			recorded, err := p.recorded(ctx)
			dropped.Ours.Add(float64(len(requests) - recorded))
			dropped.Ours.Median = new(table.Percentile(dropped.Ours.Values, 100)) // a drop in any repeat counts
			return err
		})
	})
	return nil
}

func (p *proxy) written() (float64, error) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}
	response, err := client.Get("http://" + p.admin + "/metrics")
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	count := regexp.MustCompile(`\ntokentape_records_written_total (\S+)`).FindSubmatch(page)
	if count == nil {
		return 0, errors.Join(errors.New("the metrics do not count the records written"), err)
	}
	return strconv.ParseFloat(string(count[1]), 64)
}
