// Package export writes runs and traces in other tools' formats.
package export

import (
	"cmp"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/tokentape/tokentape/internal/run"
)

// VLLMBench writes a run under the result keys of "vllm bench serve". The values
// follow our definitions, and what is unknown is null.
func VLLMBench(w io.Writer, r *run.Record, rows []*run.Row) error {
	s, load := r.Summary, r.Contract.Load
	backend := "openai"
	if slices.Contains(r.Contract.Workload.APIs, "chat") {
		backend = "openai-chat"
	}
	result := map[string]any{}
	for name, value := range r.Contract.Deployment.Labels {
		result[name] = value // as --metadata does; the keys below win
	}
	for name, value := range map[string]any{
		"date": r.Contract.Output.Started.Format("20060102-150405"), "backend": backend, "endpoint_type": backend,
		"label": result["label"], "model_id": strings.Join(r.Contract.Deployment.Models, ","), "tokenizer_id": nil,
		"num_prompts": s.Scheduled - s.Skipped, "request_rate": requestRate(r), "burstiness": nil, "max_concurrency": nil,
		"duration": s.Duration, "completed": s.Completed, "failed": s.Failed,
		"total_input_tokens": s.PromptTokens, "total_output_tokens": s.OutputTokens,
		"request_throughput": s.RequestThroughput, "request_goodput": nil,
		"output_throughput": s.OutputThroughput, "total_token_throughput": s.TotalTokenThroughput,
		"rtfx":            nil, // of audio
		"tokentape_valid": r.Valid, "tokentape_simulated": r.Contract.Deployment.Simulated, "tokentape_cache": load.Cache,
	} {
		result[name] = value
	}
	if shape, err := strconv.ParseFloat(load.Burstiness, 64); err == nil {
		if result["burstiness"] = shape; math.IsInf(shape, 0) {
			result["burstiness"] = "inf"
		}
	}
	if load.Arrivals == run.ArrivalsRamp {
		result["ramp_up_strategy"], result["ramp_up_start_rps"], result["ramp_up_end_rps"] = load.RampUpStrategy, load.RampUpStart, load.RampUpEnd
	}
	if limit := load.Concurrency + load.MaxConcurrency; limit > 0 {
		result["max_concurrency"] = limit
	}
	if r.Objectives != nil {
		result["request_goodput"] = r.Objectives.Goodput
	}
	result["max_output_tokens_per_s"], result["max_concurrent_requests"] = peaks(rows)
	result["latencies"], result["queue_times"] = perRequest(rows)
	for theirs, ours := range map[string]string{"ttft": "ttft", "tpot": "tpot", "itl": "itl", "e2el": "e2e"} {
		describe(result, theirs, ours, rows)
	}
	return run.WriteJSON(w, result)
}

func requestRate(r *run.Record) any {
	switch load := r.Contract.Load; load.Arrivals {
	case run.ArrivalsRate:
		return load.Rate
	case run.ArrivalsAtOnce, run.ArrivalsClosed:
		return "inf"
	default:
		return r.Fidelity.Arrivals.IntendedRate
	}
}

func describe(result map[string]any, name, metric string, rows []*run.Row) {
	sample := run.Pool(rows, metric)
	d := sample.Describe()
	var deviation *float64
	if d.Count > 0 {
		deviation = new(stat.PopStdDev(sample, nil))
	}
	for statistic, value := range map[string]*float64{"mean": d.Mean, "median": d.P50, "std": deviation, "p90": d.P90, "p95": d.P95, "p99": d.P99} {
		result[statistic+"_"+name+"_ms"] = value
	}
}

// perRequest gives each sent request's latency, and its wait for a slot, in seconds.
func perRequest(rows []*run.Row) (latencies, waits []float64) {
	latencies, waits = []float64{}, []float64{}
	for _, r := range rows {
		if r.Sent != nil {
			latencies, waits = append(latencies, *r.E2E/1000), append(waits, *cmp.Or(r.Wait, new(0.0))/1000)
		}
	}
	return latencies, waits
}

// peaks counts output events and open requests in whole seconds, as vLLM does.
func peaks(rows []*run.Row) (events, open int) {
	type second struct{ repeat, n int }
	eventsIn, openIn := map[second]int{}, map[second]int{}
	for _, r := range rows {
		if r.Result != run.Completed {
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
		for _, gap := range append([]float32{0}, r.Gaps...) {
			at += float64(gap)
			in := second{r.Repeat, int(at / 1000)}
			eventsIn[in]++
			events = max(events, eventsIn[in])
		}
	}
	return events, open
}
