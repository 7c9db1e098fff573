package export

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
)

// ErrNoModel means that a format needs a model's name, and the trace has none.
var ErrNoModel = errors.New("a batch names a model in each request, and the trace does not; pass --model")

type batchRow struct {
	ID     string          `json:"custom_id"`
	Method string          `json:"method"`
	URL    string          `json:"url"`
	Body   json.RawMessage `json:"body"`
}

// writeBatch writes the input of OpenAI's batch API.
func writeBatch(t *Trace, out *rows) error {
	for r := range t.Workload.Some(t.Requests) {
		if out.count(r.Skip != "", leftOut) {
			continue
		}
		model := cmp.Or(t.Model, r.Model)
		if model == "" || strings.HasPrefix(model, trace.UnservedPrefix) {
			return ErrNoModel
		}
		to, bodies, fields, err := batchBodies(r)
		if err != nil {
			return err
		}
		fields.SetModel(model)
		fields.SetStream(false)
		if out.count(!r.Text, fillerText) {
			fields.SetOutput(r.OutputTokens, api.ForceIgnoreEOS)
			out.count(true, "keep their output length with ignore_eos, which is not part of OpenAI's own API")
			out.count(r.OutputEstimated, estimatedOutput)
			out.count(true, "will be longer than recorded by what the server's chat template adds")
		}
		out.count(to == api.Completions, "are text completions, which 'vllm run-batch' does not take")
		for i, body := range bodies {
			id := r.ID.String()
			if i > 0 {
				id += "." + strconv.Itoa(i)
			}
			if err := out.write(batchRow{id, http.MethodPost, to.Path, to.Edit(body, fields)}); err != nil {
				return err
			}
		}
	}
	out.Notes = append(out.Notes, "this format has no arrival times")
	out.command("vLLM", `vllm run-batch --model "$MODEL" --input-file %s --output-file results.jsonl`, t.File)
	return nil
}

// batchBodies turns filler into chats, since vLLM's batches take no text completions.
func batchBodies(r *workload.Request) (*api.API, [][]byte, api.Fields, error) {
	if r.Text || r.API != api.Completions {
		body, fields, err := r.Body(workload.Variant{}, workload.SaltField)
		return r.API, [][]byte{body}, fields, err
	}
	prompts, err := r.Flatten()
	var bodies [][]byte
	for _, prompt := range prompts {
		user := api.Message{Role: api.RoleUser, Parts: []api.Part{{Text: api.Text{Value: prompt}}}}
		bodies = append(bodies, (&api.Request{API: api.Chat, Messages: []api.Message{user}}).Encode())
	}
	return api.Chat, bodies, api.Fields{}, err
}
