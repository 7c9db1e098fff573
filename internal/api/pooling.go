package api

import (
	"cmp"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

// Embeddings is OpenAI's embeddings API, with vLLM's chat form of it.
var Embeddings = pooling("embeddings", "/v1/embeddings", inEmbeddings, encodeEmbeddings)

// Rerank is Jina's and Cohere's rerank API, and Score is vLLM's own. The model
// reads a query once with each document, so a Request holds it as many times.
var (
	Rerank = pooling("rerank", "/v1/rerank", inRerank, pairEncoder("query", "documents"), "/v2/rerank")
	Score  = pooling("score", "/v1/score", inScore, pairEncoder("text_1", "text_2"))
)

func pooling(name, path string, set apiSet, encode func(*Request, *Object), otherPaths ...string) *API {
	return &API{
		Name:         name,
		Path:         path,
		Pools:        true,
		set:          set,
		otherPaths:   otherPaths,
		encode:       encode,
		encodeFormat: func(*Request, *Object) {},
		readReply:    readPooled,
	}
}

func encodeEmbeddings(r *Request, body *Object) {
	if r.Standalone() {
		encodePrompts(body, "input", r.Messages, false)
	} else {
		objects(body, "messages", r.billed(), encodeMessage)
	}
}

func pairEncoder(queryField, documentsField string) func(*Request, *Object) {
	return func(r *Request, body *Object) {
		var queries, documents []Message
		for pair := range slices.Chunk(r.Messages, 2) {
			queries = append(queries, pair[0])
			documents = append(documents, pair[len(pair)-1])
		}
		if r.OneQuery() {
			queries = queries[:1]
		}
		encodePrompts(body, queryField, queries, false)
		encodePrompts(body, documentsField, documents, true)
	}
}

// OneQuery reports whether every document is scored against the same query.
func (r *Request) OneQuery() bool {
	if len(r.Messages) < 2 || r.Messages[1].Role != RoleDocument {
		return false
	}
	for _, m := range r.Messages {
		if m.Role == RolePrompt && m.Parts[0].Text.Value != r.Messages[0].Parts[0].Text.Value {
			return false
		}
	}
	return true
}

func readQueries(p *parser, value gjson.Result)   { p.queries = prompts(value, RolePrompt) }
func readDocuments(p *parser, value gjson.Result) { p.Messages = prompts(value, RoleDocument) }

// maxRepeatedQuery bounds the bytes of one query times its documents.
const maxRepeatedQuery = 256 << 20

// pairUp puts each document after its query. It returns nil unless there is one
// query for each document, or one for them all.
func pairUp(queries, documents []Message) (pairs []Message) {
	oneForAll := len(queries) == 1 && len(queries[0].Parts[0].Text.Value)*len(documents) <= maxRepeatedQuery
	if len(queries) != len(documents) && !oneForAll {
		return nil
	}
	for i, document := range documents {
		query := queries[min(i, len(queries)-1)]
		pairs = append(pairs, say(RolePrompt, query.Parts[0].Text), document)
	}
	return pairs
}

// readPooled keeps nothing of the results: a reranker's echo the documents.
func readPooled(m *Meter, reply gjson.Result) output {
	for name, value := range jsonscan.Members(reply) {
		m.readCommon(name, value)
		switch name {
		case "usage":
			usage := readUsage(value)
			usage.Prompt = cmp.Or(usage.Prompt, count(value.Get("total_tokens")))
			usage.Output = new(0)
			m.result.Usage = usage
		case "data", "results":
			m.pooled = value.IsArray()
		}
	}
	return output{}
}
