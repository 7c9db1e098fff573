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
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/transport"
	"github.com/tokentape/tokentape/sanitize"
)

func captureCommand() *cli.Command {
	env := func(name string) []string {
		return []string{"TOKENTAPE_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))}
	}
	// Help shows DefaultText, never a value that a variable has set.
	text := func(name, fallback, usage string) *cli.StringFlag {
		return &cli.StringFlag{Name: name, Value: fallback, DefaultText: fallback, Usage: usage, EnvVars: env(name)}
	}
	limit := func(name, usage string) cli.Flag {
		return &cli.DurationFlag{Name: name, DefaultText: "none", Usage: usage, EnvVars: env(name)}
	}
	keyFile := text("key-file", "", "`FILE` with the key for hashes, made on first use; or put the key itself in $TOKENTAPE_KEY")
	keyFile.DefaultText = "tokentape/key in the user's configuration folder"
	source := text("source", "", "`NAME` of this proxy in its records")
	source.DefaultText = "the host name"

	return &cli.Command{
		Name:      "capture",
		Usage:     "relay traffic to a server and record a sanitized trace",
		UsageText: "tokentape capture --upstream URL [options]",
		Flags: []cli.Flag{
			text("upstream", "", "`URL` of the inference server (required)"),
			text("listen", "127.0.0.1:8080", "`HOST:PORT` for clients; port 0 picks a free one"),
			text("out", "traces", "`FOLDER` for trace files"),
			text("mode", trace.ModeShape, "`MODE`: shape keeps no text; raw keeps prompts and replies"),
			text("format", "jsonl,parquet", "`LIST` of files to write"),
			text("compress", "zstd", "`METHOD` for JSONL: zstd or none"),
			keyFile,
			source,
			&cli.BoolFlag{
				Name: "passive", EnvVars: env("passive"), DisableDefaultText: true,
				Usage: "never change a request, even to ask for a stream's token counts",
			},
			text("session-header", "", "`HEADER` that holds a conversation's id, besides the well-known ones"),
			text("class-header", "", "`HEADER` that holds a traffic class, which is stored readable"),
			limit("first-byte-timeout", "longest `TIME` to wait for a reply to begin, such as 10m"),
			limit("idle-timeout", "longest `TIME` of silence within a reply"),
		},
		Action: runCapture,
	}
}

// captureFlag takes an empty value, as from an unfilled variable, for the default.
func captureFlag(c *cli.Context, name string) string {
	for _, f := range captureCommand().Flags {
		if text, ok := f.(*cli.StringFlag); ok && text.Name == name {
			return cmp.Or(c.String(name), text.Value)
		}
	}
	return c.String(name)
}

func runCapture(c *cli.Context) error {
	cfg, upstream, err := captureConfig(c)
	if err != nil {
		return err
	}
	address := captureFlag(c, "listen")
	if _, _, err := net.SplitHostPort(address); err != nil {
		return usageErrorf("--listen needs a host and a port, like 127.0.0.1:8080")
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer listener.Close()
	if isOwnAddress(c.Context, dialAddress(upstream), listener.Addr().(*net.TCPAddr)) {
		return usageErrorf("--upstream is the proxy's own address; give the inference server's, or change --listen")
	}
	if cfg.Key, err = captureKey(c.String("key-file"), cfg.Out); err != nil {
		return err
	}
	proxy, err := capture.New(cfg)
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
	cfg.Logger.Info("recording", "upstream", upstream.String(), "mode", cfg.Mode, "out", cfg.Out)
	if cfg.Mode == trace.ModeRaw {
		cfg.Logger.Warn("raw mode stores prompts and replies as they are; use it for trusted test traffic only")
	}

	ctx, cancel := context.WithCancel(c.Context)
	var background sync.WaitGroup
	background.Go(func() {
		warnIfUnreachable(ctx, dialAddress(upstream), cfg.Logger)
		<-ctx.Done()
		cfg.Logger.Info("finishing open requests; another signal stops at once, leaving only JSONL")
	})
	err = serve(ctx, listener, proxy)
	cancel()
	background.Wait()
	return cmp.Or(proxy.Close(), err)
}

func captureConfig(c *cli.Context) (capture.Config, *transport.Endpoint, error) {
	cfg := capture.Config{
		Upstream:         c.String("upstream"),
		Out:              captureFlag(c, "out"),
		Mode:             captureFlag(c, "mode"),
		Source:           c.String("source"),
		Passive:          c.Bool("passive"),
		SessionHeader:    c.String("session-header"),
		ClassHeader:      c.String("class-header"),
		FirstByteTimeout: c.Duration("first-byte-timeout"),
		IdleTimeout:      c.Duration("idle-timeout"),
		Logger:           slog.New(slog.NewTextHandler(c.App.ErrWriter, nil)),
	}
	upstream, err := transport.ParseEndpoint(cfg.Upstream)
	switch {
	case c.Args().Present():
		return cfg, nil, usageErrorf("capture takes no arguments; name the server with --upstream")
	case cfg.Upstream == "":
		return cfg, nil, usageErrorf("name the inference server, like --upstream http://127.0.0.1:8000")
	case err != nil:
		return cfg, nil, usageErrorf("--upstream: %w", err)
	case cfg.Mode != trace.ModeShape && cfg.Mode != trace.ModeRaw:
		return cfg, nil, usageErrorf("--mode must be shape or raw")
	}
	cfg.Encodings, err = captureEncodings(captureFlag(c, "format"), captureFlag(c, "compress"))
	return cfg, upstream, err
}

func captureEncodings(formats, compress string) ([]format.Encoding, error) {
	lines, known := map[string]format.Encoding{"zstd": format.Zstd, "none": format.JSONL}[compress]
	if !known {
		return nil, usageErrorf("--compress must be zstd or none")
	}
	var encodings []format.Encoding
	for name := range strings.SplitSeq(formats, ",") {
		encoding, known := map[string]format.Encoding{"jsonl": lines, "parquet": format.Parquet}[strings.TrimSpace(name)]
		if !known {
			return nil, usageErrorf("--format must be jsonl, parquet or jsonl,parquet")
		}
		encodings = append(encodings, encoding)
	}
	if lines == format.JSONL && !slices.Contains(encodings, lines) {
		return nil, usageErrorf("--compress applies to JSONL only; add jsonl to --format, or leave it out")
	}
	return encodings, nil
}

func captureKey(path, out string) (sanitize.Key, error) {
	if text := os.Getenv("TOKENTAPE_KEY"); text != "" && path == "" {
		key, err := sanitize.ParseKey(text)
		if err != nil {
			return key, usageErrorf("TOKENTAPE_KEY: %w", err)
		}
		return key, nil
	}
	if path == "" {
		dir, err := os.UserConfigDir()
		if err != nil {
			return sanitize.Key{}, usageErrorf("there is no home folder to keep the key in; give --key-file or set TOKENTAPE_KEY")
		}
		path = filepath.Join(dir, "tokentape", "key")
	}
	if below, err := filepath.Rel(realPath(out), realPath(path)); err == nil && filepath.IsLocal(below) {
		return sanitize.Key{}, usageErrorf("the key file %s is inside --out and would travel with the traces; give a --key-file elsewhere", path)
	}
	return sanitize.LoadKey(path)
}

// realPath resolves the links in as much of a path as exists.
func realPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(realPath(parent), filepath.Base(path))
	}
	return path
}

func dialAddress(upstream *transport.Endpoint) string {
	u, _ := url.Parse(upstream.String()) // it was made from a parsed URL
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
}

// isOwnAddress reports whether a connection to address could reach the listener.
func isOwnAddress(ctx context.Context, address string, listening *net.TCPAddr) bool {
	host, port, _ := net.SplitHostPort(address)
	if n, _ := strconv.Atoi(port); n != listening.Port {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	ips, _ := net.DefaultResolver.LookupIP(ctx, "ip", host)
	return slices.ContainsFunc(ips, func(ip net.IP) bool {
		if !listening.IP.IsUnspecified() {
			return ip.Equal(listening.IP) || ip.IsUnspecified() && listening.IP.IsLoopback()
		}
		local, _ := net.InterfaceAddrs()
		return ip.IsLoopback() || ip.IsUnspecified() || slices.ContainsFunc(local, func(a net.Addr) bool {
			network, ok := a.(*net.IPNet)
			return ok && network.IP.Equal(ip)
		})
	})
}

func warnIfUnreachable(ctx context.Context, address string, logger *slog.Logger) {
	conn, err := (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, "tcp", address)
	if err == nil {
		_ = conn.Close()
	} else if ctx.Err() == nil {
		logger.Warn("cannot reach the upstream; clients get 502 until it is up", "cause", transport.Cause(err))
	}
}
