package audit

import "github.com/tokentape/tokentape/format"

// The kinds of measurement, as sanitize --drop names them.
const (
	Latencies   = "latencies"
	CacheCounts = "cache-counts"
)

// Measurement is a field that describes the server that was recorded, and not its traffic.
type Measurement struct {
	Field   string `json:"field"`
	Kind    string `json:"kind"`
	Records int    `json:"records"`
	Reveals string `json:"reveals"`
}

var measurements = [...]struct {
	Measurement
	isIn  func(*format.Record) bool
	clear func(*format.Record)
}{
	{
		Measurement{Field: "ttft_ms", Kind: Latencies, Reveals: "its queues and prefill speed, and which prompts were cached"},
		func(r *format.Record) bool { return r.TTFTMillis != nil }, func(r *format.Record) { r.TTFTMillis = nil },
	},
	{
		Measurement{Field: "e2e_ms", Kind: Latencies, Reveals: "its speed per token, hence its hardware, and when it was overloaded"},
		func(r *format.Record) bool { return r.E2EMillis != nil }, func(r *format.Record) { r.E2EMillis = nil },
	},
	{
		Measurement{Field: "output_events", Kind: Latencies, Reveals: "its tokens per step, as with speculative decoding"},
		func(r *format.Record) bool { return r.OutputEvents != nil }, func(r *format.Record) { r.OutputEvents = nil },
	},
	{
		Measurement{Field: "cached_tokens", Kind: CacheCounts, Reveals: "its hit rate, block and cache size, and prefixes sent by unrecorded clients"},
		func(r *format.Record) bool { return r.CachedTokens != nil }, func(r *format.Record) { r.CachedTokens = nil },
	},
	{
		Measurement{Field: "cache", Kind: CacheCounts, Reveals: "which requests found its cache cold or warm"},
		func(r *format.Record) bool { return r.Cache != "" }, func(r *format.Record) { r.Cache = "" },
	},
}

// Drop takes the measurements of a kind out of a record.
func Drop(r *format.Record, kind string) {
	for _, m := range measurements {
		if m.Kind == kind {
			m.clear(r)
		}
	}
}

// measured counts the records that have each of the measurements.
type measured [len(measurements)]int

func (counts *measured) add(r *format.Record) {
	for i, m := range measurements {
		if m.isIn(r) {
			counts[i]++
		}
	}
}

func (counts *measured) list() []Measurement {
	list := []Measurement{}
	for i, m := range measurements {
		if m.Records = counts[i]; m.Records > 0 {
			list = append(list, m.Measurement)
		}
	}
	return list
}
