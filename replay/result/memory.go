package result

// Memory is how a server divided one GPU's memory, or a CPU's, as its start-up log tells.
// Sizes are in GiB, and nil where the log is silent. [Server.PeakGPUMemory] is what was then measured.
type Memory struct {
	// Weights is the model itself.
	Weights *float64 `json:"weights_gib"`
	// KVCache is the room for requests' tokens, whether or not they filled it.
	KVCache *float64 `json:"kv_cache_gib"`
	// Rest is activations, CUDA graphs, and what the runtime takes.
	Rest *float64 `json:"rest_gib"`
	// Total is all that the device has.
	Total *float64 `json:"total_gib"`
	// KVCacheTokens is how many tokens the cache holds.
	KVCacheTokens *int `json:"kv_cache_tokens"`
}
