package result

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
