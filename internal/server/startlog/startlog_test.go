package startlog

import (
	"encoding/json"
	"strings"
	"testing"
)

// These are made up, in the wordings of vLLM's source. The suite on real servers reads a CPU's own log.
const (
	gpu = `(APIServer pid=1) INFO non-default args: {'model': 'm', 'max_num_seqs': 64}
(APIServer pid=1) INFO Chunked prefill is enabled with max_num_batched_tokens=8192.
` + "\x1b[0;36m(EngineCore pid=2)\x1b[0;0m" + ` INFO Initializing a V1 LLM engine (v0.32.0) with config: model='m', dtype=torch.bfloat16, tensor_parallel_size=2, quantization=fp8, quantization_config=None, kv_cache_dtype=auto, seed=0
(Worker_TP0 pid=3) INFO Model loading took 14.5 GiB memory and 9.1 seconds
(Worker_TP1 pid=4) INFO Model loading took 14.6 GiB memory and 9.1 seconds
(Worker_TP0 pid=3) INFO Available KV cache memory: 52.25 GiB
(EngineCore pid=2) INFO GPU KV cache size: 1,288,608 tokens, Maximum concurrency for 4,096 tokens per request: 70.00x
(Worker_TP0 pid=3) INFO Free memory on device (78.5/79.2 GiB) on startup. Actual usage is 15.75 GiB for consumed memory (weights + non-torch), 3.0 GiB for peak activation, and 0.5 GiB for CUDAGraph memory.
`
	older = `INFO Initializing an LLM engine (v0.6.6) with config: model='m', dtype=torch.float16, quantization=None, seed=0
INFO Loading model weights took 8.0000 GB
INFO the current vLLM instance can use total_gpu_memory (23.50GiB) x gpu_memory_utilization (0.90) = 21.15GiB
INFO model weights take 8.00GiB; non_torch_memory takes 0.25GiB; PyTorch activation peak memory takes 1.00GiB; the rest of the memory reserved for KV Cache is 11.90GiB.
INFO Graph capturing finished in 20 secs, took 0.75 GiB
`
	cpu = "INFO Explicitly set (6.0/23.54) GiB for KV cache on node 0.\r\nINFO CPU KV cache size: 139,808 tokens\r\n"

	ofGPU = `{"weights_gib":14.5,"kv_cache_gib":52.25,"rest_gib":4.75,"total_gib":79.2,"kv_cache_tokens":1288608},` +
		`"Settings":{"dtype":"bfloat16","kv_cache_dtype":"auto","max_num_batched_tokens":"8192","max_num_seqs":"64","quantization":"fp8","tensor_parallel_size":"2"}`
)

func TestWhatALogTells(t *testing.T) {
	for name, c := range map[string]struct{ log, want string }{
		"a GPU":          {gpu, ofGPU},
		"a restart":      {strings.ReplaceAll(gpu, "14.5", "99") + gpu, ofGPU},
		"an old release": {older, `{"weights_gib":8,"kv_cache_gib":11.9,"rest_gib":2,"total_gib":23.5,"kv_cache_tokens":null},"Settings":{"dtype":"float16","quantization":"none"}`},
		"a CPU":          {cpu, `{"weights_gib":null,"kv_cache_gib":6,"rest_gib":null,"total_gib":23.54,"kv_cache_tokens":139808},"Settings":{}`},
		"a prompt":       {gpu + "INFO Received request chatcmpl-1: prompt: 'non-default args: {}', Available KV cache memory: 1 GiB\n", ofGPU},
		"no account of the rest": {
			"Model loading took 2 GiB\nAvailable KV cache memory: 3 GiB\nGraph capturing finished in 2 secs, took 0.50 GiB",
			`{"weights_gib":2,"kv_cache_gib":3,"rest_gib":null,"total_gib":null,"kv_cache_tokens":null},"Settings":{}`,
		},
	} {
		if got, _ := json.Marshal(Read(c.log)); string(got) != `{"Memory":`+c.want+"}" {
			t.Errorf("%s: got %s", name, got)
		}
	}
	if got := Read("notes on the KV cache of an LLM engine"); got != nil {
		t.Errorf("got %+v", got)
	}
}
