package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"log/slog"
	"net"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/storage"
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
	if job.traffic, err = listen(job.address); err != nil {
		return err
	}
	defer job.traffic.Close()
	if job.adminAddress != "" {
		if job.admin, err = net.Listen("tcp", job.adminAddress); err != nil {
			return fmt.Errorf("%w; choose another address with --admin-listen", err)
		}
		defer job.admin.Close()
	}
	for _, own := range []net.Listener{job.traffic, job.admin} {
		if own != nil && job.upstream.LeadsTo(c.Context, own.Addr().(*net.TCPAddr)) {
			return usageErrorf("--upstream is the proxy's own address; give the inference server's, or change --listen or --admin-listen")
		}
	}
	found, err := findKey(job.keyFile, job.Out)
	if err != nil {
		return err
	}
	job.Key, job.keyNotice, job.keyRisk = found.Key, found.Notice, found.Risk
	job.Logger = slog.New(slog.NewTextHandler(c.App.ErrWriter, nil))
	if job.logFormat == "json" {
		job.Logger = slog.New(slog.NewJSONHandler(c.App.ErrWriter, nil))
	}
	proxy, err := capture.New(job.Config)
	if _, unwritable := errors.AsType[*fs.PathError](err); unwritable && storage.IsRemote(job.Out) {
		return fmt.Errorf("%w; choose another folder with --spool", err)
	} else if unwritable {
		return fmt.Errorf("%w; choose another folder with --out", err)
	} else if err != nil {
		return usageErrorf("%w", err)
	}

	// net/http prints stray bytes from an upstream through the standard logger.
	log.SetOutput(io.Discard)
	// The end of the terminal, or of whatever reads the log, must not be the end of the traffic.
	signal.Ignore(syscall.SIGPIPE, syscall.SIGHUP)

	job.announce(c.App.ErrWriter)
	return job.run(c.Context, proxy)
}

// announce says where to connect, in lines that scripts can wait for.
func (j *captureJob) announce(w io.Writer) {
	say := func(message, url string) {
		if j.logFormat == "json" {
			j.Logger.Info(message, "url", url)
		} else {
			fmt.Fprintln(w, message, "on", url)
		}
	}
	scheme := "http://"
	if j.certificate != nil {
		scheme = "https://"
	}
	say("listening", scheme+j.traffic.Addr().String())
	if j.admin != nil {
		say("admin", "http://"+j.admin.Addr().String())
	}
}

// narrate logs the capture's start, and its end once ctx is done.
func (j *captureJob) narrate(ctx context.Context) {
	j.Logger.Info("recording", "upstream", j.upstream.String(), "mode", j.Mode, "out", j.Out, "sample", j.Sample,
		"passive", j.Passive, "duration", j.Duration, "max_disk", j.MaxDisk)
	if j.Mode == trace.ModeRaw {
		j.Logger.Warn("raw mode stores prompts and replies as they are; use it for trusted test traffic only")
	}
	if j.keyNotice != "" {
		j.Logger.Info(j.keyNotice)
	}
	if j.keyRisk != "" {
		j.Logger.Warn("the key will not last, and traces made with another share no sessions or prefixes with these: "+
			"set TOKENTAPE_KEY, or give a --key-file on a volume", "cause", j.keyRisk)
	}
	if err := j.upstream.Reach(ctx, j.UpstreamRoots); err != nil && ctx.Err() == nil {
		message := "cannot reach the upstream; clients get 502 until it is up"
		if transport.Cause(err) == transport.Untrusted {
			message = "cannot trust the upstream, so clients get 502; name its authority with --upstream-ca"
		}
		j.Logger.Warn(message, "cause", transport.Cause(err))
	}
	<-ctx.Done()
	j.Logger.Info("finishing open requests; another signal stops at once, and the next start seals what is left")
}
