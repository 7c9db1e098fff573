package capture

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tokentape/tokentape/format"
)

type diskWriter func([]byte) (int, error)

func (w diskWriter) Write(p []byte) (int, error) { return w(p) }

// faultyDisk calls fault before each write to a file whose name has part in it.
// An error lets half of the write through.
func faultyDisk(part string, fault func() error) func(*Proxy) {
	return func(p *Proxy) {
		p.recorder.files.Wrap = func(path string, w io.Writer) io.Writer {
			if !strings.Contains(filepath.Base(path), part) {
				return w
			}
			return diskWriter(func(b []byte) (int, error) {
				if err := fault(); err != nil {
					n, _ := w.Write(b[:len(b)/2])
					return n, err
				}
				return w.Write(b)
			})
		}
	}
}

func noSpace() error { return syscall.ENOSPC }

// settle sends requests, and waits until each is counted as written or dropped.
func (g *rig) settle(requests int) recorderStats {
	g.t.Helper()
	counted := func() int64 {
		s := g.proxy.recorder.stats()
		for _, n := range s.Dropped {
			s.Written += n
		}
		return s.Written
	}
	want := counted() + int64(requests)
	for range requests {
		equal(g.t, "reply", g.chat(plainRequest).Body, plainReply)
	}
	eventually(g.t, "the counts", func() bool { return counted() == want })
	return g.proxy.recorder.stats()
}

func TestFailingDiskLeavesAGapAndRecordingResumes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		encoding format.Encoding
		fault    func() error
	}{
		"jsonl": {format.JSONL, noSpace},
		"zstd":  {format.Zstd, noSpace},
		"panic": {format.Zstd, func() error { panic("hello") }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var failing atomic.Bool
			g := newRig(t, wellBehaved,
				func(cfg *Config) { cfg.Encodings = []format.Encoding{format.Parquet, c.encoding} },
				faultyDisk("", func() error {
					if failing.Load() {
						return c.fault()
					}
					return nil
				}))
			g.settle(1)
			failing.Store(true)
			equal(t, "counted at once", g.settle(50).Dropped["write_error"], 50)
			time.Sleep(2 * flushInterval) // for the gap record to fail too
			failing.Store(false)
			equal(t, "counted once", g.settle(1).Dropped["write_error"], 50)

			for _, records := range [][]*format.Record{g.records(), readAll(t, g.out, "*.parquet")} {
				equal(t, "account", fmt.Sprint(account(records)), "2 map[write_error:50]")
			}
			equal(t, "left open", len(need(filepath.Glob(filepath.Join(g.out, "*.open.*")))), 0)
			equal(t, "summary", strings.Contains(g.log.String(), "served=52 written=2 dropped=50"), true)
			equal(t, "panic's value logged", strings.Contains(g.log.String(), "hello"), false)
		})
	}
}

func TestFailureToFinishIsAnErrorAndLeavesNoParquet(t *testing.T) {
	for part, records := range map[string]int{".parquet": 1, "": 0} {
		g := newRig(t, wellBehaved, faultyDisk(part, noSpace),
			func(cfg *Config) { cfg.Encodings = []format.Encoding{format.Parquet} })
		g.chat(plainRequest)
		if err := g.stop(); err == nil || !strings.Contains(err.Error(), syscall.ENOSPC.Error()) {
			t.Errorf("%q: Close returned %v", part, err)
		}
		equal(t, "Parquet files", len(need(filepath.Glob(filepath.Join(g.out, "*.parquet")))), 0)
		equal(t, "records", len(readAll(t, g.out, "*.zst")), records)
	}
}

func TestStalledDiskHoldsUpNeitherRequestsNorShutdown(t *testing.T) {
	stalled, resume := make(chan bool, 100), make(chan struct{})
	g := newRig(t, wellBehaved, func(p *Proxy) { p.recorder.patience = 200 * time.Millisecond },
		faultyDisk("", func() error { stalled <- true; <-resume; return nil }))
	g.chat(plainRequest)
	await(t, stalled)
	g.proxy.recorder.mu.Lock()
	g.proxy.recorder.writingSince = time.Now().Add(-2 * maxWait)
	g.proxy.recorder.mu.Unlock()
	for range 99 {
		equal(t, "reply", g.chat(plainRequest).Body, plainReply)
	}
	if err := g.stop(); err == nil || !strings.Contains(err.Error(), "100 records were not written") {
		t.Errorf("Close returned %v", err)
	}
	for _, want := range []string{"the disk is not answering", "served=100 written=0 dropped=100"} {
		equal(t, want, strings.Contains(g.log.String(), want), true)
	}
	close(resume)
	_ = await(t, g.proxy.recorder.done)
}

func TestDiskLimitStopsRecordingUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	const limit = 100 << 10
	g := newRig(t, wellBehaved, func(cfg *Config) { cfg.MaxDisk, cfg.RotateSize = limit, limit/4 })
	notes := filepath.Join(g.out, "notes.txt")
	equal(t, "error", os.WriteFile(notes, make([]byte, 2*limit), 0o600), nil)

	full := g.settle(300)
	equal(t, "some of each", full.Written > 50 && full.Dropped["disk_limit"] > 50, true)
	eventually(t, "a gap record", func() bool {
		// Until they are sealed, files may be renamed under the reader.
		if g.proxy.recorder.stats().Segments < 3 {
			return false
		}
		_, dropped := account(readAll(t, g.out, "*.jsonl"))
		return dropped["disk_limit"] > 0
	})
	paths, size := need(filepath.Glob(filepath.Join(g.out, "*.jsonl"))), int64(0)
	for _, path := range paths {
		size += need(os.Stat(path)).Size()
	}
	equal(t, "near the limit", size > limit*9/10 && size <= limit, true)

	archive := t.TempDir()
	equal(t, "error", os.Rename(paths[0], filepath.Join(archive, "first.jsonl")), nil)
	eventually(t, "room", func() bool { return g.proxy.recorder.stats().DiskBytes < limit*4/5 })
	equal(t, "written afterwards", g.settle(5).Written, full.Written+5)

	written, dropped := account(append(g.records(), readAll(t, archive, "*")...))
	equal(t, "written + dropped", written+dropped["disk_limit"], 305)
	equal(t, "advice", strings.Contains(g.log.String(), "--max-disk"), true)
	equal(t, "another's file", need(os.Stat(notes)).Size(), 2*limit)
}

func TestIdleSegmentIsSealedByTime(t *testing.T) {
	t.Parallel()
	g := newRig(t, wellBehaved, defaultFiles, func(cfg *Config) { cfg.RotateEvery = flushInterval })
	g.chat(plainRequest)
	eventually(t, "Parquet", func() bool { return len(readAll(t, g.out, "*.parquet")) == 1 })
	equal(t, "segments", g.proxy.recorder.stats().Segments, 1)
}

func TestAtTheDiskLimitThereIsASealedFileToMove(t *testing.T) {
	t.Parallel()
	g := newRig(t, wellBehaved, func(cfg *Config) { cfg.MaxDisk = 20 << 10 })
	equal(t, "some dropped", g.settle(100).Dropped["disk_limit"] > 0, true)
	eventually(t, "a sealed segment", func() bool { return g.proxy.recorder.stats().Segments == 1 })
}
