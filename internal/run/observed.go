package run

import (
	"fmt"
	"math"
	"slices"

	"github.com/tokentape/tokentape/internal/base/stats"
)

// Server is what the servers' own metrics showed, other clients' traffic
// included. Counts are summed over replicas, and KV use is the fullest one's.
// Peaks are those of the samples, so a shorter burst can be missed.
type Server struct {
	Endpoints []string `json:"endpoints"` // those that answered
	Notes     []string `json:"notes"`

	PeakRunning   *float64 `json:"peak_running"`
	PeakWaiting   *float64 `json:"peak_waiting"`
	PeakKVUse     *float64 `json:"peak_kv_use"`
	PeakGPUMemory *float64 `json:"peak_gpu_memory_mib"` // of the fullest GPU
	Preemptions   *float64 `json:"preemptions"`
	PrefixHits    *float64 `json:"prefix_hit_tokens"`
	PrefixQueries *float64 `json:"prefix_queried_tokens"`

	// Means over the requests that the engines finished during the run.
	Requests *float64 `json:"requests"`
	Queue    *float64 `json:"queue_ms"`
	Prefill  *float64 `json:"prefill_ms"`

	Samples []Sample `json:"samples"`
}

// forgetCounters leaves out the figures that need a reading from before the run and one from after it.
func (s *Server) forgetCounters(why string) {
	s.Preemptions, s.PrefixHits, s.PrefixQueries, s.Requests, s.Queue, s.Prefill = nil, nil, nil, nil, nil, nil
	s.Notes = append(s.Notes, "the server's counters are left out: "+why)
}

// Sample is one scrape.
type Sample struct {
	Repeat  int      `json:"repeat"`
	At      float64  `json:"at_s"`
	Running *float64 `json:"running"`
	Waiting *float64 `json:"waiting"`
	KVUse   *float64 `json:"kv_use"`
}

// Attribution splits the mean TTFT. Outside is what the engine does not account
// for: the network, gateways, and the API server's parsing and tokenizing.
type Attribution struct {
	TTFT    *float64 `json:"ttft_ms"`
	Outside *float64 `json:"outside_ms"`
	Queue   *float64 `json:"queue_ms"`
	Prefill *float64 `json:"prefill_ms"`
}

// ColdStart is the latency, in milliseconds, of the first requests that the run
// sent: to the first output if they were streamed, else to the end.
type ColdStart struct {
	Probe *float64 `json:"first_probe_ms"`
	First *float64 `json:"first_warmup_ms"`
	Later *float64 `json:"later_warmups_ms"` // the median
}

const (
	// The engine's means stand for ours only if they cover about the same requests.
	attributionTolerance = 0.1
	// Below this many milliseconds, a large share outside the engine is no news.
	noticeableOverhead = 20
)

func (r *Record) attribute() {
	s, ttft := &r.Server, r.Summary.TTFT
	if s.Prefill == nil || r.Summary.Completed == 0 || r.Contract.Output.Shard != nil {
		return
	}
	ours := float64(ttft.Count)
	a := &Attribution{TTFT: ttft.Mean, Queue: s.Queue, Prefill: s.Prefill}
	switch {
	case s.Queue == nil || s.Requests == nil:
		s.Notes = append(s.Notes, "the server reports no queue time, so the time outside the engine is unknown")
	case math.Abs(*s.Requests-ours) > attributionTolerance*ours:
		s.Notes = append(s.Notes, fmt.Sprintf("TTFT is not split: the engines finished %.0f requests and this run timed %.0f, "+
			"because of other traffic, unstreamed or failed requests, or replicas missing from --metrics", *s.Requests, ours))
		return
	default:
		a.Outside = new(max(0, *ttft.Mean-*s.Queue-*s.Prefill))
		if *a.Outside > *ttft.Mean/2 && *a.Outside > noticeableOverhead {
			r.warnf("most of the wait for the first token (%.0f of %.0f ms) is outside the engine: in the network, a gateway or the API server", *a.Outside, *ttft.Mean)
		}
	}
	r.Attribution = a
}

// Spread is how a figure varied between repeats.
type Spread struct {
	Figure string    `json:"figure"`
	Values []float64 `json:"values"`
	Min    float64   `json:"min"`
	Mean   float64   `json:"mean"`
	Max    float64   `json:"max"`
	Spread *float64  `json:"spread"` // max less min, over the mean
}

func spreads(rows *Table, repeats []totals) []Spread {
	all := []Spread{}
	if len(repeats) < 2 {
		return all
	}
	names := []string{"ttft_ms.p50", "ttft_ms.p95", "tpot_ms.p50", "tpot_ms.p95", "e2e_ms.p50", "e2e_ms.p95", "request_throughput", "output_throughput"}
	values := make([]stats.Sample, len(names))
	samples := make([]struct{ ttft, tpot, e2e stats.Sample }, len(repeats))
	for i, t := range repeats {
		s := &samples[i]
		s.ttft, s.tpot, s.e2e = make(stats.Sample, 0, t.streamed), make(stats.Sample, 0, t.streamed), make(stats.Sample, 0, t.completed)
	}
	for r := range rows.Scan(WithoutGaps) {
		if s := &samples[r.Repeat]; r.Result == Completed {
			s.ttft.Add(r.TTFT)
			s.tpot.Add(r.TPOT)
			s.e2e.Add(r.E2E)
		}
	}
	for n, own := range samples {
		s := Summary{Latency: Latency{TTFT: own.ttft.Describe(), TPOT: own.tpot.Describe(), E2E: own.e2e.Describe()}}
		s.addTotals(repeats[n : n+1])
		for i, v := range []*float64{s.TTFT.P50, s.TTFT.P95, s.TPOT.P50, s.TPOT.P95, s.E2E.P50, s.E2E.P95, s.RequestThroughput, s.OutputThroughput} {
			values[i].Add(v)
		}
	}
	for i, v := range values {
		if len(v) > 1 {
			s := Spread{Figure: names[i], Values: v, Min: slices.Min(v), Mean: v.Sum() / float64(len(v)), Max: slices.Max(v)}
			s.Spread = stats.Ratio(s.Max-s.Min, s.Mean)
			all = append(all, s)
		}
	}
	return all
}
