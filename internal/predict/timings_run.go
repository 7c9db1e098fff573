package predict

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/internal/predict/fit"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/workload/schedule"
	"github.com/tokentape/tokentape/replay/result"
)

// addRun takes a run, which must have been against one replica.
func (t *timings) addRun(ctx context.Context, name string) error {
	folder, err := rundir.Fetch(ctx, name)
	if err != nil {
		return err
	}
	defer folder.Close()
	var rows Rows
	record, err := rundir.Scan(folder, func(row *result.Row) bool { rows.Add(row); return true })
	if err != nil {
		return err
	}
	if record.Contract.Output.Shard != nil {
		return fmt.Errorf("it is one shard of a run, so %w", errHiddenLoad)
	}
	t.addRows(&rows, record)
	return nil
}

// Rows gathers the timings of a run. The zero value is empty.
type Rows struct{ repeats map[string][]fit.Request }

// Add keeps what a fit needs of a row.
func (r *Rows) Add(row *result.Row) {
	if row.Sent == nil || row.E2E == nil || row.Result == result.Failed && row.TTFT == nil {
		return
	}
	m := fit.Request{
		Sent: *row.Sent, First: *row.Sent, End: *row.Sent + *row.E2E, Replies: int32(max(1, row.Replies)),
		Prompt: int32(*cmp.Or(row.PromptTokens, &row.PlannedPrompt)), Cached: int32(*cmp.Or(row.CachedTokens, row.ExpectedCached, new(0))),
	}
	if row.TTFT != nil && !row.Lumped {
		m.First += *row.TTFT
	}
	if row.Result == result.Completed {
		m.Output = max(1, int32(*cmp.Or(row.OutputTokens, &row.PlannedOutput))/m.Replies)
		m.Timed = row.PromptTokens != nil && m.End > m.Sent
	} else if row.TTFT != nil {
		m.Output = int32(1 + len(row.Gaps))
	}
	if r.repeats == nil {
		r.repeats = map[string][]fit.Request{}
	}
	repeat := strconv.Itoa(row.Repeat)
	r.repeats[repeat] = append(r.repeats[repeat], m)
}

func (t *timings) addRows(rows *Rows, record *result.Record) {
	for _, repeat := range replicas(rows.repeats) {
		repeat.Name = "" // each has a clock of its own, and all the same server
		t.bySource, t.joined = append(t.bySource, repeat), append(t.joined, repeat)
	}
	d := &record.Contract.Deployment
	t.noteDeployment(d)
	if drafted := record.Server.Drafted; drafted != nil && *drafted > 0 {
		include(&t.leftOut, speculation)
	}
	const takenForOne = "the fit takes them for one with all their caches, and so each replica of a fleet stands for them all"
	if _, declared, _ := schedule.ParseReplicas(record.Contract.Workload.Selection.Replicas); declared > 1 {
		t.warnf("a run of the calibration was against %g replicas; %s", declared, takenForOne)
	} else if pages := len(record.Server.Endpoints); pages > 1 {
		t.warnf("a run of the calibration watched %d metrics pages; if it had several replicas, %s", pages, takenForOne)
	}
	if !record.Valid {
		t.warnf("a run of the calibration is invalid: %s", strings.Join(record.InvalidReasons, "; "))
	}
}

func (t *timings) noteDeployment(d *result.Deployment) {
	include(&t.models, d.Models...)
	t.simulated = t.simulated || d.Simulated
	note := func(hints *[]fit.Setting, value int) {
		if value > 0 {
			*hints = slices.Insert(*hints, 0, fit.Setting{Value: value, From: fit.FromRecord})
		}
	}
	note(&t.hints.CacheTokens, *cmp.Or(d.CacheTokens, new(0)))
	note(&t.hints.BlockSize, *cmp.Or(d.BlockSize, new(0)))
	note(&t.hints.MaxSeqs, labelled(d, "max_num_seqs"))
	note(&t.hints.BatchedTokens, labelled(d, "max_num_batched_tokens"))

	command := strings.ReplaceAll(d.Labels["server_command"], "_", "-")
	if strings.Contains(command, "--speculative") {
		include(&t.leftOut, speculation)
	}
	if strings.Contains(command, "kv-producer") || strings.Contains(command, "kv-consumer") || strings.Contains(command, "NixlConnector") {
		include(&t.leftOut, splitPrefill)
	}
	isSet := func(name string) bool { return !slices.Contains([]string{"", "None"}, d.CacheSettings[name]) }
	if isSet("sliding_window") || isSet("mamba_page_size_padded") || *cmp.Or(d.BlockSize, new(0)) > hybridBlock {
		include(&t.leftOut, hybridLayers)
	}
	if d.Engine != nil && *d.Engine != "vllm" && !d.Simulated {
		include(&t.leftOut, "the scheduler of "+*d.Engine)
	}
}

// labelled reads a server's setting from its own label, or from the command's. It is zero if neither has it.
func labelled(d *result.Deployment, name string) int {
	text := d.Labels[name]
	flag := regexp.MustCompile(`--` + strings.ReplaceAll(name, "_", "[-_]") + `[= ]+(\d+)(?:\s|$)`)
	if found := flag.FindStringSubmatch(d.Labels["server_command"]); text == "" && found != nil {
		text = found[1]
	}
	value, _ := strconv.Atoi(text)
	return value
}
