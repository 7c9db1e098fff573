package foreign

import (
	"cmp"
	"fmt"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
)

// An OpenAI batch is a file of requests. Its file of results, if that is read
// too, gives them their token counts.
var openAIBatch = dialect{
	name:    "OpenAI batch",
	matches: func(r *row) bool { return r.has("custom_id") && (r.has("body") || r.has("response")) },
	start: func(f *File) func(*row) error {
		results, requests := &f.im.batch, 0
		var names []string
		f.finish = func(rec *format.Record) {
			if result := results.byName[names[rec.Arrival]]; result.joins() {
				rec.PromptTokens, rec.OutputTokens = result.prompt, result.output
			}
		}
		return func(r *row) error {
			r.need("custom_id")
			name := digest(r.label("custom_id"))
			if r.has("response") {
				results.of(name).read(r.object("response"))
				if !r.given("body") {
					return nil
				}
			}
			r.need("url", "body")
			to := api.ByPath(r.label("url"))
			if to == nil {
				f.note("requests to APIs that tokentape does not replay are left out: %d")
				return nil
			}
			rec := untimed(requests)
			setBody(r, rec, to, []byte(r.json("body").Raw))
			results.of(name).ask(digest(string(rec.Body)))
			requests, names = requests+1, append(names, name)
			r.noteUnread("id", "method", "error")
			return f.add(r, rec)
		}
	},
}

type batchResults struct{ byName map[string]*batchResult }

type batchResult struct {
	body           string // a digest
	prompt, output *int
	clash          bool // two batches use the name
}

func (b *batchResults) of(name string) *batchResult {
	if b.byName == nil {
		b.byName = map[string]*batchResult{}
	}
	if b.byName[name] == nil {
		b.byName[name] = new(batchResult)
	}
	return b.byName[name]
}

func (b *batchResult) ask(body string) {
	b.body, b.clash = body, b.clash || b.body != "" && b.body != body
}

func (b *batchResult) read(response *row) {
	if response.has("body") {
		response = response.object("body")
	}
	usage := response.object("usage")
	prompt := cmp.Or(usage.count("prompt_tokens"), usage.count("input_tokens"))
	output := cmp.Or(usage.count("completion_tokens"), usage.count("output_tokens"))
	if prompt != nil {
		b.clash = b.clash || b.prompt != nil && (*b.prompt != *prompt || orZero(b.output) != orZero(output))
		b.prompt, b.output = prompt, output
	}
}

func (b *batchResult) joins() bool { return b.body != "" && b.prompt != nil && !b.clash }

func (b *batchResults) notes() (notes []string) {
	var alone, clashing, joined int
	for _, result := range b.byName {
		switch {
		case result.prompt == nil:
		case result.clash:
			clashing++
		case result.body == "":
			alone++
		default:
			joined++
		}
	}
	if alone > 0 {
		note := fmt.Sprintf("%d batch results are not used, since no request that was read has their custom_id", alone)
		if joined+clashing == 0 {
			note += "; give them together with the batch's own input file"
		}
		notes = append(notes, note)
	}
	if clashing > 0 {
		notes = append(notes, fmt.Sprintf("%d batch results are not used, since different requests or results have their custom_id, as those of two batches may", clashing))
	}
	return notes
}
