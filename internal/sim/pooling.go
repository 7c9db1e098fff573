package sim

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"
)

const dimensions = 384

// A pooler reads a request, and returns what the model must encode and the body that answers it.
type pooler func(*exchange) (inputs [][]token, answer func() object, err *apiError)

func (s *Server) pool(idPrefix string, read pooler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		x, err := s.accept(dialect{idPrefix: idPrefix}, w, r)
		if err != nil {
			err.write(w)
			return
		}
		inputs, answer, err := read(x)
		if err == nil {
			err = x.planPasses(inputs)
		}
		if err != nil {
			err.write(w)
			return
		}
		if s.engine.submit(x.seqs); !x.wait(r.Context()) {
			errClosed.write(w)
			return
		}
		writeJSON(w, http.StatusOK, answer())
	}
}

func (x *exchange) planPasses(inputs [][]token) *apiError {
	for _, input := range inputs {
		switch limit := int(x.asked.Get("truncate_prompt_tokens").Int()); {
		case limit < 0:
			input = input[:min(len(input), x.cfg.MaxModelLen)]
		case limit > 0:
			input = input[:min(len(input), limit)]
		}
		if len(input) > x.cfg.MaxModelLen {
			return badRequest("input_tokens", "This model's maximum context length is %d tokens. The request has %d input tokens.",
				x.cfg.MaxModelLen, len(input))
		}
		// An encoder attends both ways and can reuse no prefix, so each pass has its own salt.
		keys := blockKeys(x.req.Model, newID(""), input, x.cfg.BlockSize)
		x.seqs = append(x.seqs, &sequence{promptLen: len(input), outputLen: 1, keys: keys, progress: x.progress})
	}
	return nil
}

// encode frames texts as BERT does, with one token before them and one after each.
func encode(texts ...string) []token {
	tokens := []token{turnStart}
	for _, text := range texts {
		tokens = append(appendText(tokens, text), turnEnd)
	}
	return tokens
}

// texts reads a string or a list of them, and is nil for anything else.
func texts(v gjson.Result) (all []string) {
	for _, text := range v.Array() {
		if text.Type != gjson.String {
			return nil
		}
		all = append(all, text.Str)
	}
	return all
}

func (x *exchange) list(data []object) object {
	return object{"id", x.id, "object", "list", "created", int(x.seen.Arrived.Unix()), "model", x.req.Model, "data", data,
		"usage", append(usage(x.seen.PromptTokens, 0), "prompt_tokens_details", nil, "completion_tokens_details", nil)}
}

func (x *exchange) embeddings() (inputs [][]token, answer func() object, err *apiError) {
	for _, text := range texts(x.asked.Get("input")) {
		inputs = append(inputs, encode(text))
	}
	if inputs == nil {
		inputs, err = x.req.textPrompts("input")
	}
	return inputs, func() object {
		data := make([]object, len(inputs))
		for i, input := range inputs {
			rng, vector := rand.New(rand.NewPCG(hashTokens(0, input), 0)), make([]float32, dimensions)
			for j := range vector {
				vector[j] = float32(rng.NormFloat64() / math.Sqrt(dimensions))
			}
			var embedding any = vector
			if x.asked.Get("encoding_format").Str == "base64" {
				embedding, _ = binary.Append(nil, binary.LittleEndian, vector) // floats cannot fail
			}
			data[i] = object{"index", i, "object", "embedding", "embedding", embedding}
		}
		return x.list(data)
	}, err
}

// pairs scores each document against the one query, or against its own.
func (x *exchange) pairs(queries, documents []string) (inputs [][]token, scores []float64, err *apiError) {
	if len(documents) == 0 || len(queries) != 1 && len(queries) != len(documents) {
		return nil, nil, badRequest("", "there must be one query, or one for each document, and all must be text")
	}
	for i, document := range documents {
		pair := encode(queries[i%len(queries)], document)
		scores = append(scores, float64(hashTokens(0, pair)%1000)/1000)
		if !x.cfg.BiEncoder {
			inputs = append(inputs, pair)
			continue
		}
		if inputs = append(inputs, encode(document)); i < len(queries) {
			inputs = append(inputs, encode(queries[i]))
		}
	}
	return inputs, scores, nil
}

func (x *exchange) score() ([][]token, func() object, *apiError) {
	var queries, documents []string
	for _, names := range [][2]string{{"queries", "documents"}, {"queries", "items"}, {"text_1", "text_2"}, {"data_1", "data_2"}} {
		if first, second := x.asked.Get(names[0]), x.asked.Get(names[1]); first.Exists() && second.Exists() {
			queries, documents = texts(first), texts(second)
		}
	}
	inputs, scores, err := x.pairs(queries, documents)
	return inputs, func() object {
		data := make([]object, len(scores))
		for i, score := range scores {
			data[i] = object{"index", i, "object", "score", "score", score}
		}
		return x.list(data)
	}, err
}

func (x *exchange) rerank() ([][]token, func() object, *apiError) {
	query, documents := x.asked.Get("query"), texts(x.asked.Get("documents"))
	if query.Type != gjson.String {
		return nil, nil, malformed("query", "query must be a string")
	}
	inputs, scores, err := x.pairs([]string{query.Str}, documents)
	return inputs, func() object {
		order := make([]int, len(scores))
		for i := range order {
			order[i] = i
		}
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
		if top := int(x.asked.Get("top_n").Int()); top > 0 {
			order = order[:min(top, len(order))]
		}
		var results []object
		for _, i := range order {
			results = append(results, object{"index", i, "document", object{"text", documents[i], "multi_modal", nil}, "relevance_score", scores[i]})
		}
		usage := object{"prompt_tokens", x.seen.PromptTokens, "total_tokens", x.seen.PromptTokens}
		return object{"id", x.id, "model", x.req.Model, "usage", usage, "results", results}
	}, err
}
