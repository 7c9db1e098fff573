package server

import "strconv"

// cacheTokens is SGLang's pool of tokens.
var cacheTokens = quantity{"sglang:max_total_num_tokens"}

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
	if pool := m.sum(cacheTokens); pool != nil {
		return int(*pool)
	}
	settings := m.CacheSettings()
	if settings["kv_offloading_size"] != "" {
		return 0 // a second tier, of a size that is given only in bytes
	}
	// vLLM has a series for each data-parallel engine, with its own tokens but the blocks of all.
	if size, err := strconv.Atoi(settings["kv_cache_size_tokens"]); err == nil {
		return size * len(m["vllm:cache_config_info"].GetMetric())
	}
	blocks, _ := strconv.Atoi(settings["num_gpu_blocks"])
	return blocks * m.BlockSize()
}
