//go:build unix

package main

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/internal/storage/volatile"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (p *captureProcess) findAdmin() {
	p.t.Helper()
	line, _ := p.log.ReadString('\n')
	var found bool
	if p.admin, found = strings.CutPrefix(strings.TrimSpace(line), "admin on "); !found {
		p.t.Fatalf("the second line is %q", line)
	}
}

func fetch(url string) (status int, body string) {
	resp := must(http.Get(url))
	defer resp.Body.Close()
	return resp.StatusCode, string(must(io.ReadAll(resp.Body)))
}

func (p *captureProcess) metrics() map[string]float64 {
	_, text := fetch(p.admin + "/metrics")
	values := map[string]float64{}
	for line := range strings.Lines(text) {
		if name, value, _ := strings.Cut(strings.TrimSpace(line), " "); name != "#" {
			values[name], _ = strconv.ParseFloat(value, 64)
		}
	}
	return values
}

func (p *captureProcess) awaitMetrics(what string, holds func(map[string]float64) bool) {
	p.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(p.metrics()); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("gave up waiting for %s: %v", what, p.metrics())
		}
	}
}

func TestCaptureIsNotReadyWhileDrainingAndASecondSignalStopsIt(t *testing.T) {
	t.Parallel()
	upstream := captureUpstream(t, func(r *http.Request) {
		if r.Method == http.MethodPost {
			<-r.Context().Done()
		}
	})
	p := startCapture(t, t.TempDir(), nil, "--upstream", upstream, "--admin-listen", "127.0.0.1:0")
	p.findAdmin()
	for _, path := range []string{"/metrics", "/health", "/healthz"} {
		if _, body := fetch(p.url + path); body != capturedStream {
			t.Errorf("%s on the traffic port is not the upstream's: %.100q", path, body)
		}
	}
	defer p.open().Close()
	before, _ := fetch(p.admin + "/readyz")
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	p.awaitLog("finishing open requests")
	during, _ := fetch(p.admin + "/readyz")
	alive, _ := fetch(p.admin + "/healthz")
	if open := p.metrics()["tokentape_open_streams"]; before != 200 || during != 503 || alive != 200 || open != 1 {
		t.Errorf("ready %d, then %d; health %d; %v streams", before, during, alive, open)
	}
	time.Sleep(200 * time.Millisecond) // for the first signal's handler to stand down
	p.stop(syscall.SIGTERM)
	if got := p.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal(); got != syscall.SIGTERM {
		t.Errorf("ended with %v", p.cmd.ProcessState)
	}
}

func TestCaptureSealsAndThenWaitsForAWebSocket(t *testing.T) {
	t.Parallel()
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, rw, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		line, _ := rw.ReadString('\n')
		_, _ = io.WriteString(conn, line)
	}))
	defer upstream.Close()
	p := startCapture(t, t.TempDir(), nil, "--upstream", upstream.URL)
	conn := must(net.Dial("tcp", strings.TrimPrefix(p.url, "http://")))
	defer conn.Close()
	_, _ = io.WriteString(conn, "GET /v1/realtime HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	reader := bufio.NewReader(conn)
	must(http.ReadResponse(reader, nil)).Body.Close()
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	p.awaitLog("written=1")
	time.Sleep(100 * time.Millisecond) // in which a proxy that did not wait would exit
	_, _ = io.WriteString(conn, "frame\n")
	echo, _ := reader.ReadString('\n')
	if _, code := p.wait(); echo != "frame\n" || code != 0 {
		t.Errorf("echo %q, exit code %d", echo, code)
	}
}

func TestCaptureLogsOnlyJSONWhenAsked(t *testing.T) {
	t.Parallel()
	cmd := captureIn(t, t.TempDir(), nil, "--upstream", captureUpstream(t, nil), "--log-format", "json", "--admin-listen", "127.0.0.1:0", "--sample", "100%")
	p := &captureProcess{t: t, cmd: cmd, log: bufio.NewReader(must(cmd.StderrPipe()))}
	var first struct{ Msg, URL string }
	if err := errors.Join(cmd.Start(), json.Unmarshal(must(p.log.ReadBytes('\n')), &first)); err != nil || first.Msg != "listening" {
		t.Fatal(first, err)
	}
	p.url = first.URL
	p.send(1)
	log, code := p.stop(syscall.SIGTERM)
	for line := range strings.Lines(log) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
	if code != 0 || !strings.Contains(log, `"written":1`) {
		t.Errorf("exit code %d, log:\n%s", code, log)
	}
}

func TestCaptureWarnsOfAKeyThatItMadeInMemory(t *testing.T) {
	t.Parallel()
	memory, err := os.MkdirTemp("/dev/shm", "tokentape-test-")
	defer os.RemoveAll(memory)
	if err != nil || !strings.Contains(volatile.Place(memory), "tmpfs") {
		t.Skip("needs a tmpfs at /dev/shm")
	}
	for _, want := range []bool{true, false} { // the second time, the file is the operator's
		p := startCapture(t, t.TempDir(), nil, "--upstream", captureUpstream(t, nil), "--key-file", filepath.Join(memory, "key"))
		if log, _ := p.stop(syscall.SIGTERM); strings.Contains(log, "the key will not last") != want {
			t.Errorf("want a warning: %v; log:\n%s", want, log)
		}
	}
}

// issue writes NAME.crt and NAME.key, self-signed for the loopback address.
func issue(t *testing.T, dir, name string) tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})
	asWindowsSavesIt := "\uFEFF" + strings.ReplaceAll(string(certPEM), "\n", "\r\n")
	stem := filepath.Join(dir, name)
	if err := errors.Join(os.WriteFile(stem+".crt", []byte(asWindowsSavesIt), 0o600), os.WriteFile(stem+".key", keyPEM, 0o600)); err != nil {
		t.Fatal(err)
	}
	return must(tls.X509KeyPair(certPEM, keyPEM))
}

func secureUpstream(t *testing.T, dir string, handler http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(handler)
	server.TLS, server.EnableHTTP2 = &tls.Config{Certificates: []tls.Certificate{issue(t, dir, "upstream")}}, true
	server.Config.ErrorLog = newServer(nil).ErrorLog
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL
}

func TestCaptureSpeaksHTTP2OverTLSOnBothSidesAndFollowsARenewal(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	upstream := secureUpstream(t, dir, func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor != 2 || r.URL.Path != "/team/a/v1/completions" && r.URL.Path != "/team/a/v1/models" {
			t.Errorf("the upstream got %s %s", r.Proto, r.URL.Path)
		}
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, capturedStream)
	})
	first := issue(t, dir, "proxy")
	p := startCapture(t, dir, nil, "--upstream", upstream+"/team/a/v1", "--upstream-ca", "upstream.crt", "--tls-cert", "proxy.crt", "--tls-key", "proxy.key")
	postTrusting := func(pair tls.Certificate, major int) {
		t.Helper()
		roots := x509.NewCertPool()
		roots.AddCert(pair.Leaf)
		client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: major == 2}}
		defer client.CloseIdleConnections()
		resp := must(client.Post(p.url+"/v1/completions", "application/json", strings.NewReader(`{"model":"m","stream":true,"prompt":"a"}`)))
		defer resp.Body.Close()
		if body := string(must(io.ReadAll(resp.Body))); resp.ProtoMajor != major || body != capturedStream {
			t.Errorf("%s: %q", resp.Proto, body)
		}
	}
	postTrusting(first, 2)
	_ = os.WriteFile(filepath.Join(dir, "proxy.key"), nil, 0o600)
	p.awaitLog("the last one stays in use")
	postTrusting(first, 1)
	second := issue(t, dir, "proxy")
	p.awaitLog("loaded a new TLS certificate")
	postTrusting(second, 2)
	if log, code := p.stop(syscall.SIGTERM); code != 0 || !strings.Contains(log, "written=3") {
		t.Errorf("exit code %d, log:\n%s", code, log)
	}
}

func TestCaptureSaysAtOnceThatItCannotTrustTheUpstream(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := startCapture(t, dir, nil, "--upstream", secureUpstream(t, dir, http.NotFound))
	p.awaitLog("--upstream-ca")
	p.stop(syscall.SIGTERM)
}

func TestReplayTrustsTheAuthorityItIsGiven(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	simulator := sim.New(sim.Config{Instant: true})
	t.Cleanup(simulator.Close)
	target := secureUpstream(t, dir, simulator.ServeHTTP)
	record := `{"v":1,"id":"01890000-0000-7000-8000-000000000001","kind":"request","arrival":0,"api":"completions","mode":"raw","body":{"prompt":"a b c","max_tokens":2}}`
	_ = os.WriteFile(filepath.Join(dir, "t.jsonl"), []byte(record+"\n"), 0o600)
	for flags, want := range map[string]string{"": "untrusted certificate", "--ca-file upstream.key": "no PEM certificate", "--ca-file upstream.crt": "1 completed"} {
		cmd := captureIn(t, dir, nil)
		cmd.Args = append([]string{"tokentape", "replay", "t.jsonl", "--target", target, "--warmup", "0"}, strings.Fields(flags)...)
		if output, _ := cmd.CombinedOutput(); !strings.Contains(string(output), want) {
			t.Errorf("with %q, want %q in:\n%s", flags, want, output)
		}
	}
}
