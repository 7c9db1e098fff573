package result

// Server is what the servers' own metrics showed, other clients' traffic
// included. Counts are summed over replicas, and KV use is the fullest one's.
// Peaks are those of the samples, so a shorter burst can be missed.
type Server struct {
	// Endpoints are the URLs of the metrics that answered.
	Endpoints []string `json:"endpoints"`
	// Notes say, in words for people, why a figure is missing or in doubt.
	Notes []string `json:"notes"`

	// PeakRunning is the most requests that were being served at once.
	PeakRunning *float64 `json:"peak_running"`
	// PeakWaiting is the most requests that were queued at once.
	PeakWaiting *float64 `json:"peak_waiting"`
	// PeakKVUse is the greatest share of the KV cache that running requests held.
	PeakKVUse *float64 `json:"peak_kv_use"`
	// PeakGPUMemory is the most MiB in use on any one GPU, as a DCGM exporter told.
	PeakGPUMemory *float64 `json:"peak_gpu_memory_mib"`
	// Preemptions counts the times that a running request had to give up its place.
	Preemptions *float64 `json:"preemptions"`
	// PrefixHits is the prompt tokens that were found in the prefix cache.
	PrefixHits *float64 `json:"prefix_hit_tokens"`
	// PrefixQueries is the prompt tokens that were looked up in it.
	PrefixQueries *float64 `json:"prefix_queried_tokens"`
	// Drafted is the tokens that speculative decoding proposed.
	Drafted *float64 `json:"drafted_tokens"`
	// Accepted is how many of those were kept.
	Accepted *float64 `json:"accepted_tokens"`

	// Requests counts those that the engines finished during the run.
	Requests *float64 `json:"requests"`
	// Queue is their mean milliseconds in the engine's queue.
	Queue *float64 `json:"queue_ms"`
	// Prefill is their mean milliseconds in prefill.
	Prefill *float64 `json:"prefill_ms"`
	// TTFT is their mean milliseconds to the first token, as the server timed it.
	TTFT *float64 `json:"ttft_ms"`

	// Samples are the readings, which are taken once a second.
	Samples []Sample `json:"samples"`
}

// Sample is one reading of the servers' metrics.
type Sample struct {
	Repeat  int      `json:"repeat"`  // the one that was under way, from 0
	At      float64  `json:"at_s"`    // seconds from its start
	Running *float64 `json:"running"` // requests being served
	Waiting *float64 `json:"waiting"` // requests queued
	KVUse   *float64 `json:"kv_use"`  // the share of the KV cache in use
}

// Attribution splits the mean TTFT, in milliseconds.
type Attribution struct {
	// TTFT is the mean that the replay measured. A request for several replies
	// counts as often as the engine counted it.
	TTFT *float64 `json:"ttft_ms"`
	// Outside is what the server does not account for: the network, gateways, and
	// the reading of the request. It is nil if Queue is.
	Outside *float64 `json:"outside_ms"`
	// Intake is the server's part beside Queue and Prefill: tokenizing, and the wait
	// for the engine's step to end. It is nil, and within Outside, if [Server.TTFT] is.
	Intake *float64 `json:"intake_ms"`
	// Queue is the part spent in the engine's queue.
	Queue *float64 `json:"queue_ms"`
	// Prefill is the part spent on the prompt.
	Prefill *float64 `json:"prefill_ms"`
}

// ColdStart is the latency, in milliseconds, of the first requests that the run
// sent: to the first output if they were streamed, else to the end.
type ColdStart struct {
	Probe *float64 `json:"first_probe_ms"`   // of the first request that probed the target
	First *float64 `json:"first_warmup_ms"`  // of the first warm-up request
	Later *float64 `json:"later_warmups_ms"` // the median of the other warm-up requests
}
