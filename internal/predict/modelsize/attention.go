package modelsize

import (
	"cmp"
	"strconv"
)

var headsKeys = []string{"num_attention_heads", "n_head", "n_heads"}

// latent reports multi-head latent attention. MiniCPM3 has it too, but vLLM expands its cache.
func latent(c section) bool { return c.count("kv_lora_rank") > 0 && c.text("model_type") != "minicpm3" }

// layerBytes is one token's cache in layer i, where a number takes width bytes.
func layerBytes(c section, i int, kind layerKind, width float64) float64 {
	if latent(c) {
		// One vector serves all heads, as key and as value.
		numbers := float64(c.count("kv_lora_rank")) + float64(c.count("qk_rope_head_dim"))
		// Sparse attention's index has a byte for each number, and a float32 scale for each 128.
		index := c.count("index_head_dim")
		return numbers*width + float64(index) + float64(index/128*4)
	}
	heads, key := kvHeads(c), headSize(c)
	value := c.count("v_head_dim")
	if kind == sliding { // MiMo
		heads, key = cmp.Or(c.count("swa_num_key_value_heads"), heads), cmp.Or(c.count("swa_head_dim"), key)
		value = cmp.Or(c.count("swa_v_head_dim"), value)
	} else { // Gemma 4
		key = cmp.Or(c.count("global_head_dim"), key)
		if !c.is("attention_k_eq_v", false) {
			heads = cmp.Or(c.count("num_global_key_value_heads"), heads)
		}
	}
	own := overrides(c, i)
	heads, key = cmp.Or(own.count("num_key_value_heads"), heads), cmp.Or(own.count("head_dim"), key)
	if group := c.item("block_configs", i).child("attention").count("n_heads_in_group"); group > 0 { // Llama-Nemotron
		heads = max(1, c.need(headsKeys...)/group)
	}
	if value == 0 || c.has("kv_lora_rank") { // expanded values are padded to the keys' size
		value = key
	}
	return float64(heads) * (float64(key) + float64(value)) * width
}

func kvHeads(c section) int {
	if c.is("multi_query", true) && !c.is("new_decoder_architecture", true) { // Falcon, StarCoder
		return 1
	}
	named := c.count("n_head_kv", "num_kv_heads", "num_key_value_heads", "multi_query_group_num", "num_attention_groups")
	if n := cmp.Or(named, c.child("attn_config").count("kv_n_heads")); n > 0 {
		return n
	}
	return c.need(headsKeys...)
}

func headSize(c section) int {
	if c.count("kv_lora_rank") > 0 {
		return c.need("qk_nope_head_dim") + c.count("qk_rope_head_dim")
	}
	if n := c.count("head_dim", "attention_head_dim", "hidden_size_per_head", "kv_channels"); n > 0 {
		return n
	}
	return max(1, c.need("hidden_size", "n_embd", "d_model")/c.need(headsKeys...))
}

// overrides are a layer's own settings. Their key is its number, which may have leading zeros.
func overrides(c section, i int) section {
	all := c.child("per_layer_config")
	key := strconv.Itoa(i)
	return all.child(key, "0"+key, "00"+key)
}

// precision is the bytes of a cached number under --kv-cache-dtype auto, and a sentence that says so.
func precision(root, c section) (width float64, assumed string) {
	for _, holder := range []section{root, c} {
		outer := holder.child("quantization_config", "compression_config")
		for _, q := range []section{outer.child("quantization"), outer} {
			scheme := q.child("kv_cache_scheme")
			bits := 0
			if scheme.text("type") == "float" {
				bits = scheme.count("num_bits")
			}
			switch name := cmp.Or(q.text("kv_cache_scheme"), q.text("kv_cache_quant_algo")); {
			case name == "fp8" || bits == 8:
				return 1, "the cache has 8-bit numbers, as the model's quantization asks"
			case name == "nvfp4" || bits == 4:
				return 0.5 + 1.0/16, "the cache has 4-bit numbers and a scale for each 16, as the model's quantization asks"
			}
		}
	}
	if cmp.Or(root.text("dtype"), root.text("torch_dtype"), c.text("dtype"), c.text("torch_dtype")) == "float32" {
		return 2, "this float32 model is served in 16 bits, as by default; --dtype float32 halves the tokens"
	}
	return 2, "the cache has 16-bit numbers; --kv-cache-dtype fp8 doubles the tokens"
}
