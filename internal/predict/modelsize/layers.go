package modelsize

import (
	"slices"
	"strings"
)

type layerKind int

const (
	full      layerKind = iota
	sliding             // sized as if it kept every token
	recurrent           // a state for each sequence, whatever its length
	uncached            // no attention, or another layer's cache
)

const maxLayers = 10_000

var kindByName = map[string]layerKind{
	"sliding_attention": sliding,
	"mamba":             recurrent, "linear_attention": recurrent, "conv": recurrent, "recurrent": recurrent, "m": recurrent,
	"mlp": uncached, "moe": uncached, "-": uncached, "e": uncached,
}

func layersOf(c section) []layerKind {
	if strings.Contains(c.text("model_type"), "mamba") && !c.has("num_attention_heads") {
		return []layerKind{recurrent}
	}
	names := layerNames(c)
	n := len(names)
	switch {
	case strings.HasPrefix(c.text("model_type"), "longcat_flash"):
		n = 2 * min(c.need("num_layers"), maxLayers) // each has two attention blocks
	case n == 0 || c.has("num_hidden_layers"):
		n = c.need("num_hidden_layers", "n_layer", "n_layers", "num_layers")
	}
	if n > maxLayers {
		c.fail("this has over %d layers, which no model does", maxLayers)
		return nil
	}
	layers := make([]layerKind, n)
	own := n - c.count("num_kv_shared_layers")
	for i := range layers {
		switch {
		case i >= own, c.item("block_configs", i).child("attention").is("no_op", true):
			layers[i] = uncached
		case len(names) > 0:
			layers[i] = kindByName[names[i%len(names)]] // a short list is a pattern
		case !attends(c, i):
			layers[i] = recurrent
		case holds(c.list("hybrid_layer_pattern"), i, 1):
			layers[i] = sliding
		}
	}
	return layers
}

// layerNames is empty unless the config names each layer's kind.
func layerNames(c section) (names []string) {
	for _, key := range []string{"layers_block_type", "layer_types", "block_types"} {
		for _, value := range c.list(key) {
			name, _ := value.(string)
			names = append(names, name)
		}
		if names != nil {
			return names
		}
	}
	return strings.Split(c.text("hybrid_override_pattern"), "") // Nemotron-H has a letter for each
}

// attends follows the rule by which each family of hybrids places its attention layers.
func attends(c section, i int) bool {
	switch {
	case c.has("attn_layer_period"): // Jamba
		return i%c.need("attn_layer_period") == c.count("attn_layer_offset")
	case c.has("full_attention_interval") || c.has("layer_group_size"): // Qwen3-Next, Ling
		return (i+1)%c.need("full_attention_interval", "layer_group_size") == 0
	case c.has("attn_layer_indices"): // Bamba
		return lists(c.list("attn_layer_indices"), i)
	case c.has("full_attn_idxs"): // LFM2
		return lists(c.list("full_attn_idxs"), i)
	case c.has("attn_type_list"): // MiniMax
		return holds(c.list("attn_type_list"), i, 1)
	}
	return !lists(c.child("linear_attn_config").list("kda_layers"), i+1) // Kimi Linear counts from 1
}

func lists(list []any, n int) bool { return slices.Contains(list, any(float64(n))) }

func holds(list []any, i, n int) bool { return i < len(list) && list[i] == float64(n) }

// windowed reports a window that no list of layers places, and that a prompt can outgrow.
func windowed(c section) bool {
	window, _ := c.values["sliding_window"].(float64)
	if window <= 0 || c.is("use_sliding_window", false) || c.has("layer_types") {
		return false
	}
	length := contextLength(c)
	return length == 0 || window < float64(length)
}
