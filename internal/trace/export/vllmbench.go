// Package export writes runs and traces in other tools' formats.
package export

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/replay/result"
)

// VLLMBench writes a run under the result keys of "vllm bench serve". The values
// follow our definitions, and what is unknown is null.
func VLLMBench(w io.Writer, r *result.Record, rows *rowtable.Table) error {
	s, load := r.Summary, r.Contract.Load
	backend := "openai"
	if slices.Contains(r.Contract.Workload.APIs, "chat") {
		backend = "openai-chat"
	}
	keys := map[string]any{}
	for name, value := range r.Contract.Deployment.Labels {
		keys[name] = value // as --metadata does; the keys below win
	}
	for name, value := range map[string]any{
		"date": r.Contract.Output.Started.UTC().Format("20060102-150405"), "backend": backend, "endpoint_type": backend,
		"label": keys["label"], "model_id": strings.Join(r.Contract.Deployment.Models, ","), "tokenizer_id": nil,
		"num_prompts": s.Scheduled - s.Skipped, "request_rate": requestRate(r), "burstiness": nil, "max_concurrency": nil,
		"duration": s.Duration, "completed": s.Completed, "failed": s.Failed,
		"total_input_tokens": s.PromptTokens, "total_output_tokens": s.OutputTokens,
		"request_throughput": s.RequestThroughput, "request_goodput": nil,
		"output_throughput": s.OutputThroughput, "total_token_throughput": s.TotalTokenThroughput,
		"rtfx":            nil, // of audio
		"tokentape_valid": r.Valid, "tokentape_simulated": r.Contract.Deployment.Simulated, "tokentape_cache": load.Cache,
		"tokentape_faithful": r.Fidelity.Faithful, "tokentape_unfaithful_reasons": strings.Join(r.Fidelity.UnfaithfulReasons, "; "),
	} {
		keys[name] = value
	}
	if shape, err := strconv.ParseFloat(load.Burstiness, 64); err == nil {
		keys["burstiness"] = shape
		if math.IsInf(shape, 0) {
			keys["burstiness"] = "inf"
		}
	}
	if load.Arrivals == result.ArrivalsRamp {
		keys["ramp_up_strategy"], keys["ramp_up_start_rps"], keys["ramp_up_end_rps"] = load.RampUpStrategy, load.RampUpStart, load.RampUpEnd
	}
	if limit := load.Concurrency + load.MaxConcurrency; limit > 0 {
		keys["max_concurrency"] = limit
	}
	if r.Objectives != nil {
		keys["request_goodput"] = r.Objectives.Goodput
	}
	keys["max_output_tokens_per_s"], keys["max_concurrent_requests"] = peaks(rows)
	keys["latencies"] = perRequest(func(r *result.Row) *float64 { return r.E2E })
	keys["queue_times"] = perRequest(func(r *result.Row) *float64 { return r.Wait })
	describe(keys, rows)
	if err := rows.Err(); err != nil {
		return err
	}
	return writeResult(w, keys, rows)
}

func requestRate(r *result.Record) any {
	switch load := r.Contract.Load; load.Arrivals {
	case result.ArrivalsRate:
		return load.Rate
	case result.ArrivalsAtOnce, result.ArrivalsClosed:
		return "inf"
	default:
		return r.Fidelity.Arrivals.IntendedRate
	}
}

func describe(keys map[string]any, rows *rowtable.Table) {
	set := func(name string, d stats.Distribution, values, weights []float64) {
		var deviation *float64
		if d.Count > 0 {
			deviation = new(stat.PopStdDev(values, weights))
		}
		for statistic, value := range map[string]*float64{"mean": d.Mean, "median": d.P50, "std": deviation, "p90": d.P90, "p95": d.P95, "p99": d.P99} {
			keys[statistic+"_"+name+"_ms"] = value
		}
	}
	sample := make(stats.Sample, 0, rows.Len())
	for theirs, ours := range map[string]*metric.Metric{"ttft": metric.TTFT, "tpot": metric.TPOT, "e2el": metric.E2E} {
		sample = sample[:0]
		for r := range rows.Scan(rowtable.WithoutGaps) {
			if ours.Covers(r) {
				sample = ours.Append(sample, r)
			}
		}
		set(theirs, sample.Describe(), sample, nil)
	}

	var gaps stats.Counts
	for r := range rows.Scan(rowtable.WithGaps) {
		if r.Result == result.Completed {
			gaps.Add(r.Gaps...)
		}
	}
	var weights []float64
	sample = sample[:0]
	for gap, n := range gaps.All() {
		sample, weights = append(sample, float64(gap)), append(weights, float64(n))
	}
	set("itl", gaps.Describe(), sample, weights)
}

// perRequest stands for a list of each sent request's milliseconds, written as
// seconds, and as zero if unknown.
type perRequest func(*result.Row) *float64

// writeResult is rundir.WriteJSON, without holding the lists.
func writeResult(w io.Writer, keys map[string]any, rows *rowtable.Table) (err error) {
	out := bufio.NewWriter(w) // it keeps its first error for Flush
	var text bytes.Buffer
	write := func(before string, value any) {
		if err != nil {
			return
		}
		text.Reset()
		text.WriteString(before)
		if err = rundir.WriteJSON(&text, value); err == nil {
			_, err = out.Write(bytes.TrimSuffix(text.Bytes(), []byte("\n")))
		}
	}
	beforeKey := "{\n  "
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		write(beforeKey, key)
		beforeKey = ",\n  "
		of, isList := keys[key].(perRequest)
		if !isList {
			write(": ", keys[key])
			continue
		}
		before, end := ": [\n    ", ": []"
		for r := range rows.Scan(rowtable.WithoutGaps) {
			if r.Sent != nil {
				write(before, *cmp.Or(of(r), new(0.0))/1000)
				before, end = ",\n    ", "\n  ]"
			}
		}
		_, _ = out.WriteString(end)
	}
	if err := cmp.Or(err, rows.Err()); err != nil {
		return err // and what has gone out does not end like a whole file
	}
	_, _ = out.WriteString("\n}\n")
	return out.Flush()
}

// peaks counts output events and open requests in whole seconds, as vLLM does.
func peaks(rows *rowtable.Table) (events, open int) {
	type second struct{ repeat, n int }
	eventsIn, openIn := map[second]int{}, map[second]int{}
	for r := range rows.Scan(rowtable.WithGaps) {
		if r.Result != result.Completed {
			continue
		}
		for n := int(*r.Sent / 1000); n <= int((*r.Sent+*r.E2E)/1000); n++ {
			openIn[second{r.Repeat, n}]++
			open = max(open, openIn[second{r.Repeat, n}])
		}
		if r.TTFT == nil {
			continue
		}
		at := *r.Sent + *r.TTFT
		in, count := second{r.Repeat, int(at / 1000)}, 1
		for _, gap := range r.Gaps {
			at += float64(gap)
			if int(at/1000) != in.n {
				eventsIn[in] += count
				in.n, count = int(at/1000), 0
			}
			count++
		}
		eventsIn[in] += count
	}
	for _, n := range eventsIn {
		events = max(events, n)
	}
	return events, open
}
