package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// server leaves a child in a session of its own. For the second setting it dawdles in the phase that a file names.
const server = `
setsid sleep 60 & echo $! $$ >> pids
if [ "$2" = second ] && [ -e starting ]; then echo reached > reached; sleep 60; fi
speed=10
if [ "$2" = second ] && [ -e replaying ]; then speed=0.3; fi
tokentape sim --listen 127.0.0.1:$1 --speed $speed & echo $! >> pids
if [ "$2" = first ] && [ -e stopping ]; then trap 'echo reached > reached; sleep 60' TERM; fi
wait
`

func TestAnInterruptedSweepLeavesNoServerAndCanBeResumed(t *testing.T) {
	for phase, c := range map[string]struct{ file, text string }{
		"starting": {"reached", "reached"}, "replaying": {"log", "n=second\nreplaying"}, "stopping": {"reached", "reached"},
	} {
		t.Run(phase, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			read := func(name string) string { text, _ := os.ReadFile(filepath.Join(dir, name)); return string(text) }
			tokentape := func(args ...string) *exec.Cmd {
				cmd := exec.CommandContext(t.Context(), "tokentape", args...)
				cmd.Dir = dir
				return cmd
			}
			must := func(err error) {
				if t.Helper(); err != nil {
					t.Fatalf("%v\n%s", err, read("log"))
				}
			}
			must(os.WriteFile(filepath.Join(dir, "server.sh"), []byte(server), 0o600))
			must(os.WriteFile(filepath.Join(dir, phase), nil, 0o600))
			must(tokentape("generate", "--out=t.jsonl", "--requests=3", "--rate=100", "--context-tokens=20", "--max-tokens=200").Run())
			args := []string{"sweep", "t.jsonl", "--serve=sh server.sh {port} {n}", "--vary=n=first,second", "--warmup=0", "--rate=inf", "--grace=10ms", "--out=out", "--json"}

			sweep := tokentape(args...)
			log, err := os.Create(filepath.Join(dir, "log"))
			must(err)
			defer log.Close()
			sweep.Stderr = log
			must(sweep.Start())
			for deadline := time.Now().Add(30 * time.Second); !strings.Contains(read(c.file), c.text); time.Sleep(5 * time.Millisecond) {
				if time.Now().After(deadline) {
					t.Fatalf("the phase was not reached:\n%s", read("log"))
				}
			}
			must(sweep.Process.Signal(os.Interrupt))
			if phase == "stopping" { // the second does not wait for a server that will not end
				time.Sleep(100 * time.Millisecond)
				must(sweep.Process.Signal(syscall.SIGTERM))
			}
			if _ = sweep.Wait(); sweep.ProcessState.ExitCode() != exitCheckFailed || !gjson.Get(read("out/sweep.json"), "interrupted").Bool() {
				t.Fatalf("%v\n%s", sweep.ProcessState, read("log"))
			}
			for _, pid := range strings.Fields(read("pids")) {
				if stat, err := os.ReadFile("/proc/" + pid + "/stat"); err == nil && !strings.Contains(string(stat), ") Z ") {
					t.Errorf("this is left: %.40s", stat)
				}
			}

			must(os.Remove(filepath.Join(dir, phase)))
			first := gjson.Get(read("out/sweep.json"), "ranking.0.run").Str + "/run.json"
			before := read(first)
			out, err := tokentape(append(args, "--resume")...).Output()
			must(err)
			if got := gjson.GetBytes(out, "ranking.#.runs.#").Raw; got != "[1,1]" || before == "" || read(first) != before {
				t.Errorf("got %s, or the first run was made again", got)
			}
		})
	}
}
