//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/tokentape/tokentape/internal/tools/bench/mock"
	"github.com/tokentape/tokentape/internal/workload/filler"
)

const kb = 1000

// author writes chat requests as an agent would send them. Requests of one size
// share their system prompt and tools; the rest of each is new, so no cache helps with it.
type author struct {
	*rand.Rand
	words    []string // each as often as it is used
	openings map[int][]byte
}

func newAuthor() *author {
	a := &author{Rand: rand.New(rand.NewPCG(1, 1)), words: make([]string, 1<<16), openings: map[int][]byte{}}
	short := strings.Fields("the of to and a in is it you that for on with as I be this at or not")
	zipf := rand.NewZipf(a.Rand, 1.05, 3, 4000)
	for i := range a.words {
		if rank := zipf.Uint64(); rank < uint64(len(short)) {
			a.words[i] = short[rank]
		} else {
			a.words[i] = strings.TrimSpace(filler.Word(rank))
		}
	}
	return a
}

func (a *author) word() string { return a.words[a.IntN(len(a.words))] }

// prose has sentences, paragraphs, numbers, quotes and a little that is not ASCII.
func (a *author) prose(size int) string {
	var b strings.Builder
	for b.Len() < size {
		first := a.word()
		b.WriteString(strings.ToUpper(first[:1]) + first[1:])
		for range 4 + a.IntN(16) {
			switch word := a.word(); a.IntN(100) {
			case 0:
				fmt.Fprintf(&b, " %d", a.IntN(10000))
			case 1:
				fmt.Fprintf(&b, " %q", word)
			case 2:
				b.WriteString(" " + word + "’s")
			case 3, 4, 5, 6, 7, 8:
				b.WriteString(", " + word)
			default:
				b.WriteByte(' ')
				b.WriteString(word)
			}
		}
		b.WriteString([]string{". ", ". ", ". ", "? ", ".\n\n"}[a.IntN(5)])
	}
	return b.String()
}

// records are what a tool returns.
func (a *author) records(size int) string {
	b := []byte("[")
	for len(b) < size {
		b = fmt.Appendf(b, `{"id": "%06X", "name": "%s %s", "date": "2026-%02d-%02d", "price": %d.%02d, "open": %t, "path": "src/%s/%s.go"}, `,
			a.IntN(1<<24), a.word(), a.word(), 1+a.IntN(12), 1+a.IntN(28), a.IntN(900), a.IntN(100), a.IntN(2) == 0, a.word(), a.word())
	}
	return strings.TrimSuffix(string(b), ", ") + "]"
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // a string always encodes
	return quoted
}

// opening is the start of a body, up to the end of the system prompt: about a third of a small one.
func (a *author) opening(size int) []byte {
	if a.openings[size] == nil {
		b := []byte(`{"model":"` + mock.Model + `","stream":true,"temperature":0.7,"tools":[`)
		for i := range min(1+size/(4*kb), 30) {
			b = fmt.Appendf(b, `{"type":"function","function":{"name":"tool_%d","description":%s,"parameters":{"type":"object","properties":{`+
				`"query":{"type":"string","description":%s},"limit":{"type":"integer","minimum":1},"order":{"type":"string","enum":["new","old"]}},`+
				`"required":["query"]}}},`, i, quote(a.prose(100)), quote(a.prose(30)))
		}
		a.openings[size] = fmt.Appendf(b[:len(b)-1], `],"messages":[{"role":"system","content":%s}`, quote(a.prose(min(size/6, 10*kb))))
	}
	return a.openings[size]
}

// body is within 3% of a size.
func (a *author) body(size int) []byte {
	b := append(make([]byte, 0, size+size/16), a.opening(size)...)
	part := min(size/16, 3*kb)
	for len(b) < size-7*part {
		id := a.Uint64()
		b = fmt.Appendf(b, `,{"role":"user","content":%s},{"role":"assistant","content":null,"tool_calls":[{"id":"call_%x","type":"function",`+
			`"function":{"name":"tool_0","arguments":%s}}]},{"role":"tool","tool_call_id":"call_%x","content":%s},{"role":"assistant","content":%s}`,
			quote(a.prose(part/4)), id, quote(fmt.Sprintf(`{"query": "%s %s", "limit": 20}`, a.word(), a.word())), id,
			quote(a.records(part/2+a.IntN(part))), quote(a.prose(part/2+a.IntN(part/2))))
	}
	return fmt.Appendf(b, `,{"role":"user","content":%s}]}`, quote(a.prose(max(1, (size-len(b)-80)*97/100))))
}

// requests are ready for the wire.
func (a *author) requests(n, size int) [][]byte {
	requests := make([][]byte, n)
	for i := range requests {
		requests[i] = post(a.body(size), "")
	}
	return requests
}

func post(body []byte, headers string) []byte {
	return fmt.Appendf(nil, "POST /v1/chat/completions HTTP/1.1\r\nHost: 127.0.0.1\r\nUser-Agent: bench\r\nAccept: */*\r\n"+
		"Authorization: Bearer %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n%s\r\n%s", apiKey, len(body), headers, body)
}
