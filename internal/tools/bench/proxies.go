//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/tokentape/tokentape/internal/tools/bench/mock"
	"github.com/tokentape/tokentape/internal/tools/bench/process"
)

// proxy is one that runs in front of the mock.
type proxy struct {
	*process.Process
	program, addr string
	meter         process.Meter
	admin, traces string // tokentape's
}

const nginxSettings = `
daemon off;
master_process off;
pid nginx.pid;
worker_rlimit_nofile 16384;
events { worker_connections 16000; }
http {
  access_log off;
  client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  client_max_body_size 0;
  client_body_buffer_size 1m;
  keepalive_requests 1000000;
  upstream mock { server %s; keepalive 4096; keepalive_requests 1000000; }
  server {
    listen %s backlog=4096;
    location / { proxy_pass http://mock; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off; }
  }
}
`

// apiKey is on every request to a proxy. Only LiteLLM checks it, and it does not start without one.
var apiKey = "sk-" + rand.Text() + rand.Text()

// The provider hosted_vllm relays with LiteLLM's own HTTP client, without the OpenAI SDK.
const liteLLMSettings = `
model_list:
  - model_name: %[1]s
    litellm_params: {model: hosted_vllm/%[1]s, api_base: "%[2]s/v1", api_key: none}
litellm_settings: {num_retries: 0, callbacks: []}
general_settings: {disable_spend_logs: true, disable_error_logs: true}
`

// startProxy returns once the proxy listens. The caller must Kill it.
func (b *bench) startProxy(ctx context.Context, program, upstream string) (*proxy, error) {
	addrs, err := freeAddrs(2)
	if err != nil {
		return nil, err
	}
	p, dir := &proxy{program: program, addr: addrs[0]}, b.path(program)
	if err := os.Mkdir(dir, 0o777); err != nil {
		return nil, err
	}
	var cmd *exec.Cmd
	settings := filepath.Join(dir, "settings.yaml")
	switch program {
	case ours, release:
		p.admin, p.traces = addrs[1], dir
		cmd = b.command(b.binaryOf(program), "capture", "--upstream", "http://"+upstream, "--listen", p.addr, "--admin-listen", p.admin, "--out", dir)
		cmd.Env = append(cmd.Env, "TOKENTAPE_KEY="+rand.Text()+rand.Text())
	case goproxy:
		cmd = b.role(goproxy, p.addr, upstream)
	case nginx:
		settings = filepath.Join(dir, "nginx.conf")
		err = os.WriteFile(settings, fmt.Appendf(nil, nginxSettings, upstream, p.addr), 0o666)
		cmd = b.command(nginxPath(), "-p", dir, "-e", "stderr", "-c", settings)
	case liteLLM:
		err = os.WriteFile(settings, fmt.Appendf(nil, liteLLMSettings, mock.Model, "http://"+upstream), 0o666)
		host, port, _ := net.SplitHostPort(p.addr)
		cmd = b.python("litellm", "--config", settings, "--host", host, "--port", port, "--num_workers", "1")
		cmd.Env = append(cmd.Env, "LITELLM_MASTER_KEY="+apiKey)
	}
	if err != nil {
		return nil, err
	}
	if p.Process, err = b.start(program, cmd); err != nil {
		return nil, err
	}
	if err := awaitListening(ctx, p.Process, p.addr); err != nil {
		p.Kill()
		return nil, err
	}
	p.meter = p.Meter()
	p.meter.Settle()
	return p, nil
}

func awaitListening(ctx context.Context, p *process.Process, addr string) error {
	return p.Await(ctx, "listen", 3*time.Minute, func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
}

func freeAddrs(n int) (addrs []string, err error) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addrs = append(addrs, listener.Addr().String())
	}
	return addrs, nil
}

// withProxy runs a proxy in front of a mock of its own.
func (b *bench) withProxy(ctx context.Context, program string, script mock.Script, use func(*proxy, *mock.Server) error) error {
	upstream, err := mock.Start(script)
	if err != nil {
		return err
	}
	defer upstream.Close()
	p, err := b.startProxy(ctx, program, upstream.Addr)
	if err != nil {
		return err
	}
	defer p.Kill()
	if err := use(p, upstream); err != nil {
		return err
	}
	return upstream.Err()
}
