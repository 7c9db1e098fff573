package export

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
)

const (
	mooncakeBlock = 512
	// A server's usual cache block. Larger ones would hide what short prompts share.
	fineBlock = 16
)

type mooncakeRow struct {
	Timestamp int64 `json:"timestamp"`
	Input     int   `json:"input_length"`
	Output    int   `json:"output_length"`
	IDs       []int `json:"hash_ids"`
}

// writeMooncake writes what every reader accepts: whole milliseconds from zero, ids
// numbered from zero, one for each block with the partial one, and no other field.
func writeMooncake(t *Trace, out *rows) error {
	size := cmp.Or(t.BlockSize, blockSize(t))
	// A block is known by the step that holds its last token, whose key stands for
	// the whole prefix.
	type block struct {
		step uint64
		end  int
	}
	ids := map[block]int{}
	var origin *workload.Request
	for r := range t.Workload.Some(t.Requests) {
		if out.count(r.Template() == nil || r.PromptTokens == 0, leftOut) {
			continue
		}
		origin = cmp.Or(origin, r)
		path := r.Path(workload.Variant{})
		row := mooncakeRow{Input: path.Tokens(), Output: r.OutputTokens}
		if !out.count(t.Workload.Clock == trace.ClockNone, "have no arrival time, and are all written at time 0") {
			row.Timestamp = (r.Arrival - origin.Arrival).Round(time.Millisecond).Milliseconds()
		}
		for start := 0; start < row.Input; start += size {
			end := min(start+size, row.Input)
			for path[0].End < end {
				path = path[1:]
			}
			b := block{path[0].Key, end}
			if _, known := ids[b]; !known {
				ids[b] = len(ids)
			}
			row.IDs = append(row.IDs, ids[b])
		}
		out.count(r.Recorded.Prompt == nil, estimatedPrompt)
		out.count(r.OutputEstimated, estimatedOutput)
		out.count(r.Replies > 1, "ask for several replies, and are written as asking for one")
		if err := out.write(row); err != nil {
			return err
		}
	}

	out.Notes = append(out.Notes, fmt.Sprintf("times are in milliseconds and each id stands for %d tokens; the tools assume otherwise unless told", size))
	out.command("AIPerf", `aiperf profile --url "$URL" --model "$MODEL" --endpoint-type completions --streaming --extra-inputs ignore_eos:true`+
		` --input-file %s --custom-dataset-type mooncake_trace --isl-block-size %d --fixed-schedule`, t.File, size)
	out.command("GuideLLM", `guidellm run --backend kind=openai_http,target="$URL",model="$MODEL",request_format=/v1/completions --profile kind=replay`+
		` --data kind=mooncake,source.kind=json_file,source.path=%s,hash_id_block_size=%d,time_scale=0.001`, t.File, size)
	out.command("vLLM", `vllm bench serve --base-url "$URL" --model "$MODEL" --dataset-name timed_trace --dataset-path %s`+
		` --timed-trace-chunk-hash-size %d --timed-trace-sec-multiplier 0.001 --num-prompts %d`, t.File, size, out.Requests)
	return nil
}

// blockSize keeps a hash trace's own.
func blockSize(t *Trace) int {
	if t.Workload.Reuse() == nil {
		return mooncakeBlock
	}
	size := 0
	for r := range t.Workload.Some(t.Requests) {
		if own := r.BlockSize(); own > 0 {
			size = min(own, cmp.Or(size, own))
		}
	}
	return cmp.Or(size, fineBlock)
}
