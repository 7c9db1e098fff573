//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/tools/bench/process"
	"github.com/tokentape/tokentape/internal/tools/bench/table"
)

// measure adds rows to the table.
type measure struct {
	name, group, about string
	run                func(*bench, context.Context) error
}

var measures = []measure{
	{"latency", "proxy", "added time to first chunk, for requests of 4, 64 and 400 KB", (*bench).latency},
	{"unpinned", "proxy", "the same for 64 KB, sharing the cores with a Python client and server", (*bench).unpinned},
	{"relay", "proxy", "CPU per relayed chunk at 1,000 streams", (*bench).relay},
	{"memory", "proxy", "memory per open stream, after churn", (*bench).memory},
	{"sanitize", "proxy", "speed of shape sanitizing", (*bench).sanitize},
	{"drops", "proxy", "records lost at 300 requests/s of 64 KB", (*bench).drops},
	{"disk", "proxy", "size of a trace of tau-bench", (*bench).disk},
	{"agents", "proxy", "disk and CPU for a further turn of a long session", (*bench).agents},
	{"lag", "replay", "send lag as the server sees it, at 2,000 requests/s", (*bench).lag},
	{"streams", "replay", "TTFT error and CPU per chunk, at 1,000 open streams", (*bench).streams},
	{"start", "replay", "time to the first request of Mooncake's conversation trace", (*bench).startUp},
	{"inspect", "replay", "time and memory to inspect and explain a short and a long trace", (*bench).inspectAtScale},
	{"scale", "replay", "time and memory to replay them", (*bench).replayAtScale},
	{"day", "replay", "time, memory and TMPDIR for a day of agent traffic", (*bench).day},
	{"predict", "replay", "time to predict Mooncake's hour, with timing and for the cache alone", (*bench).predict},
}

// bench is one run of the command.
type bench struct {
	options
	results  table.Results
	build    string       // of tokentape
	core     int          // of the programs under test
	dir      string       // for their files
	root     string       // of the checkout
	current  string       // the measure
	rows     []*table.Row // its rows
	files    int
	traces   map[string]string // generated ones, by their program and requests
	failures []error
}

func run(ctx context.Context, o options) (err error) {
	b := &bench{options: o, traces: map[string]string{}}
	if b.dir, err = os.MkdirTemp("", "tokentape-bench-"); err != nil {
		return err
	}
	if b.keep {
		defer progress("logs and files are in %s", b.dir)
	} else {
		defer os.RemoveAll(b.dir)
	}
	if err := b.findBinary(ctx); err != nil {
		return err
	}
	if err := b.openResults(); err != nil {
		return err
	}
	if b.core, err = process.ShareCores(); err != nil {
		return err
	}
	// A collection would stall the mock. There is one between measures.
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(2 << 30)
	began := time.Now()
	for _, m := range b.measures {
		if ctx.Err() == nil {
			b.take(ctx, m)
		}
	}
	progress("the run took %s", time.Since(began).Round(time.Second))
	text := []byte(b.results.Markdown())
	if b.asJSON {
		text, err = b.json()
	}
	fmt.Printf("%s", text)
	return errors.Join(append(b.failures, err, ctx.Err())...)
}

func (b *bench) findBinary(ctx context.Context) error {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/tokentape/tokentape").Output()
	if err != nil {
		return fmt.Errorf("run this inside a checkout of tokentape: %w", err)
	}
	b.root = strings.TrimSpace(string(root))
	if b.binary != "" {
		if b.binary, err = filepath.Abs(b.binary); err == nil {
			_, err = exec.LookPath(b.binary)
		}
		return err
	}
	progress("building tokentape")
	b.binary = filepath.Join(b.dir, "tokentape")
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-o", b.binary, "./cmd/tokentape")
	build.Dir, build.Env, build.Stderr = b.root, append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	return build.Run()
}

// take runs a measure and saves its rows, unless it is interrupted.
func (b *bench) take(ctx context.Context, m measure) {
	debug.FreeOSMemory()
	b.current, b.rows = m.name, nil
	progress("%s: %s", m.name, m.about)
	busy, began := process.MachineBusy(), time.Now()
	if busy {
		progress("the machine is busy, so expect noise")
	}
	err := m.run(b, ctx)
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		b.fail(ours, err)
	}
	for _, row := range b.rows {
		for _, f := range append([]*table.Figure{&row.Ours}, row.Peers...) {
			if n := len(f.Values); n > 0 && n < b.repeats {
				f.Remark(fmt.Sprintf("%d of %d runs", n, b.repeats))
			}
		}
	}
	var order []string
	for _, m := range measures {
		order = append(order, m.name)
	}
	seconds := time.Since(began).Round(time.Second).Seconds()
	b.results.Put(table.Part{Measure: m.name, Build: b.build, Seconds: seconds, Busy: busy, Rows: b.rows}, order)
	progress("%s took %.0f s\n%s", m.name, seconds, table.Markdown(b.rows))
	if err := b.save(); err != nil {
		b.failures = append(b.failures, err)
	}
}

// row adds one to the current measure.
func (b *bench) row(name, unit string, targets ...table.Target) *table.Row {
	row := &table.Row{Name: name, Unit: unit, Ours: table.Figure{Program: ours}, Targets: targets}
	b.rows = append(b.rows, row)
	return row
}

// skip leaves a program without figures in the current measure.
func (b *bench) skip(program, reason string) {
	for _, row := range b.rows {
		row.Of(program).Drop(reason)
	}
}

// fail is skip for a run that went wrong.
func (b *bench) fail(program string, err error) {
	progress("%s: %v", program, err)
	reason, _, _ := strings.Cut(err.Error(), "\n")
	b.skip(program, "failed: "+reason)
	b.failures = append(b.failures, fmt.Errorf("%s of %s: %s", b.current, program, reason))
}

// path names a new file or folder.
func (b *bench) path(name string) string {
	b.files++
	return filepath.Join(b.dir, fmt.Sprintf("%03d-%s-%s", b.files, b.current, name))
}

// publicData finds a data set, or else skips the current measure.
func (b *bench) publicData(name string) (path string, found bool) {
	folder := os.Getenv("TOKENTAPE_TEST_DATA")
	path, err := filepath.Abs(filepath.Join(folder, name))
	if _, missing := os.Stat(path); folder == "" || err != nil || missing != nil {
		b.skip(ours, "not run: TOKENTAPE_TEST_DATA names no folder with "+name)
		return "", false
	}
	return path, true
}

func progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, time.Now().Format(time.TimeOnly)+" "+format+"\n", args...)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
