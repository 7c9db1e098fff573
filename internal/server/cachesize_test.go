package server

import (
	"fmt"
	"testing"
)

func TestTheCacheSizeIsThatOfAllEnginesOrUnknown(t *testing.T) {
	vllm := func(labels ...string) string {
		page := "vllm:num_requests_running 0\n"
		for _, l := range labels {
			page += `vllm:cache_config_info{block_size="16",` + l + "} 1\n"
		}
		return page
	}
	const (
		sized  = `num_gpu_blocks="100",kv_cache_size_tokens="1000",kv_offloading_size="None"`
		sglang = "sglang:num_running_reqs 0\n" +
			`sglang:max_total_num_tokens{dp_rank="0",tp_rank="0"} 500` + "\n" +
			`sglang:max_total_num_tokens{dp_rank="0",tp_rank="1"} 500` + "\n" +
			`sglang:max_total_num_tokens{dp_rank="1",tp_rank="0"} 500` + "\n"
	)
	for name, c := range map[string]struct {
		pages []string
		want  int
	}{
		"vLLM's own figure":     {[]string{vllm(sized)}, 1000},
		"older vLLM's blocks":   {[]string{vllm(`num_gpu_blocks="100"`)}, 1600},
		"data-parallel vLLM":    {[]string{vllm(sized+`,engine="0"`, sized+`,engine="1"`)}, 2000},
		"one engine told twice": {[]string{vllm(sized+`,engine="0",pid="1"`, sized+`,engine="0",pid="2"`)}, 1000},
		"vLLM that offloads":    {[]string{vllm(`num_gpu_blocks="100",kv_offloading_size="8"`)}, 0},
		"vLLM that cannot tell": {[]string{vllm(`num_gpu_blocks="None"`)}, 0},
		"SGLang's ranks":        {[]string{sglang}, 1000},
		"SGLang with two tiers": {[]string{sglang + "sglang:hicache_host_total_tokens 4000\n"}, 0},
		"replicas and a GPU":    {[]string{vllm(sized), vllm(sized), "DCGM_FI_DEV_FB_USED 1\n"}, 2000},
		"one replica is silent": {[]string{vllm(sized), vllm()}, 0},
		"no page":               {nil, 0},
	} {
		hosts, urls := &cluster{pages: routes{}}, []string{}
		for i, page := range c.pages {
			urls = append(urls, fmt.Sprint("replica", i))
			hosts.pages[urls[i]+"/metrics"] = func(int) string { return page }
		}
		if got := hosts.client().NewMonitor(t.Context(), urls).CacheTokens(); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
