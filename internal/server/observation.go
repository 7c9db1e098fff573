package server

// Observation is what the servers' own metrics showed, other clients' traffic
// included. Counts are summed over replicas, and KV use is the fullest one's.
type Observation struct {
	Endpoints []string // those that answered
	Notes     []string

	PeakRunning, PeakWaiting, PeakKVUse *float64
	PeakGPUMemory                       *float64 // in MiB, of the fullest GPU

	Preemptions, PrefixHits, PrefixQueries *float64
	Drafted, Accepted                      *float64 // tokens, under speculative decoding

	// Requests is how many the engines finished, and the others are their means in milliseconds.
	Requests, Queue, Prefill, TTFT *float64

	Samples []Sample
}

// Sample is one scrape.
type Sample struct {
	Repeat                  int
	At                      float64 // seconds
	Running, Waiting, KVUse *float64
}
