package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"log/slog"
	"net"
	"os/signal"
	"sync"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/transport"
)

func captureCommand() *cli.Command {
	return &cli.Command{
		Name:        "capture",
		Usage:       "relay traffic to a server and record a sanitized trace",
		UsageText:   "tokentape capture --upstream URL [options]",
		Description: "Point your clients at --listen. Ctrl-C lets open requests finish, then seals the files.",
		Flags:       flagsOf(captureSections(&captureJob{})),
		Action:      runCapture,
	}
}

func runCapture(c *cli.Context) error {
	job, err := readCaptureJob(c)
	if err != nil {
		return err
	}
	listener, err := listen(job.address)
	if err != nil {
		return err
	}
	defer listener.Close()
	if job.upstream.LeadsTo(c.Context, listener.Addr().(*net.TCPAddr)) {
		return usageErrorf("--upstream is the proxy's own address; give the inference server's, or change --listen")
	}
	if job.Key, err = loadKey(job.keyFile, job.Out); err != nil {
		return err
	}
	job.Logger = slog.New(slog.NewTextHandler(c.App.ErrWriter, nil))
	proxy, err := capture.New(job.Config)
	if _, unwritable := errors.AsType[*fs.PathError](err); unwritable {
		return fmt.Errorf("%w; choose another folder with --out", err)
	} else if err != nil {
		return usageErrorf("%w", err)
	}

	// net/http prints stray bytes from an upstream through the standard logger.
	log.SetOutput(io.Discard)
	// The end of whatever reads the log must not be the end of the traffic.
	signal.Ignore(syscall.SIGPIPE)

	fmt.Fprintln(c.App.ErrWriter, "listening on http://"+listener.Addr().String())
	ctx, cancel := context.WithCancel(c.Context)
	var background sync.WaitGroup
	background.Go(func() { job.narrate(ctx) })
	err = serve(ctx, listener, proxy)
	cancel()
	background.Wait()
	return cmp.Or(proxy.Close(), err)
}

// narrate logs the capture's start, and its end once ctx is done.
func (j *captureJob) narrate(ctx context.Context) {
	j.Logger.Info("recording", "upstream", j.upstream.String(), "mode", j.Mode, "out", j.Out)
	if j.Mode == trace.ModeRaw {
		j.Logger.Warn("raw mode stores prompts and replies as they are; use it for trusted test traffic only")
	}
	if err := j.upstream.Reach(ctx, nil); err != nil && ctx.Err() == nil {
		j.Logger.Warn("cannot reach the upstream; clients get 502 until it is up", "cause", transport.Cause(err))
	}
	<-ctx.Done()
	j.Logger.Info("finishing open requests; another signal stops at once, leaving only JSONL")
}
