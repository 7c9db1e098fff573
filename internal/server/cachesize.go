package server

import "strconv"

// SGLang's pool of tokens, and its second tier in the host's memory.
var (
	cacheTokens = quantity{"sglang:max_total_num_tokens"}
	hostTokens  = quantity{"sglang:hicache_host_total_tokens"}
)

// CacheTokens is the size of the prefix caches of all the engines that are watched,
// or zero if one of them does not tell.
func (m *Monitor) CacheTokens() (tokens int) {
	for _, page := range m.first {
		if !page.isEngine() {
			continue
		}
		size := page.cacheTokens()
		if size <= 0 {
			return 0
		}
		tokens += size
	}
	return tokens
}

func (m Metrics) cacheTokens() (tokens int) {
	if host := m.sum(hostTokens); host != nil && *host > 0 {
		return 0 // how far the tiers overlap depends on a policy that is not told
	}
	if pool := m.sum(cacheTokens); pool != nil {
		return int(*pool)
	}
	settings := m.CacheSettings()
	if settings["kv_offloading_size"] != "" {
		return 0 // a second tier, of a size that is given only in bytes
	}
	// vLLM has a series for each data-parallel engine, with its own tokens but the blocks of all.
	if size, err := strconv.Atoi(settings["kv_cache_size_tokens"]); err == nil {
		engines := map[string]bool{}
		for _, s := range m.series(cacheConfig) {
			engines[label(s, "engine")] = true
		}
		return size * len(engines)
	}
	blocks, _ := strconv.Atoi(settings["num_gpu_blocks"])
	return blocks * m.BlockSize()
}
