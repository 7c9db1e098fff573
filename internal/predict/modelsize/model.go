// Package modelsize turns a cache's size in memory into tokens, from a Hugging Face config.json.
package modelsize

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// Model is what a config says of a model's KV cache, as vLLM keeps it.
type Model struct {
	BytesPerToken int      // over all layers
	ContextLength int      // 0 if the config does not say
	LeftOut       []string // what the model has, and a cache of plain full attention has not
	Assumed       []string // sentences
}

// Read reads a config.json. Its errors begin with the path.
func Read(path string) (*Model, error) {
	root, err := load(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	m := describe(root)
	if err := *root.err; err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

func describe(root section) *Model {
	c := languageModel(root)
	if c.has("compress_ratios") {
		c.fail("this model compresses its cache (%scompress_ratios), so a token has no fixed size; give sizes in tokens", c.prefix)
	}
	width, assumed := precision(root, c)
	layers := layersOf(c)
	bytes := 0.0 // a float, which absurd counts cannot wrap
	for i, kind := range layers {
		if kind == full || kind == sliding {
			bytes += layerBytes(c, i, kind, width)
		}
	}
	switch {
	case bytes == 0:
		c.fail("this model has no attention layers, so its cache does not grow by the token; give sizes in tokens")
	case bytes > 1<<30:
		c.fail("by these sizes a token takes over 1 GiB of cache, which no model does")
	}
	copies := "a size covers all of a replica's GPUs, and no KV head is copied, as happens with more GPUs than heads"
	if latent(c) {
		copies = "a size is that of one GPU, since under tensor parallelism each holds the whole latent cache"
	}
	return &Model{
		BytesPerToken: int(math.Ceil(bytes)),
		ContextLength: contextLength(c),
		LeftOut:       leftOut(c, layers),
		Assumed:       []string{assumed, copies},
	}
}

// languageModel finds it inside a multimodal model's config.
func languageModel(c section) section {
	for {
		inner := c.child("text_config", "llm_config", "language_config", "thinker_config")
		if inner.values == nil {
			break
		}
		c = inner
	}
	// Gemma 3's published configs omit whatever equals Transformers' default.
	if c.text("model_type") == "gemma3_text" {
		for key, value := range map[string]float64{"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 131072} {
			if !c.has(key) {
				c.values[key] = value
			}
		}
	}
	return c
}

// contextLength is vLLM's default for --max-model-len.
func contextLength(c section) int {
	length := 0
	for _, key := range []string{"max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "max_target_positions", "max_sequence_length", "max_seq_length", "seq_len"} {
		if n := c.count(key); n > 0 && (length == 0 || n < length) {
			length = n
		}
	}
	if n, _ := c.values["model_max_length"].(float64); n <= math.MaxInt32 { // 1e30 stands for none
		length = cmp.Or(c.count("model_max_length"), length)
	}
	rope := c.child("rope_parameters", "rope_scaling")
	factor, _ := rope.values["factor"].(float64)
	switch kind := cmp.Or(rope.text("rope_type"), rope.text("type")); {
	case kind == "longrope" || kind == "su":
		return cmp.Or(c.count("original_max_position_embeddings"), length)
	case factor <= 0, kind == "llama3", strings.HasSuffix(kind, "yarn"), kind == "deepseek_llama_scaling", strings.HasPrefix(c.text("model_type"), "gemma3"):
		return length // these state the length after scaling
	}
	return int(min(float64(length)*factor, math.MaxInt32))
}

func leftOut(c section, layers []layerKind) (features []string) {
	add := func(present bool, feature string) {
		if present {
			features = append(features, feature)
		}
	}
	add(slices.Contains(layers, sliding) || windowed(c), "sliding-window layers")
	add(c.count("attention_chunk_size") > 0 && !c.has("hybrid_layer_pattern"), "chunked-attention layers")
	// Falcon-H1 and Zamba have Mamba beside attention, in one layer.
	add(slices.Contains(layers, recurrent) || c.has("mamba_d_state"), "Mamba or linear-attention layers")
	add(c.has("index_topk"), "sparse attention")
	return features
}
