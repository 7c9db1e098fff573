package export

import "github.com/tokentape/tokentape/internal/api"

type customRow struct {
	Prompt string `json:"prompt"`
	Output int    `json:"output_tokens"`
}

// writeCustom writes the "custom" data set of vLLM's benchmark.
func writeCustom(t *Trace, out *rows) error {
	// Filler has the template's tokens in its length already.
	flags := " --ignore-eos --skip-chat-template"
	for r := range t.Workload.Some(t.Requests) {
		if out.count(r.Skip != "", leftOut) {
			continue
		}
		prompts, err := r.Flatten()
		if err != nil {
			return err
		}
		if out.count(len(prompts) == 0 || !r.Markable, leftOut) {
			continue
		}
		if r.Text && r.API != api.Completions {
			flags = " --ignore-eos"
			out.count(r.Messages > 1, "have several messages, which are joined into one without their roles and tools")
		}
		out.count(!r.Text, fillerText)
		out.count(r.OutputEstimated, estimatedOutput)
		for _, prompt := range prompts {
			if err := out.write(customRow{prompt, r.OutputTokens}); err != nil {
				return err
			}
		}
	}
	out.Notes = append(out.Notes, "this format has no arrival times")
	out.command("vLLM", `vllm bench serve --base-url "$URL" --model "$MODEL" --dataset-name custom --dataset-path %s`+
		` --custom-output-len -1 --disable-shuffle --num-prompts %d%s`, t.File, out.Requests, flags)
	return nil
}
