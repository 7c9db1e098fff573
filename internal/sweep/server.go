package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/sweep/launch"
	"github.com/tokentape/tokentape/internal/transport"
	"github.com/tokentape/tokentape/replay"
)

const (
	defaultPatience = 30 * time.Minute
	// vacancyCheck is long enough for a server that is already there to answer.
	vacancyCheck = 300 * time.Millisecond
	tailLines    = 20
	longestLine  = 400
)

// failure is why a setting has no run, or no further one.
type failure struct {
	status string
	reason string
	tail   []string
}

// freePort is free now. Nothing else is likely to take it before the server does.
func freePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}

// awaitReady reports whether the target offers the model in time.
func awaitReady(ctx context.Context, cfg *replay.Config, patience time.Duration) bool {
	endpoint, _ := transport.ParseEndpoint(cfg.Target) // the dry run has checked both
	roots, _ := transport.LoadRoots(cfg.CAFile)
	pool := server.NewPool(endpoint, roots)
	defer pool.Close()
	client := server.Client{Endpoint: endpoint, Transport: pool, APIKey: cfg.APIKey, Header: cfg.Header}
	return client.WaitReady(ctx, cfg.Model, patience)
}

// errOccupied ends a sweep, since every setting would be measured on the wrong server.
var errOccupied = errors.New("a server already answers at --target, before this setting's has been started; stop it, or use {port}")

// serve starts a server and waits for it. The process, if there is one, is the caller's to stop.
func serve(ctx context.Context, command launch.Command, cfg *replay.Config, ownPort bool) (*launch.Process, error) {
	if !ownPort && awaitReady(ctx, cfg, vacancyCheck) {
		return nil, errOccupied
	}
	process, err := launch.Start(command)
	if err != nil {
		return nil, err
	}
	waiting, cancel := context.WithCancel(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		select {
		case <-process.Exited():
			cancel()
		case <-waiting.Done():
		}
	}()
	patience := cmp.Or(cfg.WaitReady, defaultPatience)
	ready := awaitReady(waiting, cfg, patience)
	cancel()
	<-watched
	switch {
	case hasExited(process) && process.Err() == nil:
		return process, errors.New("it exited before it was ready; a server must stay in the foreground, or be started by --apply")
	case hasExited(process):
		return process, fmt.Errorf("it ended before it was ready, with %w", process.Err())
	case !ready:
		return process, notReady(patience)
	}
	return process, nil
}

func notReady(patience time.Duration) error {
	return fmt.Errorf("it was not ready after %s; check its port and --model, or raise --wait-ready", patience)
}

func hasExited(p *launch.Process) bool {
	select {
	case <-p.Exited():
		return true
	default:
		return false
	}
}

// apply runs a command to its end, and waits for the server that it has set up. It returns
// the process only after a failure, and the caller then stops it.
func apply(ctx context.Context, command launch.Command, cfg *replay.Config, warn func(string)) (*launch.Process, error) {
	process, err := launch.Start(command)
	if err != nil {
		return nil, err
	}
	patience := cmp.Or(cfg.WaitReady, defaultPatience)
	select {
	case <-process.Exited():
	case <-ctx.Done():
		return process, ctx.Err()
	case <-time.After(patience):
		return process, fmt.Errorf("--apply had not ended after %s; raise --wait-ready", patience)
	}
	if err := process.Err(); err != nil {
		return process, fmt.Errorf("--apply ended with %w", err)
	}
	if cutOff := process.Leave(); cutOff {
		warn("--apply left a process that shares its output, and can no longer write there; in a script, start a server with its output in a file: >server.log 2>&1 &")
	}
	if !awaitReady(ctx, cfg, patience) {
		return nil, notReady(patience)
	}
	return nil, nil
}

// scrubbed takes credentials out of a log's lines. vLLM logs its arguments.
func scrubbed(lines, secrets []string) []string {
	for i, line := range lines {
		lines[i] = rundir.Scrub(without(secrets, line))
	}
	return lines
}

func tailOf(p *launch.Process, secrets []string) []string {
	if p == nil {
		return []string{}
	}
	tail := scrubbed(p.Log.Tail(tailLines), secrets)
	for i, line := range tail {
		if len(line) > longestLine {
			tail[i] = strings.ToValidUTF8(line[:longestLine], "") + "..."
		}
	}
	return tail
}

// startLogName is the attachment that holds a server's log up to when it was ready. What
// follows is not kept, since a server can log prompts.
const startLogName = "server-start.log"

func writeStartLog(dir string, p *launch.Process, secrets []string) (path string, err error) {
	path = filepath.Join(dir, startLogName)
	return path, os.WriteFile(path, []byte(strings.Join(scrubbed(p.Log.Head(), secrets), "\n")+"\n"), 0o600)
}
