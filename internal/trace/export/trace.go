package export

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/tokentape/tokentape/internal/workload"
)

// Trace is some of a workload's requests, to be written for another tool.
type Trace struct {
	Workload *workload.Workload
	Requests []int  // indexes in the workload
	File     string // as the printed commands name it, quoted for a shell

	BlockSize int    // for mooncake; zero chooses one
	Model     string // for openai-batch; empty keeps the recorded ones
}

// Written describes an exported trace.
type Written struct {
	Requests int      `json:"requests"`
	Notes    []string `json:"notes"`
	// Commands run the file in each tool that reads it, given $URL and $MODEL.
	Commands []Command `json:"commands"`
}

// Command is one tool's command line.
type Command struct {
	Tool string `json:"tool"`
	Line string `json:"command"`
}

// Names of the formats.
const (
	Mooncake    = "mooncake"
	VLLMCustom  = "vllm-custom"
	OpenAIBatch = "openai-batch"
)

var traceFormats = map[string]func(*Trace, *rows) error{Mooncake: writeMooncake, VLLMCustom: writeCustom, OpenAIBatch: writeBatch}

// IsTraceFormat reports whether Write knows a format.
func IsTraceFormat(name string) bool { return traceFormats[name] != nil }

// Write writes the trace in one of the formats.
func (t *Trace) Write(w io.Writer, format string) (*Written, error) {
	buffer := bufio.NewWriter(w)
	out := &rows{Written: Written{Notes: []string{}}, encoder: json.NewEncoder(buffer), counts: map[string]int{}}
	out.encoder.SetEscapeHTML(false)
	if err := traceFormats[format](t, out); err != nil {
		return nil, err
	}
	if out.Requests == 0 {
		return nil, errors.New("none of the requests can be rebuilt; 'tokentape inspect' shows why")
	}
	for _, what := range slices.Sorted(maps.Keys(out.counts)) {
		out.Notes = append(out.Notes, fmt.Sprintf("%d of %d requests %s", out.counts[what], len(t.Requests), what))
	}
	return &out.Written, buffer.Flush()
}

// rows is a file of JSON lines, and what there is to say about it.
type rows struct {
	Written
	encoder *json.Encoder
	counts  map[string]int // requests, by what happened to them
}

const (
	leftOut         = "cannot be rebuilt and are left out"
	estimatedOutput = "have an estimated output length"
	estimatedPrompt = "have an estimated prompt length"
	fillerText      = "have no text in the trace and are written as filler words: they give the load, and say nothing of answer quality"
)

func (r *rows) write(row any) error {
	r.Requests++
	return r.encoder.Encode(row)
}

// count notes that something is true of one more request, if it is.
func (r *rows) count(is bool, what string) bool {
	if is {
		r.counts[what]++
	}
	return is
}

func (r *rows) command(tool, layout string, args ...any) {
	r.Commands = append(r.Commands, Command{tool, fmt.Sprintf(layout, args...)})
}
