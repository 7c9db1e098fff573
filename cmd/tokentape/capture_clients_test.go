//go:build linux

package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func (p *captureProcess) dial(url, text string) net.Conn {
	conn := must(net.Dial("tcp", strings.TrimPrefix(url, "http://")))
	p.t.Cleanup(func() { conn.Close() })
	_, _ = io.WriteString(conn, text)
	return conn
}

func bodyStates(t *testing.T, dir string) string {
	records, _ := captured(t, filepath.Join(dir, "traces", "*.jsonl.zst"))
	states := map[string]int{}
	for _, r := range records {
		states[r.BodyState]++
	}
	return fmt.Sprint(states)
}

func TestMillionsOfInputsCostCaptureLittleMemory(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := startCapture(t, dir, nil, "--upstream", captureUpstream(t, nil), "--sample", "0.999999")
	plain := `{"model":"m","input":[` + strings.Repeat(`"a",`, 4_000_000) + `"a"]}`
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	_, _ = io.WriteString(zip, plain)
	zip.Close()
	for encoding, body := range map[string]string{"identity": plain, "gzip": packed.String()} {
		r := must(http.NewRequest(http.MethodPost, p.url+"/v1/embeddings", strings.NewReader(body)))
		r.Header.Set("Content-Encoding", encoding)
		resp := must(http.DefaultClient.Do(r))
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
		p.send(2)
	}
	_, code := p.stop(syscall.SIGTERM)
	peak := p.cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10
	if states := bodyStates(t, dir); code != 0 || peak > 1024 || states != "map[complete:4 over_limit:2]" {
		t.Errorf("exit code %d, %d MiB at most, bodies %s", code, peak, states)
	}
}

func TestCaptureOutlastsAHangupAndStopsDespiteStalledClients(t *testing.T) {
	t.Parallel()
	dir, began, finish := t.TempDir(), make(chan struct{}), make(chan struct{})
	p := startCapture(t, dir, nil, "--upstream", captureUpstream(t, func(r *http.Request) {
		if r.Header.Get("X-Slow") != "" {
			close(began)
			<-finish
		}
	}))
	p.dial(p.url, "POST /v1/completions HTTP/1.1\r\nHost: x\r\nContent-Length: 100\r\n\r\n{")
	p.dial(p.url, "POST /v1/completions HTTP/1.1\r\nHo")
	stream := p.open("X-Slow", "yes")
	defer stream.Close()
	<-began
	p.awaitLog("recording")
	_ = p.cmd.Process.Signal(syscall.SIGHUP)
	p.send(2)
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	p.awaitLog("hanging up")
	close(finish)
	if got := string(must(io.ReadAll(stream))); got != capturedStream {
		t.Errorf("the open stream got %q", got)
	}
	if log, code := p.wait(); code != 0 || bodyStates(t, dir) != "map[absent:1 complete:3]" {
		t.Errorf("exit code %d, bodies %s\n%s", code, bodyStates(t, dir), log)
	}
}

func TestIdleConnectionsMakeWayAtTheDescriptorLimit(t *testing.T) {
	t.Parallel()
	dir, finish := t.TempDir(), make(chan struct{})
	cmd := captureIn(t, dir, nil, "--admin-listen", "127.0.0.1:0", "--upstream", captureUpstream(t, func(r *http.Request) {
		if r.Header.Get("X-Slow") != "" {
			<-finish
		}
	}))
	cmd.Path, cmd.Args = must(exec.LookPath("sh")), append([]string{"sh", "-c", `ulimit -n 128 && exec "$@"`, "sh"}, cmd.Args...)
	p := launchCapture(t, cmd)
	p.findAdmin()
	streams := []io.ReadCloser{p.open("X-Slow", "yes")}
	cleartext := &http.Transport{Protocols: new(http.Protocols)}
	cleartext.Protocols.SetUnencryptedHTTP2(true)
	r := must(http.NewRequest(http.MethodPost, p.url+"/v1/completions", strings.NewReader(`{"model":"m","stream":true,"prompt":"a"}`)))
	r.Header.Set("X-Slow", "yes")
	streams = append(streams, must(cleartext.RoundTrip(r)).Body) //nolint:bodyclose // below

	for i := range 200 {
		p.dial(p.url, []string{"", "GET /health HTTP/1.1\r\nHost: x\r\n\r\n", "GET /he"}[i%3])
		if i%10 == 0 {
			p.dial(p.admin, "")
		}
	}
	start := time.Now()
	p.send(5)
	if status, _ := fetch(p.admin + "/metrics"); status != http.StatusOK || time.Since(start) > 30*time.Second {
		t.Errorf("/metrics gave %d after %v", status, time.Since(start))
	}
	p.awaitLog("too many open files")
	close(finish)
	for _, stream := range streams {
		if got, err := io.ReadAll(stream); string(got) != capturedStream {
			t.Errorf("an open stream got %q, %v", got, err)
		}
		stream.Close()
	}
	cleartext.CloseIdleConnections()
	if log, code := p.stop(syscall.SIGTERM); code != 0 || bodyStates(t, dir) != "map[complete:7]" {
		t.Errorf("exit code %d, bodies %s\n%s", code, bodyStates(t, dir), log)
	}
}
