package sweep

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/replay/result"
)

// What came of a setting.
const (
	Measured   = "measured"
	NotStarted = "not_started"
	Failed     = "failed"  // it started, and then no run could be made
	Invalid    = "invalid" // all its runs are
	NotRun     = "not_run" // the sweep ended first
)

// Result is sweep.json.
type Result struct {
	V           int      `json:"v"`
	Verdict     string   `json:"verdict"`
	Ranking     []*Entry `json:"ranking"` // the best first, and those without a rank last
	Objectives  []string `json:"objectives"`
	By          *string  `json:"by"` // what each search varied, or null if each run was a replay
	Repeats     int      `json:"repeats"`
	Interrupted bool     `json:"interrupted"`
	Simulated   bool     `json:"simulated"`
	Warnings    []string `json:"warnings"`
	Dir         string   `json:"dir"`
	Command     string   `json:"command"`
}

// Entry is a setting, and the figures of its middle run.
type Entry struct {
	Settings map[string]string `json:"settings"`
	Rank     *int              `json:"rank"` // from 1; equal in a tie
	Tie      bool              `json:"tie"`
	BehindBy string            `json:"behind_by,omitempty"`

	Status  string   `json:"status"`
	Error   *string  `json:"error"`
	LogTail []string `json:"log_tail"`
	Command string   `json:"command"`

	Run  *string  `json:"run"`
	Runs []string `json:"runs"`

	MeetsSLO *bool    `json:"meets_slo"` // in every run
	Goodput  *float64 `json:"goodput"`   // every completed request counts if there are no objectives
	Capacity *float64 `json:"highest_pass"`
	// Scores has the goodput, or the highest pass, of each run that counts.
	Scores            []float64            `json:"scores"`
	RequestThroughput *float64             `json:"request_throughput"`
	OutputThroughput  *float64             `json:"output_throughput"`
	Failed            *int                 `json:"failed"`
	TTFT              *result.Distribution `json:"ttft_ms"` // with the lag, as objectives are judged
	TPOT              *result.Distribution `json:"tpot_ms"`
	E2E               *result.Distribution `json:"e2e_ms"`

	CostPerHour          *float64 `json:"cost_per_hour"`
	CostPerMillionTokens *float64 `json:"cost_per_million_tokens"`

	Memory        *result.Memory `json:"memory"`
	PeakGPUMemory *float64       `json:"peak_gpu_memory_mib"`

	name   string
	trials []*trial // that count
	middle *trial
}

func (s *sweeper) rank() *Result {
	cfg := &s.Search.Replay
	r := &Result{V: 1, Objectives: append([]string{}, cfg.SLO...), Repeats: s.rounds(), Warnings: append([]string{}, s.warnings...), Dir: cfg.Out, Command: cfg.Command}
	if s.Capacity {
		r.By = new(cmp.Or(s.Search.By, "users"))
	}
	var measured, others []*Entry
	for _, each := range s.settings {
		e := r.newEntry(each)
		if e.Status == Measured {
			measured = append(measured, e)
		} else {
			others = append(others, e)
		}
	}
	r.Ranking = append(rankEntries(measured), others...)
	r.checkAlike(measured)
	return r
}

func (r *Result) warnf(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(r.Warnings, warning) {
		r.Warnings = append(r.Warnings, warning)
	}
}

func (r *Result) newEntry(s *setting) *Entry {
	e := &Entry{Settings: s.labels(), name: s.String(), Status: NotRun, Command: s.shownCommand(), LogTail: []string{}, Runs: []string{}, Scores: []float64{}}
	for _, t := range s.trials {
		e.Runs = append(e.Runs, t.dir)
		if t.counts() {
			e.trials, e.Scores = append(e.trials, t), append(e.Scores, t.score.value)
			continue
		}
		e.Status, e.Error, e.Run = Invalid, &t.record.InvalidReasons[0], &t.dir
		r.warnf("a run of %s is invalid, and does not count: %s", s, *e.Error)
	}
	if len(e.trials) > 0 {
		e.Status, e.Error = Measured, nil
		e.describe(s.price)
		r.Simulated = r.Simulated || e.middle.record.Contract.Deployment.Simulated
	}
	// A server that failed once is not one to choose, whatever its other runs show.
	if f := s.failure; f != nil {
		e.Status, e.Error, e.LogTail = f.status, &f.reason, f.tail
	}
	return e
}

func (e *Entry) describe(price float64) {
	byScore := slices.SortedStableFunc(slices.Values(e.trials), func(a, b *trial) int { return cmp.Compare(a.score.value, b.score.value) })
	t := byScore[(len(byScore)-1)/2]
	record, summary := t.record, &t.record.Summary
	e.middle, e.Run, e.Failed = t, &t.dir, &summary.Failed
	if e.Goodput = &t.score.value; t.search != nil {
		e.Goodput, e.Capacity = record.Objectives.Goodput, t.search.HighestPass
	}
	if record.Objectives != nil {
		e.MeetsSLO = new(e.met())
	}
	e.RequestThroughput, e.OutputThroughput = summary.RequestThroughput, summary.OutputThroughput
	e.TTFT, e.TPOT, e.E2E = metric.TTFT.Judged().In(summary), metric.TPOT.Judged().In(summary), metric.E2E.Judged().In(summary)
	e.Memory, e.PeakGPUMemory = record.Contract.Deployment.Memory, record.Server.PeakGPUMemory
	if price > 0 {
		e.CostPerHour, e.CostPerMillionTokens = &price, evaluate.CostPerMillion(price, orZero(summary.TotalTokenThroughput))
	}
}

// checkAlike warns where the settings were not given the same work, or not the recorded work.
func (r *Result) checkAlike(measured []*Entry) {
	for _, e := range measured {
		record, first := e.middle.record, measured[0].middle.record
		if reasons := record.Fidelity.UnfaithfulReasons; len(reasons) > 0 {
			r.warnf("the replay of %s was not faithful: %s", e.name, reasons[0])
		}
		if n := record.Summary.Skips[result.ReasonTooLong]; r.By == nil && n != first.Summary.Skips[result.ReasonTooLong] {
			r.warnf("%s skipped %d requests as too long, and %s %d, so they were not given the same work", e.name, n, measured[0].name, first.Summary.Skips[result.ReasonTooLong])
		}
		if search := e.middle.search; search != nil && search.HighestPass != nil && (search.LowestFail == nil || search.GeneratorLimited) {
			r.warnf("%s failed at no load that could be sent, so its capacity is higher than shown", e.name)
		}
		if record.Objectives == nil {
			continue
		}
		for _, v := range record.Objectives.Each {
			if v.Covered == 0 {
				r.warnf("the objective %s covers no request; check its class or model, and that the requests are streamed", v.Objective)
			} else if v.Thin {
				r.warnf("the objective %s rests on few requests; use a longer trace", v.Objective)
			}
		}
	}
}

// Best lists the settings of the first rank.
func (r *Result) Best() (best []*Entry) {
	for _, e := range r.Ranking {
		if e.Rank != nil && *e.Rank == 1 {
			best = append(best, e)
		}
	}
	return best
}
