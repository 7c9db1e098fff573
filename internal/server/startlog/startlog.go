// Package startlog reads what vLLM says of itself as it starts: its memory, and settings that no route tells.
package startlog

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/replay/result"
)

// Start is what one start told.
type Start struct {
	Memory *result.Memory
	// Settings has the names of labels.
	Settings map[string]string
	// Arguments is its line of them, which can hold a key. HasRequests is set if it logs those too.
	Arguments   string `json:"-"`
	HasRequests bool   `json:"-"`
}

var (
	colours   = regexp.MustCompile(`\x1b\[[\d;]*m`)
	engine    = regexp.MustCompile(`Initializing an? (?:V\d )?LLM engine .*with config: (.*)`)
	arguments = regexp.MustCompile(`non-default args: (.*)`)
	// Requests can be logged too, and a prompt can hold anything.
	request = regexp.MustCompile(`(?m)^.*(?:Received request|Request \S+ details|Generated response).*$`)
)

// Read returns nil if the text is not vLLM's log. Of several starts it takes the last.
func Read(text string) *Start {
	if !strings.Contains(text, "LLM engine") && !strings.Contains(text, "KV cache") {
		return nil
	}
	hasRequests := request.MatchString(text)
	text = lastStart(request.ReplaceAllString(colours.ReplaceAllString(text, ""), ""))
	s := &Start{Memory: readMemory(text), Settings: readSettings(text), Arguments: first(text, arguments.String()), HasRequests: hasRequests}
	if s.Memory == nil && len(s.Settings) == 0 {
		return nil
	}
	return s
}

func lastStart(text string) string {
	for _, opening := range []*regexp.Regexp{arguments, engine} {
		if starts := opening.FindAllStringIndex(text, -1); len(starts) > 0 {
			return text[starts[len(starts)-1][0]:]
		}
	}
	return text
}

// first returns the first group of the first pattern that is found.
func first(text string, patterns ...string) string {
	for _, pattern := range patterns {
		if found := regexp.MustCompile(pattern).FindStringSubmatch(text); found != nil {
			return found[1]
		}
	}
	return ""
}

func readSettings(text string) map[string]string {
	settings, config, given := map[string]string{}, first(text, engine.String()), first(text, arguments.String())
	for _, name := range []string{"quantization", "dtype", "kv_cache_dtype", "tensor_parallel_size", "pipeline_parallel_size"} {
		value := first(config, `(?:^|, )`+name+`=(?:torch\.)?([\w.-]{1,40})(?:,|$)`)
		settings[name] = strings.ToLower(value)
	}
	// A default of these two depends on the GPU, so one that is not logged stays unknown.
	settings["max_num_seqs"] = first(given, `'max_num_seqs': (\d+)`)
	settings["max_num_batched_tokens"] = first(text, `enabled with max_num_batched_tokens=(\d+)`, `'max_num_batched_tokens': (\d+)`)
	for name, value := range settings {
		if value == "" {
			delete(settings, name)
		}
	}
	return settings
}

// size stands for a number of GiB in a pattern. Older releases write GB for the same.
const size = `(-?\d{1,6}(?:\.\d+)?)`

// gib reads the first of some wordings, in which # is a size. Each worker logs its own, and the first stands for all.
func gib(text string, wordings ...string) *float64 {
	for i, wording := range wordings {
		wordings[i] = strings.Replace(strings.ReplaceAll(wording, "GiB", ` ?Gi?B`), "#", size, 1)
	}
	value, err := strconv.ParseFloat(first(text, wordings...), 64)
	if err != nil {
		return nil
	}
	return &value
}

func readMemory(text string) *result.Memory {
	m := &result.Memory{
		Weights: gib(text, `Model loading took #GiB`, `model weights take #GiB`, `Loading model weights took #GiB`, `#GiB for weight\b`),
		KVCache: gib(text, `reserved #GiB memory for KV Cache`, `Available KV cache memory: #GiB`, `reserved for KV Cache is #GiB`,
			`(?:Explicitly|Auto) set \(#/[\d.]+\)GiB for KV cache`),
		Total: gib(text, `Free memory on device \([\d.]+/#GiB\)`, `total_gpu_memory \(#GiB\)`, `set \([\d.]+/#\)GiB for KV cache`),
	}
	m.Rest = rest(text, m.Weights)
	if tokens, err := strconv.Atoi(strings.ReplaceAll(first(text, `KV cache size: ([\d,]{1,15}) tokens`), ",", "")); err == nil {
		m.KVCacheTokens = &tokens
	}
	if m.Weights == nil && m.KVCache == nil && m.KVCacheTokens == nil {
		return nil
	}
	return m
}

// rest is nil unless the log has all of its parts: some alone would pass for the whole.
func rest(text string, weights *float64) *float64 {
	activations := gib(text, `#GiB for peak activation`, `activation peak memory takes #GiB`)
	runtime := gib(text, `#GiB for non-torch memory`, `non_torch_memory takes #GiB`)
	if both := gib(text, `#GiB for consumed memory \(weights \+ non-torch\)`); both != nil && weights != nil {
		runtime = new(max(0, *both-*weights))
	}
	if activations == nil || runtime == nil {
		return nil
	}
	sum := *activations + *runtime
	if graphs := gib(text, `#GiB for CUDAGraph memory`, `Graph capturing finished in \d+ secs, took #GiB`); graphs != nil {
		sum += *graphs
	}
	return new(math.Round(100*sum) / 100)
}
