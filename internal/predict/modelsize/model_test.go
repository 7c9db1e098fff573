package modelsize

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// small has 4 layers, each with 2 KV heads of 64 numbers: 512 bytes a layer.
const small = `"num_hidden_layers": 4, "hidden_size": 512, "num_attention_heads": 8, "num_key_value_heads": 2`

func save(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.json")
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t *testing.T, keys string) *Model {
	t.Helper()
	m, err := Read(save(t, "{"+keys+"}"))
	if err != nil {
		t.Fatalf("%s: %v", keys, err)
	}
	return m
}

func TestBytesPerToken(t *testing.T) {
	const window, mamba = "sliding-window layers", "Mamba or linear-attention layers"
	const mla = small + `, "kv_lora_rank": 512, "qk_rope_head_dim": 64, "qk_nope_head_dim": 128, "v_head_dim": 128`
	const mixed = small + `, "layer_types": ["sliding_attention", "sliding_attention", "sliding_attention", "full_attention"]`
	for name, c := range map[string]struct {
		keys    string
		want    int
		leftOut string
	}{
		"grouped queries":  {small, 4 * 512, ""},
		"own head size":    {small + `, "head_dim": 128`, 4 * 1024, ""},
		"null and zero":    {small + `, "head_dim": 0, "kv_lora_rank": null, "sliding_window": null`, 4 * 512, ""},
		"narrower values":  {small + `, "v_head_dim": 32`, 4 * 384, ""},
		"multimodal":       {`"hidden_size": 9, "text_config": {` + small + `}`, 4 * 512, ""},
		"nested twice":     {`"thinker_config": {"text_config": {` + small + `}}`, 4 * 512, ""},
		"omitted defaults": {`"text_config": {"model_type": "gemma3_text", "num_hidden_layers": 3, "hidden_size": 2560, "sliding_window": 1024}`, 3 * 4096, window},

		"GPT-2's names":   {`"n_layer": 3, "n_embd": 256, "n_head": 4`, 3 * 1024, ""},
		"multi-query":     {`"n_layer": 3, "n_embd": 256, "n_head": 4, "num_kv_heads": 4, "multi_query": true`, 3 * 256, ""},
		"later Falcon":    {`"n_layer": 3, "n_embd": 256, "n_head": 4, "num_kv_heads": 2, "multi_query": true, "new_decoder_architecture": true`, 3 * 512, ""},
		"DBRX's names":    {`"n_layers": 3, "d_model": 256, "n_heads": 4, "attn_config": {"kv_n_heads": 2}`, 3 * 512, ""},
		"ChatGLM's names": {`"num_layers": 3, "kv_channels": 32, "multi_query_group_num": 2`, 3 * 256, ""},

		"latent":             {mla, 4 * 576 * 2, ""},
		"latent with index":  {mla + `, "index_head_dim": 128, "index_topk": 2048`, 4 * (1152 + 132), "sparse attention"},
		"latent, expanded":   {mla + `, "model_type": "minicpm3"`, 4 * 2 * 2 * 192 * 2, ""},
		"two blocks a layer": {`"model_type": "longcat_flash", "num_layers": 3, "kv_lora_rank": 512, "qk_rope_head_dim": 64`, 6 * 1152, ""},

		"window":              {small + `, "sliding_window": 128, "max_position_embeddings": 4096`, 4 * 512, window},
		"window switched off": {small + `, "sliding_window": 128, "use_sliding_window": false`, 4 * 512, ""},
		"window never filled": {small + `, "sliding_window": 4096, "max_position_embeddings": 4096`, 4 * 512, ""},
		"window in no layer":  {small + `, "sliding_window": 128, "layer_types": ["full_attention"]`, 4 * 512, ""},
		"chunks":              {small + `, "attention_chunk_size": 8192`, 4 * 512, "chunked-attention layers"},
		"wider global layers": {mixed + `, "global_head_dim": 256, "num_global_key_value_heads": 1`, 3*512 + 1024, window},
		"settings by layer":   {mixed + `, "per_layer_config": {"03": {"head_dim": 256}}`, 3*512 + 2048, window},
		"shared cache":        {mixed + `, "num_kv_shared_layers": 2`, 2 * 512, window},
		"more windowed heads": {small + `, "hybrid_layer_pattern": [0, 1, 1, 1], "swa_num_key_value_heads": 4`, 512 + 3*1024, window},
		"pruned layers":       {small + `, "block_configs": [{"attention": {"no_op": true}}, {"attention": {"n_heads_in_group": 8}}]`, 256 + 2*512, ""},

		"named layers":     {small + `, "layer_types": ["mamba", "linear_attention", "conv", "attention"]`, 512, mamba},
		"lettered layers":  {small + `, "hybrid_override_pattern": "M-*E", "time_step_limit": [0.0, Infinity]`, 512, mamba},
		"period":           {small + `, "attn_layer_period": 3, "attn_layer_offset": 1`, 512, mamba},
		"interval":         {small + `, "full_attention_interval": 3`, 512, mamba},
		"indices":          {small + `, "attn_layer_indices": [0, 3]`, 2 * 512, mamba},
		"flags":            {small + `, "attn_type_list": [0, 0, 0, 1]`, 512, mamba},
		"counted from one": {small + `, "linear_attn_config": {"kda_layers": [2, 3, 4]}`, 512, mamba},
		"side by side":     {small + `, "mamba_d_state": 128, "attn_layer_indices": null`, 4 * 512, mamba},
	} {
		if m := read(t, c.keys); m.BytesPerToken != c.want || strings.Join(m.LeftOut, ", ") != c.leftOut {
			t.Errorf("%s: %d bytes without %q, want %d without %q", name, m.BytesPerToken, m.LeftOut, c.want, c.leftOut)
		}
	}
}

func TestPrecision(t *testing.T) {
	for _, c := range []struct {
		keys    string
		want    int
		assumed string
	}{
		{`"dtype": "bfloat16"`, 2048, "fp8 doubles"},
		{`"torch_dtype": "float32"`, 2048, "float32 halves"},
		{`"quantization_config": {"quant_method": "fp8", "kv_cache_scheme": null}`, 2048, "fp8 doubles"},
		{`"quantization_config": {"kv_cache_scheme": {"type": "float", "num_bits": 8}}`, 1024, "8-bit"},
		{`"quantization_config": {"quantization": {"kv_cache_quant_algo": "FP8"}}`, 1024, "8-bit"},
		{`"quantization_config": {"kv_cache_quant_algo": "NVFP4"}`, 576, "4-bit"},
	} {
		for _, keys := range []string{small + ", " + c.keys, `"text_config": {` + small + `}, ` + c.keys, `"text_config": {` + small + ", " + c.keys + `}`} {
			if m := read(t, keys); m.BytesPerToken != c.want || !strings.Contains(m.Assumed[0], c.assumed) {
				t.Errorf("%s: %+v; want %d bytes and %q", keys, m, c.want, c.assumed)
			}
		}
	}
}

func TestContextLength(t *testing.T) {
	const stated = `"max_position_embeddings": 8192, `
	for keys, want := range map[string]int{
		`"vocab_size": 9`:                                                                         0,
		stated + `"seq_length": 2048`:                                                             2048,
		stated + `"model_max_length": 16384`:                                                      16384,
		stated + `"model_max_length": 1e30`:                                                       8192,
		stated + `"rope_scaling": {"type": "linear", "factor": 4.0}`:                              32768,
		stated + `"rope_scaling": {"rope_type": "llama3", "factor": 8}`:                           8192,
		stated + `"rope_parameters": {"rope_type": "yarn", "factor": 4}`:                          8192,
		stated + `"rope_scaling": {"type": "longrope"}, "original_max_position_embeddings": 4096`: 4096,
	} {
		if got := read(t, small+", "+keys).ContextLength; got != want {
			t.Errorf("%s: %d, want %d", keys, got, want)
		}
	}
}

func TestEncodings(t *testing.T) {
	text := "{" + small + "}"
	for _, saved := range []string{"\xef\xbb\xbf" + text, "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"} {
		if m, err := Read(save(t, saved)); err != nil || m.BytesPerToken != 2048 {
			t.Errorf("%q: %+v, %v", saved[:4], m, err)
		}
	}
}

func TestErrorsNameTheFileAndTheCause(t *testing.T) {
	with := func(keys string) string { return save(t, "{"+small+", "+keys+"}") }
	for path, want := range map[string]string{
		filepath.Join(t.TempDir(), "absent"):    "",
		t.TempDir():                             "a folder",
		save(t, ""):                             "not JSON",
		save(t, "[]"):                           "not a JSON object",
		save(t, strings.Repeat(" ", maxFile+1)): "over 16 MiB",
		save(t, "{}"):                           "num_hidden_layers is missing",
		save(t, `{"text_config": {"n_layer": 2, "n_head": 4}}`):     "text_config.hidden_size is missing",
		save(t, `{"model_type": "mamba2", "num_hidden_layers": 4}`): "no attention layers",
		with(`"head_dim": "64"`):                                    "head_dim must be a whole number",
		with(`"head_dim": -1`):                                      "head_dim must be a whole number",
		with(`"head_dim": 1.5`):                                     "head_dim must be a whole number",
		with(`"head_dim": 2000000000`):                              "over 1 GiB",
		with(`"num_hidden_layers": 2000000000`):                     "over 10000 layers",
		with(`"attn_layer_period": 0`):                              "attn_layer_period is missing or 0",
		with(`"compress_ratios": [4]`):                              "give sizes in tokens",
	} {
		if _, err := Read(path); err == nil || strings.Count(err.Error(), path) != 1 || !strings.Contains(err.Error(), want) {
			t.Errorf("%v; want the path once, and %q", err, want)
		}
	}
}
