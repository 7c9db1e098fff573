package api

import (
	"cmp"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

// Embeddings is OpenAI's embeddings API, with vLLM's chat form of it.
var Embeddings = pooling("embeddings", "/v1/embeddings", parseEmbeddingsField, encodeEmbeddings)

// Rerank is Jina's and Cohere's rerank API, and Score is vLLM's own. The model
// reads a query once with each document, so a Request holds it as many times.
var (
	Rerank = pairing("rerank", "/v1/rerank", "query", "documents", "/v2/rerank")
	Score  = pairing("score", "/v1/score", "text_1", "text_2")
)

func pooling(name, path string, parse func(*Request, string, gjson.Result), encode func(*Request, *Object)) *API {
	return &API{
		Name: name, Path: path, Pools: true, parseField: parse, encode: encode, readReply: readPooled,
		encodeFormat: func(*Request, *Object) {},
		adapt: func(f Fields) {
			f.drop("max_tokens", "ignore_eos", "min_tokens", "stream", "stream_options", "temperature")
		},
	}
}

func parseEmbeddingsField(r *Request, name string, value gjson.Result) {
	switch name {
	case "input":
		r.Messages = prompts(value, RolePrompt)
	case "messages":
		parseChatField(r, name, value)
	}
}

func encodeEmbeddings(r *Request, body *Object) {
	if r.Standalone() {
		encodePrompts(body, "input", r.Messages, false)
	} else {
		objects(body, "messages", r.Messages, encodeMessage)
	}
}

func pairing(name, path, queryField, documentsField string, otherPaths ...string) *API {
	a := pooling(name, path, parsePairField, func(r *Request, body *Object) {
		var queries, documents []Message
		for pair := range slices.Chunk(r.Messages, 2) {
			queries, documents = append(queries, pair[0]), append(documents, pair[len(pair)-1])
		}
		if r.OneQuery() {
			queries = queries[:1]
		}
		encodePrompts(body, queryField, queries, false)
		encodePrompts(body, documentsField, documents, true)
	})
	a.otherPaths, a.finishParse = otherPaths, pairUp
	return a
}

// OneQuery reports whether every document is scored against the same query.
func (r *Request) OneQuery() bool {
	return len(r.Messages) > 1 && r.Messages[1].Role == RoleDocument && !slices.ContainsFunc(r.Messages, func(m Message) bool {
		return m.Role == RolePrompt && m.Parts[0].Text.Value != r.Messages[0].Parts[0].Text.Value
	})
}

func parsePairField(r *Request, name string, value gjson.Result) {
	switch name {
	case "query", "queries", "text_1", "data_1":
		r.queries = prompts(value, RolePrompt)
	case "documents", "items", "text_2", "data_2":
		r.Messages = prompts(value, RoleDocument)
	}
}

// maxRepeatedQuery bounds the bytes of one query times its documents.
const maxRepeatedQuery = 256 << 20

func pairUp(r *Request) {
	queries, documents := r.queries, r.Messages
	r.queries, r.Messages = nil, nil
	if len(queries) != len(documents) && (len(queries) != 1 || len(queries[0].Parts[0].Text.Value)*len(documents) > maxRepeatedQuery) {
		return
	}
	for i, document := range documents {
		r.Messages = append(r.Messages, say(RolePrompt, queries[min(i, len(queries)-1)].Parts[0].Text), document)
	}
}

// readPooled keeps nothing of the results: a reranker's echo the documents.
func readPooled(m *Meter, reply gjson.Result) output {
	for name, value := range jsonscan.Members(reply) {
		m.readCommon(name, value)
		switch name {
		case "usage":
			m.result.Usage = readUsage(value)
			m.result.Usage.Prompt, m.result.Usage.Output = cmp.Or(m.result.Usage.Prompt, count(value.Get("total_tokens"))), new(0)
		case "data", "results":
			m.pooled = value.IsArray()
		}
	}
	return output{}
}
