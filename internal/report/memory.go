package report

import (
	"cmp"
	"slices"

	"github.com/tokentape/tokentape/internal/render/chart"
	"github.com/tokentape/tokentape/internal/render/document"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/replay/result"
)

// Layers is one server's memory, as its log and DCGM told. Either can be nil.
type Layers struct {
	Name    string
	Memory  *result.Memory
	PeakMiB *float64
}

// Memory is the table and the bars of some servers' memory. It is empty if no log told any.
func Memory(servers ...Layers) document.Block {
	if !slices.ContainsFunc(servers, func(l Layers) bool { return l.Memory != nil }) {
		return document.Block{}
	}
	block := document.Block{Table: [][]string{{"Memory, GiB", "weights", "KV cache", "the rest", "device", "peak by DCGM", "KV cache tokens"}}}
	var longest float64
	for _, l := range servers {
		m, peak := cmp.Or(l.Memory, &result.Memory{}), l.PeakMiB
		if peak != nil {
			peak = new(*peak / 1024)
		}
		block.Table = append(block.Table, []string{
			l.Name, words.Number(m.Weights), words.Number(m.KVCache), words.Number(m.Rest), words.Number(m.Total), words.Number(peak), words.Total(m.KVCacheTokens),
		})
		if m.Weights == nil || m.KVCache == nil || m.Rest == nil {
			block.Note = "A dash is what the log does not tell."
			continue
		}
		whole := *m.Weights + *m.KVCache + *m.Rest
		longest = max(longest, whole)
		block.Bars = append(block.Bars, document.Bar{Label: l.Name, Value: words.Number(&whole) + " GiB", Parts: []document.Part{
			{Name: "weights", Color: chart.Blue, Percent: *m.Weights}, {Name: "KV cache", Color: chart.Green, Percent: *m.KVCache}, {Name: "the rest", Color: chart.Orange, Percent: *m.Rest},
		}})
	}
	for _, bar := range block.Bars {
		for i := range bar.Parts {
			bar.Parts[i].Percent *= 100 / max(longest, 1e-9)
		}
	}
	return block
}

func memoryOf(r *result.Record) document.Block {
	return Memory(Layers{Name: "this server", Memory: r.Contract.Deployment.Memory, PeakMiB: r.Server.PeakGPUMemory})
}
