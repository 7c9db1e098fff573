//go:build unix

package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tokentape/tokentape/format"
)

// captureProcess is a running capture command.
type captureProcess struct {
	t   *testing.T
	cmd *exec.Cmd
	log *bufio.Reader
	url string

	admin string // set by findAdmin
}

// captureIn prepares the command with dir as its working and home folder.
func captureIn(t *testing.T, dir string, env []string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "tokentape", append([]string{"capture"}, args...)...)
	cmd.Dir = dir
	cmd.Env = append([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GORACE=atexit_sleep_ms=0", "GOCOVERDIR=" + t.TempDir(), "TOKENTAPE_LISTEN=127.0.0.1:0",
	}, env...)
	return cmd
}

func startCapture(t *testing.T, dir string, env []string, args ...string) *captureProcess {
	t.Helper()
	return launchCapture(t, captureIn(t, dir, env, args...))
}

func launchCapture(t *testing.T, cmd *exec.Cmd) *captureProcess {
	t.Helper()
	p := &captureProcess{t: t, cmd: cmd}
	stderr, _ := p.cmd.StderrPipe()
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	p.log = bufio.NewReader(stderr)
	first, _ := p.log.ReadString('\n')
	var found bool
	if p.url, found = strings.CutPrefix(strings.TrimSpace(first), "listening on "); !found {
		t.Fatalf("the first line is %q", first)
	}
	return p
}

func (p *captureProcess) awaitLog(text string) {
	p.t.Helper()
	for line, err := "", error(nil); !strings.Contains(line, text); {
		if line, err = p.log.ReadString('\n'); err != nil {
			p.t.Fatalf("the log ended without %q", text)
		}
	}
}

// wait returns the rest of the log and the exit code.
func (p *captureProcess) wait() (string, int) {
	rest, _ := io.ReadAll(p.log)
	_ = p.cmd.Wait()
	return string(rest), p.cmd.ProcessState.ExitCode()
}

func (p *captureProcess) stop(signal os.Signal) (string, int) {
	_ = p.cmd.Process.Signal(signal)
	return p.wait()
}

func (p *captureProcess) open(headers ...string) io.ReadCloser {
	p.t.Helper()
	r, _ := http.NewRequest(http.MethodPost, p.url+"/v1/completions?q=hunter2", strings.NewReader(`{"model":"m","stream":true,"prompt":"hunter2"}`))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	r.Close = true
	resp, err := http.DefaultClient.Do(r) //nolint:bodyclose // the caller closes it
	if err != nil {
		p.t.Fatal(err)
	}
	return resp.Body
}

func (p *captureProcess) send(requests int, headers ...string) {
	for range requests {
		body := p.open(headers...)
		_, _ = io.Copy(io.Discard, body)
		body.Close()
	}
}

const capturedStream = `data: {"model":"m","choices":[{"text":"a","finish_reason":"stop"}]}` + "\n\n"

// captureUpstream sends its headers, calls between, and sends its stream.
func captureUpstream(t *testing.T, between func(*http.Request)) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		w.Header().Set("Content-Type", "text/event-stream")
		w.(http.Flusher).Flush()
		if between != nil {
			between(r)
		}
		_, _ = io.WriteString(w, capturedStream)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// captured reads the files that match, and reports whether any was cut short.
func captured(t *testing.T, pattern string) (records []*format.Record, cut bool) {
	t.Helper()
	paths, _ := filepath.Glob(pattern)
	for _, path := range paths {
		data, _ := os.ReadFile(path)
		reader, err := format.NewReader(bytes.NewReader(data))
		for err == nil {
			var r *format.Record
			if r, err = reader.Read(); err == nil {
				records = append(records, r)
			}
		}
		cut = cut || !errors.Is(err, io.EOF)
	}
	return records, cut
}

func TestCaptureSealsOnASignalAndNeverOverwrites(t *testing.T) {
	t.Parallel()
	dir, upstream := t.TempDir(), captureUpstream(t, nil)
	for out, signal := range map[string]os.Signal{"traces": syscall.SIGTERM, "./traces": os.Interrupt} {
		p := startCapture(t, dir, nil, "--upstream", upstream+"/v1/", "--out", out)
		p.send(3)
		if log, code := p.stop(signal); code != 0 || strings.Count(log, "records=3") != 2 {
			t.Errorf("exit code %d, log:\n%s", code, log)
		}
	}
	for _, pattern := range []string{"*.jsonl.zst", "*.parquet"} {
		records, cut := captured(t, filepath.Join(dir, "traces", pattern))
		if len(records) != 6 || cut {
			t.Fatalf("%s: %d records, cut short: %v", pattern, len(records), cut)
		}
		if records[0].KeyID != records[5].KeyID {
			t.Error("the key changed between starts")
		}
	}
}

func TestCaptureLeavesReadableJSONLWhenKilled(t *testing.T) {
	for _, compress := range []string{"zstd", "none"} {
		t.Run(compress, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			lines := filepath.Join(dir, "traces", map[string]string{"zstd": "*.jsonl.zst", "none": "*.jsonl"}[compress])
			p := startCapture(t, dir, nil, "--upstream", captureUpstream(t, nil), "--compress", compress)
			p.send(3)
			for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
				if records, _ := captured(t, lines); len(records) == 3 {
					break
				}
			}
			p.stop(syscall.SIGKILL)
			records, _ := captured(t, lines)
			unsealed, _ := filepath.Glob(filepath.Join(dir, "traces", "*.parquet"))
			if len(records) != 3 || len(unsealed) > 0 {
				t.Errorf("%d records; Parquet files: %v", len(records), unsealed)
			}
		})
	}
}

func TestCaptureFinishesOpenStreamsBeforeItExits(t *testing.T) {
	t.Parallel()
	dir, finish := t.TempDir(), make(chan struct{})
	p := startCapture(t, dir, nil, "--upstream", captureUpstream(t, func(*http.Request) { <-finish }))
	body := p.open()
	defer body.Close()
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	p.awaitLog("finishing open requests")
	close(finish)
	got, err := io.ReadAll(body)
	_, code := p.wait()
	records, _ := captured(t, filepath.Join(dir, "traces", "*.parquet"))
	if string(got) != capturedStream || err != nil || code != 0 || len(records) != 1 || records[0].Outcome != "ok" {
		t.Errorf("stream %q, %v; exit code %d; %d records", got, err, code, len(records))
	}
}

func TestCaptureFailsIfItCannotSeal(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := startCapture(t, dir, nil, "--upstream", captureUpstream(t, nil), "--format", "parquet")
	out := filepath.Join(dir, "traces")
	if err := errors.Join(os.Remove(out), os.WriteFile(out, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	p.send(1)
	if log, code := p.stop(syscall.SIGTERM); code != exitFailed || !strings.Contains(log, "dropped=1") {
		t.Errorf("exit code %d, log:\n%s", code, log)
	}
}

func TestCaptureTakesItsFlagsFromTheEnvironment(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	upstream := captureUpstream(t, func(r *http.Request) {
		if body, _ := io.ReadAll(r.Body); bytes.Contains(body, []byte("stream_options")) {
			t.Error("a passive capture changed the request")
		}
		<-r.Context().Done()
	})
	p := startCapture(t, dir, []string{
		"TOKENTAPE_UPSTREAM=" + upstream, "TOKENTAPE_OUT=elsewhere", "TOKENTAPE_MODE=raw", "TOKENTAPE_FORMAT=jsonl",
		"TOKENTAPE_COMPRESS=none", "TOKENTAPE_SOURCE=replica-1", "TOKENTAPE_PASSIVE=true", "TOKENTAPE_CLASS_HEADER=X-Tier",
		"TOKENTAPE_SESSION_HEADER=X-Thread", "TOKENTAPE_FIRST_BYTE_TIMEOUT=200ms", "TOKENTAPE_KEY=" + strings.Repeat("k", 64),
	})
	p.awaitLog("raw mode stores prompts")
	p.send(1, "X-Tier", "batch", "X-Thread", "t")
	p.stop(syscall.SIGTERM)
	records, _ := captured(t, filepath.Join(dir, "elsewhere", "*.jsonl"))
	if len(records) != 1 {
		t.Fatalf("%d records", len(records))
	}
	r := records[0]
	if got := fmt.Sprintln(r.Mode, r.Source, r.Class, r.Session != "", r.Outcome); got != "raw replica-1 batch true timeout\n" {
		t.Errorf("record: %s", got)
	}
	if made, _ := filepath.Glob(filepath.Join(dir, "*", "*")); len(made) != 1 {
		t.Errorf("made %v, want one trace and no key file", made)
	}
}

func TestCaptureWarnsOfAStoppedUpstreamAndLogsNoSecret(t *testing.T) {
	t.Parallel()
	stopped := httptest.NewServer(nil)
	stopped.Close()
	p := startCapture(t, t.TempDir(), nil, "--upstream", "http://u:hunter2@"+stopped.Listener.Addr().String()+"?key=hunter2")
	p.send(1, "Authorization", "Bearer hunter2")
	var log string
	for line, err := "", error(nil); err == nil && !strings.Contains(line, "until it is up"); log += line {
		line, err = p.log.ReadString('\n')
	}
	rest, code := p.stop(syscall.SIGTERM)
	if log += rest; code != 0 || strings.Contains(log, "hunter2") {
		t.Errorf("exit code %d, log:\n%s", code, log)
	}
}

func TestCaptureHelpShowsNoVariablesValue(t *testing.T) {
	t.Parallel()
	env, names := []string{"TOKENTAPE_KEY=hunter2"}, []string{"TOKENTAPE_KEY"}
	for _, flag := range captureCommand().Flags {
		name, value := "TOKENTAPE_"+strings.ToUpper(strings.ReplaceAll(flag.Names()[0], "-", "_")), "hunter2"
		if strings.HasSuffix(name, "TIMEOUT") {
			value = "77h"
		} else if name == "TOKENTAPE_PASSIVE" {
			value = "true"
		}
		env, names = append(env, name+"="+value), append(names, name)
	}
	help, _ := captureIn(t, t.TempDir(), env, "--help").CombinedOutput()
	complaint, _ := captureIn(t, t.TempDir(), env, "--no-such-flag").CombinedOutput()
	for _, name := range names {
		if !bytes.Contains(help, []byte("$"+name)) {
			t.Errorf("help lacks %s", name)
		}
	}
	if output := string(help) + string(complaint); strings.Contains(output, "hunter2") || strings.Contains(output, "77h") {
		t.Error(output)
	}
}

func TestCaptureRefusesBadUsageInOneLine(t *testing.T) {
	t.Parallel()
	dir, upstream := t.TempDir(), captureUpstream(t, nil)
	if err := errors.Join(os.Mkdir(filepath.Join(dir, "out"), 0o700), os.Symlink("out", filepath.Join(dir, "link")),
		os.WriteFile(filepath.Join(dir, "file"), nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	free := httptest.NewServer(nil)
	free.Close()
	_, port, _ := net.SplitHostPort(free.Listener.Addr().String())

	for _, c := range []struct {
		args, env, want string
		code            int
	}{
		{args: "--upstream=", want: "name the inference server", code: exitUsage},
		{args: "--upstream ftp://u:hunter2@127.0.0.1", want: "not an http", code: exitUsage},
		{args: "extra", want: "takes flags only", code: exitUsage},
		{args: "--mode fuzzy", want: "shape, redact, raw", code: exitUsage},
		{args: "--format csv", want: "--format cannot be", code: exitUsage},
		{args: "--compress gzip", want: "zstd, none", code: exitUsage},
		{args: "--format parquet --compress none", want: "JSONL only", code: exitUsage},
		{args: "--listen 8080", want: "host and a port", code: exitUsage},
		{args: "--idle-timeout -1s", want: "0 for no limit", code: exitUsage},
		{args: "--sample 10", want: "such as 10%", code: exitUsage},
		{args: "--sample 0%", want: "above zero", code: exitUsage},
		{args: "--max-disk 10", want: "with a unit", code: exitUsage},
		{args: "--rotate-size 1e30GB", want: "with a unit", code: exitUsage},
		{args: "--log-format xml", want: "text, json", code: exitUsage},
		{args: "--tls-cert file", want: "together", code: exitUsage},
		{args: "--tls-cert file --tls-key file", want: "not a PEM certificate", code: exitUsage},
		{args: "--tls-cert file", env: "TOKENTAPE_TLS_KEY=-----BEGIN-hunter2", want: "names of files", code: exitUsage},
		{args: "--upstream-ca file", want: "no PEM certificate", code: exitUsage},
		{args: "--admin-listen " + strings.TrimPrefix(upstream, "http://"), want: "--admin-listen", code: exitFailed},
		{env: "HOME=", want: "no home folder", code: exitUsage},
		{env: "HOME=" + filepath.Join(dir, "file"), want: "set TOKENTAPE_KEY", code: exitFailed},
		{args: "--class-header Authorization", want: "credential", code: exitUsage},
		{args: "--key-file traces/keys/key", want: "inside --out", code: exitUsage},
		{args: "--out out --key-file link/key", want: "inside --out", code: exitUsage},
		{args: "--out .", want: "inside --out", code: exitUsage},
		{env: "TOKENTAPE_PASSIVE=maybe", want: "TOKENTAPE_PASSIVE cannot be", code: exitUsage},
		{env: "TOKENTAPE_KEY=hunter2", want: "TOKENTAPE_KEY", code: exitUsage},
		{args: "--listen 127.0.0.1:" + port + " --upstream localhost:" + port, want: "own address", code: exitUsage},
		{args: "--listen " + strings.TrimPrefix(upstream, "http://"), want: "--listen", code: exitFailed},
		{args: "--out file/below", want: "cannot write traces to file/below", code: exitFailed},
	} {
		cmd := captureIn(t, dir, append(strings.Fields(c.env), "TOKENTAPE_UPSTREAM="+upstream), strings.Fields(c.args)...)
		output, _ := cmd.CombinedOutput()
		line := string(output)
		if cmd.ProcessState.ExitCode() != c.code || !strings.Contains(line, c.want) || strings.Count(line, "\n") != 1 || strings.Contains(line, "hunter2") {
			t.Errorf("%s%s: exit code %d, %q; want %d, %q", c.env, c.args, cmd.ProcessState.ExitCode(), line, c.code, c.want)
		}
	}
}
