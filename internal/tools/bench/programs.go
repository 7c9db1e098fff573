//go:build linux

package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/tools/bench/process"
	"github.com/tokentape/tokentape/internal/tools/bench/table"
)

// Programs. Two are floors, the least that Go can do: goproxy records nothing, and net/http parses nothing.
const (
	ours     = "tokentape"
	release  = "release" // an earlier build of ours
	nginx    = "nginx"
	goproxy  = "goproxy"
	liteLLM  = "LiteLLM"
	netHTTP  = "net/http"
	vLLM     = "vLLM"
	guideLLM = "GuideLLM"
	aiPerf   = "AIPerf"
	cacheSim = "kvcache-simulator"
)

var allPeers = []string{release, nginx, goproxy, liteLLM, netHTTP, vLLM, guideLLM, aiPerf, cacheSim}

// entrants are tokentape and those of some peers that are chosen and installed. The table says why the others are not.
func (b *bench) entrants(peers ...string) []string {
	programs := []string{ours}
	for _, peer := range peers {
		if !slices.Contains(b.peers, peer) {
			b.skip(peer, table.NotRun)
			continue
		}
		version, err := b.version(peer)
		if err != nil {
			b.skip(peer, "not installed")
			continue
		}
		if programs = append(programs, peer); version != "" {
			b.results.Versions[peer] = version
		}
	}
	return programs
}

// each runs one program after another, and leaves out of later rounds any
// that fails, and any peer that took longer than --patience.
func (b *bench) each(ctx context.Context, programs []string, run func(program string) error) {
	for range b.repeats {
		programs = slices.DeleteFunc(slices.Clone(programs), func(program string) bool {
			if ctx.Err() != nil {
				return true
			}
			debug.FreeOSMemory()
			began := time.Now()
			err := run(program)
			if err != nil && ctx.Err() == nil {
				b.fail(program, err)
			}
			return err != nil || program != ours && time.Since(began) >= b.patience
		})
	}
}

func (b *bench) version(peer string) (string, error) {
	switch peer {
	case netHTTP:
		return "", nil
	case release:
		_, err := exec.LookPath(b.release)
		return strings.TrimPrefix(filepath.Base(b.release), ours+"-"), err
	case goproxy:
		info, _ := debug.ReadBuildInfo()
		for _, module := range info.Deps {
			if strings.HasSuffix(module.Path, "/goproxy") {
				return strings.TrimPrefix(module.Version, "v"), nil
			}
		}
		return "", nil
	case nginx:
		text, err := exec.Command(nginxPath(), "-v").CombinedOutput()
		return string(regexp.MustCompile(`[\d.]+`).Find(text)), err
	}
	// The script checks that what is installed is what is pinned.
	name := strings.ToLower(peer)
	pins, err := os.ReadFile(filepath.Join(b.root, "testdata/interop/requirements-"+name+".txt"))
	if pin := regexp.MustCompile(`(?m)^` + name + `(?:-cpu)?==(\S+)`).FindSubmatch(pins); pin != nil {
		return string(pin[1]), b.python("installed", name).Run()
	}
	return "", errors.Join(err, errors.New("no version is pinned"))
}

// binaryOf is the file of this build or of the release.
func (b *bench) binaryOf(program string) string {
	if program == release {
		return b.release
	}
	return b.binary
}

func nginxPath() string {
	if path, err := exec.LookPath("nginx"); err == nil {
		return path
	}
	return "/usr/sbin/nginx" // only root has it on the path
}

// command gives a program none of the user's keys, proxies and settings, but for Go's own.
func (b *bench) command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Dir, cmd.Env = b.dir, []string{"LANG=C.UTF-8"}
	for _, name := range []string{"PATH", "HOME", "TMPDIR", "XDG_CACHE_HOME", "TOKENTAPE_SERVERS_DIR", "GODEBUG", "GOGC", "GOMEMLIMIT"} {
		if value, set := os.LookupEnv(name); set {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	return cmd
}

func (b *bench) python(args ...string) *exec.Cmd {
	return b.command(filepath.Join(b.root, "testdata/interop/benchmarks.sh"), args...)
}

// start runs a program on the core under test. The caller must Kill it.
func (b *bench) start(program string, cmd *exec.Cmd) (*process.Process, error) {
	return process.Start(program, cmd, b.core, b.path(filepath.Base(program)+".log"))
}

// roleVariable makes this command play a program under test.
const roleVariable = "TOKENTAPE_BENCH_ROLE"

func (b *bench) role(role string, args ...string) *exec.Cmd {
	cmd := b.command("/proc/self/exe", args...)
	cmd.Env = append(cmd.Env, roleVariable+"="+role)
	return cmd
}

func playRole(role string, args []string) error {
	switch {
	case role == goproxy && len(args) == 2:
		return serveBareProxy(args[0], args[1])
	case role == netHTTP && len(args) == 3:
		return sendBare(args[0], args[1], args[2])
	case role == sanitizer:
		return timeSanitizer()
	}
	return errors.New(roleVariable + " is for the benchmark's own use")
}
