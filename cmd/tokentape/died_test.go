//go:build unix

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/replay"
)

// doomed runs commands against a server that can stop answering at a measured request.
type doomed struct {
	t        *testing.T
	dir, url string

	mu       sync.Mutex
	measured int
	hangAt   int
	hung     chan struct{}
}

func newDoomed(t *testing.T) *doomed {
	t.Parallel()
	d := &doomed{t: t, dir: t.TempDir()}
	simulator := sim.New(sim.Config{Instant: true})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Tokentape-Phase") == "measure" && d.hangs() {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
			return
		}
		simulator.ServeHTTP(w, r)
	}))
	t.Cleanup(func() { server.Close(); simulator.Close() })
	d.url = server.URL
	d.run(0, "generate --out t.jsonl --requests 20 --context-tokens 64 --max-tokens 4 --rate 200")
	return d
}

func (d *doomed) hangs() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.measured++; d.measured == d.hangAt {
		close(d.hung)
	}
	return d.hangAt > 0 && d.measured >= d.hangAt
}

// reset returns how many requests were measured since the last.
func (d *doomed) reset(hangAt int) (measured int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	measured, d.measured, d.hangAt, d.hung = d.measured, 0, hangAt, make(chan struct{})
	return measured
}

func (d *doomed) command(line string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(d.t.Context(), time.Minute)
	d.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "tokentape", strings.Fields(strings.ReplaceAll(line, "URL", d.url))...)
	cmd.Dir, cmd.Env = d.dir, []string{"HOME=" + d.dir, "GORACE=atexit_sleep_ms=0"}
	return cmd
}

func (d *doomed) run(code int, line string) (stdout, stderr string) {
	d.t.Helper()
	var out, log bytes.Buffer
	cmd := d.command(line)
	cmd.Stdout, cmd.Stderr = &out, &log
	if _ = cmd.Run(); cmd.ProcessState.ExitCode() != code {
		d.t.Fatalf("%s: exit code %d, want %d\n%s", line, cmd.ProcessState.ExitCode(), code, &log)
	}
	return out.String(), log.String()
}

// end signals a command a second after the server has stopped answering, and calls meanwhile before that.
func (d *doomed) end(line string, hangAt int, signal os.Signal, meanwhile func()) {
	d.t.Helper()
	d.reset(hangAt)
	cmd := d.command(line)
	if err := cmd.Start(); err != nil {
		d.t.Fatal(err)
	}
	select {
	case <-d.hung:
	case <-time.After(time.Minute):
		d.t.Fatal("the run never got that far")
	}
	time.Sleep(time.Second)
	meanwhile()
	_ = cmd.Process.Signal(signal)
	_ = cmd.Wait()
	d.reset(0)
}

func (d *doomed) says(text, want string) {
	d.t.Helper()
	if !strings.Contains(text, want) {
		d.t.Errorf("no %q in\n%s", want, text)
	}
}

const oneByOne = "replay t.jsonl --target URL --warmup 0 --concurrency 1 --slo ttft.p95<10s --out run"

func TestAKilledReplayKeepsItsRows(t *testing.T) {
	d := newDoomed(t)
	d.end(oneByOne+" --repeat 2", 28, syscall.SIGKILL, func() {
		_, log := d.run(1, "report run")
		d.says(log, "still under way")
	})
	journal := must(os.OpenFile(filepath.Join(d.dir, "run", "journal.jsonl"), os.O_APPEND|os.O_WRONLY, 0))
	_, _ = journal.WriteString(`{"place":27,"row":{"id":"`)
	journal.Close()

	for range 2 { // the second time it is an ordinary run
		out, log := d.run(3, "report run --json")
		d.says(log, "died with 27 of 40 requests finished")
		d.says(out, "the journal's last line, 29, is cut short")
		d.says(gjson.Get(out, "[valid,partial,recovered,summary.completed,contract.load.repeats,objectives.met,fidelity.faithful]").Raw, "[false,true,true,27,2,true,null]")
	}
	rows := 0
	for row, err := range replay.ReadRows(t.Context(), filepath.Join(d.dir, "run")) {
		if err != nil || row.TTFT == nil || len(row.Gaps) != 3 || row.Repeat != rows/20 {
			t.Fatalf("row %d is %s, %v", rows, must(json.Marshal(row)), err)
		}
		rows++
	}
	if rows != 27 || filesLike(filepath.Join(d.dir, "run"), "journal*") != 0 {
		t.Errorf("%d rows, or the journal is left", rows)
	}
}

func TestAKilledReplayCostsNoOtherRun(t *testing.T) {
	d := newDoomed(t)
	d.end(oneByOne, 6, syscall.SIGKILL, func() {})
	_, log := d.run(0, oneByOne)
	d.says(log, "'tokentape report run/unfinished-1'")
	d.end(oneByOne+" --force", 8, syscall.SIGKILL, func() {})
	out, log := d.run(0, "report run --json")
	d.says(log, "'tokentape report run/unfinished-2'")
	d.says(out, `"completed": 20`)
	for folder, want := range map[string]string{"unfinished-1": "died with 5 of 20", "unfinished-2": "died with 7 of 20"} {
		_, log = d.run(3, "report run/"+folder)
		d.says(log, want)
	}
}

func TestAHangupSavesTheRun(t *testing.T) {
	// Under nohup the command would inherit that the signal is ignored, unless it is handled here.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	d := newDoomed(t)
	d.end(oneByOne+" --grace 50ms", 6, syscall.SIGHUP, func() {})
	out, _ := d.run(3, "report run --json")
	d.says(gjson.Get(out, "[valid,summary.completed,summary.scheduled]").Raw, "[false,5,20]")
}

func TestOneSignalEndsADryRunWhateverItIsDoing(t *testing.T) {
	d := newDoomed(t)
	for _, line := range []string{"replay - --dry-run", "capacity - --dry-run --slo ttft.p95<1s"} {
		cmd := d.command(line)
		stdin := must(cmd.StdinPipe())
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		// More than a pipe holds, so the command is reading, and then waits for the rest.
		must(stdin.Write(bytes.Repeat([]byte("\n"), 1<<20)))
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
		if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGTERM {
			t.Errorf("%s: %v", line, cmd.ProcessState)
		}
	}
}

func TestASearchGoesOnFromItsFinishedSteps(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGINT} {
		t.Run(signal.String(), func(t *testing.T) {
			d := newDoomed(t)
			const search = "capacity t.jsonl --target URL --warmup 0 --grace 50ms --by concurrency --out search --json "
			const flags = "--steps 1,2,3 --slo ttft.p95<10s"
			d.end(search+flags, 10+20+5, signal, func() {})
			first := must(os.ReadFile(filepath.Join(d.dir, "search/steps/01/run.json")))

			for other, want := range map[string]string{
				"--steps 2,3 --slo ttft.p95<10s": "concurrency", "--steps 1,2 --slo ttft.p95<9s": "objectives",
				flags + " --cache cold": "cache", flags + " --model other": "model", flags + " --limit 15": "limit",
			} {
				_, log := d.run(1, search+other+" --resume")
				d.says(log, "differs in "+want)
			}
			out, log := d.run(0, search+flags+" --resume --label gpu=other")
			d.says(gjson.Get(out, "[interrupted,highest_pass,steps.#.completed]").Raw, "[false,3,[20,20,20]]")
			d.says(out+log, "from step 2 on, the target differs in gpu")
			if sent := d.reset(0); sent != 40 || !slices.Equal(first, must(os.ReadFile(filepath.Join(d.dir, "search/steps/01/run.json")))) {
				t.Errorf("%d requests were measured, or the first step has changed", sent)
			}
			d.run(0, "report search")
			d.run(0, "report search/steps/02")
		})
	}
}
