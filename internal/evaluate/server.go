package evaluate

import (
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/replay/result"
)

// ServerFigures is what a monitor saw, as a run records it.
func ServerFigures(seen server.Observation) result.Server {
	samples := make([]result.Sample, len(seen.Samples))
	for i, sample := range seen.Samples {
		samples[i] = result.Sample(sample)
	}
	return result.Server{
		Endpoints:     seen.Endpoints,
		Notes:         seen.Notes,
		PeakRunning:   seen.PeakRunning,
		PeakWaiting:   seen.PeakWaiting,
		PeakKVUse:     seen.PeakKVUse,
		PeakGPUMemory: seen.PeakGPUMemory,
		Preemptions:   seen.Preemptions,
		PrefixHits:    seen.PrefixHits,
		PrefixQueries: seen.PrefixQueries,
		Requests:      seen.Requests,
		Queue:         seen.Queue,
		Prefill:       seen.Prefill,
		TTFT:          seen.TTFT,
		Drafted:       seen.Drafted,
		Accepted:      seen.Accepted,
		Samples:       samples,
	}
}
