package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tokentape/tokentape/internal/storage/atomicfile"
	"github.com/tokentape/tokentape/internal/storage/bucket"
	"github.com/tokentape/tokentape/internal/trace/segment"
)

const (
	uploadEvery    = time.Second
	maxUploadPause = 30 * time.Second

	// Closing gives up on a store that has taken nothing for this long, well
	// before the 30 s after which Kubernetes kills.
	uploadPatience = 15 * time.Second
)

// folder is where the segments are written. Each place in a bucket has its own
// part of the spool, so that leftovers go only where they were meant to.
func (cfg *Config) folder() (string, error) {
	if !bucket.Is(cfg.Out) {
		if cfg.Spool != "" {
			return "", errors.New("a spool is only for traces that go to an s3:// URL")
		}
		return cfg.Out, atomicfile.CheckLocal(cfg.Out)
	}
	if atomicfile.CheckLocal(cfg.Spool) != nil {
		return "", errors.New("the spool must be a local folder, not a URL")
	}
	if err := bucket.CheckSettings(cfg.Out); err != nil {
		return "", err
	}
	_, place, _ := strings.Cut(cfg.Out, "://")
	return filepath.Join(cmp.Or(cfg.Spool, "spool"), place), nil
}

// An uploader moves sealed files to a bucket, one at a time. It shares only the
// disk with the recorder, so that no state of the store can hold up a request.
type uploader struct {
	url, folder     string
	files           *segment.Store
	notices         *notices
	every, patience time.Duration

	uploads, failures atomic.Int64
	read              atomic.Int64 // bytes, which shows that a long upload moves

	cancel  context.CancelFunc
	closing chan struct{}
	done    chan error
}

func newUploader(url, folder string, files *segment.Store, notices *notices) *uploader {
	return &uploader{
		url: strings.TrimRight(url, "/"), folder: folder, files: files, notices: notices,
		every: uploadEvery, patience: uploadPatience, closing: make(chan struct{}), done: make(chan error, 1),
	}
}

func (u *uploader) start() {
	var ctx context.Context
	ctx, u.cancel = context.WithCancel(context.Background())
	go func() {
		u.keepUploading(ctx)
		u.done <- u.finish(ctx)
	}()
}

// keepUploading returns when closing begins.
func (u *uploader) keepUploading(ctx context.Context) {
	// A wrong key shows now, and not in an hour with the first segment.
	trial, stop := context.WithTimeout(ctx, u.patience/3)
	err := bucket.CheckWritable(trial, u.url)
	stop()
	if err != nil {
		u.notices.warnOnce("cannot write to the bucket; traces wait in the spool until that works", "error", err)
	}
	for pause := u.every; ; {
		if err := u.ship(ctx); err != nil {
			pause = min(2*pause, maxUploadPause)
			backlog := u.files.Backlog()
			u.notices.warn(time.Minute, "cannot upload; traces wait in the spool, and requests are still served",
				[]any{"files", backlog.Files, "bytes", backlog.Bytes, "error", err})
		} else if pause > u.every {
			pause = u.every
			u.notices.info("uploads have caught up")
		}
		select {
		case <-u.closing:
			return
		case <-time.After(pause):
		}
	}
}

// finish sends the last files, and waits out a short outage.
func (u *uploader) finish(ctx context.Context) error {
	for deadline := time.Now().Add(u.patience); ; {
		err := u.ship(ctx)
		if !errors.Is(err, bucket.ErrUnavailable) || time.Now().After(deadline) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(u.every):
		}
	}
}

func (u *uploader) ship(ctx context.Context) error {
	err := u.files.Ship(func(key string, file *os.File) error {
		whole, err := bucket.Whole(file)
		if err != nil {
			return err
		}
		// A name is its segment's alone, so sending it again after a crash changes nothing.
		upload := bucket.Upload{URL: u.url + "/" + key, Content: io.NewSectionReader(countingReader{whole, &u.read}, 0, whole.Size()), Replace: true}
		if err := upload.Send(ctx); err != nil {
			return err
		}
		u.uploads.Add(1)
		u.notices.info("uploaded", "file", upload.URL, "bytes", whole.Size())
		return nil
	})
	if err != nil {
		u.failures.Add(1)
	}
	return err
}

// close must follow the sealing of the last segment. It waits for as long as
// bytes move.
func (u *uploader) close() error {
	close(u.closing)
	err := u.await()
	if err == nil {
		return nil
	}
	backlog := u.files.Backlog()
	u.notices.post(func(log *slog.Logger) {
		log.Error("traces are left in the spool", "files", backlog.Files, "bytes", backlog.Bytes, "folder", u.folder)
	})
	return fmt.Errorf("%w; the files are kept in %s, and the next start uploads them", err, u.folder)
}

func (u *uploader) await() error {
	defer u.cancel()
	tick := time.NewTicker(u.patience / 20)
	defer tick.Stop()
	for last, since := u.read.Load(), time.Now(); time.Since(since) < u.patience; {
		select {
		case err := <-u.done:
			return err
		case <-tick.C:
			if now := u.read.Load(); now != last {
				last, since = now, time.Now()
			}
		}
	}
	return fmt.Errorf("the upload to %s has not moved for %v", u.url, u.patience)
}

func (u *uploader) register(registry prometheus.Registerer) {
	auto := promauto.With(registry)
	counter := func(name, help string, n *atomic.Int64) {
		auto.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, func() float64 { return float64(n.Load()) })
	}
	gauge := func(name, help string, of func(segment.Backlog) float64) {
		auto.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return of(u.files.Backlog()) })
	}
	counter("tokentape_uploads_total", "Files that the bucket has confirmed.", &u.uploads)
	counter("tokentape_upload_failures_total", "Uploads that failed, and will be tried again.", &u.failures)
	gauge("tokentape_upload_backlog_files", "Sealed files in the spool.", func(b segment.Backlog) float64 { return float64(b.Files) })
	gauge("tokentape_upload_backlog_bytes", "Size of the sealed files in the spool.", func(b segment.Backlog) float64 { return float64(b.Bytes) })
	gauge("tokentape_upload_backlog_age_seconds", "Age of the oldest sealed file in the spool.", func(b segment.Backlog) float64 {
		if b.Files == 0 {
			return 0
		}
		return time.Since(b.Oldest).Seconds()
	})
}

type countingReader struct {
	io.ReaderAt
	total *atomic.Int64
}

func (r countingReader) ReadAt(p []byte, offset int64) (int, error) {
	n, err := r.ReaderAt.ReadAt(p, offset)
	r.total.Add(int64(n))
	return n, err
}
