//go:build linux

package main

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
)

// resultsFile is for the generators that let us name it.
const resultsFile = "results.json"

// timing is what a load generator says of a request.
type timing struct {
	Number      int // the mock's, which it gave as the prompt's tokens
	TTFT, Total time.Duration
}

func newTiming(number, ttftMillis, totalMillis float64) timing {
	return timing{int(number), time.Duration(math.Round(ttftMillis * 1e6)), time.Duration(math.Round(totalMillis * 1e6))}
}

// timings reads the results of a generator that has ended.
func (g *generator) timings() ([]timing, error) {
	name := map[string]string{ours: "run/requests.csv", aiPerf: "profile_export.jsonl"}[g.program]
	if name == "" {
		name = resultsFile
	}
	text, err := os.ReadFile(filepath.Join(g.out, name))
	if err != nil {
		return nil, err
	}
	return parseTimings(g.program, text)
}

func parseTimings(program string, text []byte) (timings []timing, err error) {
	switch program {
	case ours:
		return parseRows(text)
	case netHTTP:
		err = json.Unmarshal(text, &timings)
	case vLLM:
		var r struct {
			Numbers []float64 `json:"input_lens"`
			TTFTs   []float64
			ITLs    [][]float64
		}
		err = json.Unmarshal(text, &r)
		for i := range min(len(r.Numbers), len(r.TTFTs), len(r.ITLs)) {
			total := r.TTFTs[i]
			for _, gap := range r.ITLs[i] {
				total += gap
			}
			timings = append(timings, newTiming(r.Numbers[i], 1000*r.TTFTs[i], 1000*total))
		}
	case guideLLM:
		for _, r := range gjson.GetBytes(text, "benchmarks.0.requests.successful").Array() {
			timings = append(timings, newTiming(r.Get("prompt_tokens").Num, r.Get("time_to_first_token_ms").Num, 1000*r.Get("request_latency").Num))
		}
	case aiPerf:
		for line := range bytes.Lines(text) {
			metric := func(name string) float64 { return gjson.GetBytes(line, "metrics."+name+".value").Num }
			timings = append(timings, newTiming(metric("usage_prompt_tokens"), metric("time_to_first_token"), metric("request_latency")))
		}
	}
	return timings, err
}

func parseRows(text []byte) (timings []timing, err error) {
	rows, err := csv.NewReader(bytes.NewReader(text)).ReadAll()
	if err != nil || len(rows) == 0 {
		return nil, errors.Join(errors.New("requests.csv is not a table"), err)
	}
	for _, row := range rows[1:] {
		// What is absent is zero, which no check accepts.
		cell := func(name string) (value float64) {
			if i := slices.Index(rows[0], name); i >= 0 {
				value, _ = strconv.ParseFloat(row[i], 64)
			}
			return value
		}
		timings = append(timings, newTiming(cell("prompt_tokens"), cell("ttft_ms"), 1000*cell("total_s")))
	}
	return timings, nil
}
