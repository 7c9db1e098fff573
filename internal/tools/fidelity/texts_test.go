package fidelity

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
)

// writer makes seeded texts. Each method takes a rough length in tokens.
type writer struct{ *rand.Rand }

var vocabulary = strings.Fields(`the a of to and in is that for it with as was on be by this we you not or are from
	customer order refund shipping account invoice delivery payment warehouse policy request answer question
	please explain summarize carefully immediately yesterday international configuration responsibility
	unfortunately availability manager ticket number address change cancel confirm before after because never`)

func (w writer) word() string { return vocabulary[w.IntN(len(vocabulary))] }

func (w writer) between(least, most int) int { return least + w.IntN(most-least+1) }

func repeat(n int, each func() string) string {
	var b strings.Builder
	for range max(1, n) {
		b.WriteString(each())
	}
	return b.String()
}

func (w writer) english(tokens int) string {
	return strings.TrimSpace(repeat(tokens/12, func() string {
		first := w.word()
		return strings.ToUpper(first[:1]) + first[1:] + repeat(w.between(5, 12), func() string { return " " + w.word() }) + ". "
	}))
}

func (w writer) chinese(tokens int) string {
	characters := []rune("我们的订单已经发货请问什么时候可以收到退款如果需要修改地址联系客服系统处理问题，。")
	return repeat(tokens, func() string { return string(characters[w.IntN(len(characters))]) })
}

func (w writer) golang(tokens int) string {
	return repeat(tokens/45, func() string {
		name, field := w.word(), w.word()
		return fmt.Sprintf("func %sCount(items []*Item) (int, error) {\n\tif len(items) > %d {\n\t\treturn 0, errTooMany\n\t}\n\treturn items[0].%s, nil\n}\n\n",
			name, w.IntN(500), field)
	})
}

func (w writer) json(tokens int) string {
	return "[" + repeat(tokens/35, func() string {
		return fmt.Sprintf(`{"id": %d, "%s": "%s %s", "price": %.2f, "open": true}, `, w.IntN(1e5), w.word(), w.word(), w.word(), 500*w.Float64())
	}) + "null]"
}

func (w writer) base64(tokens int) string {
	return base64.StdEncoding.EncodeToString([]byte(repeat(tokens, func() string { return string([]byte{byte(w.Uint32())}) })))
}

func (w writer) numbers(tokens int) string {
	return repeat(tokens/8, func() string { return fmt.Sprintf("%.3f,", 1000*w.Float64()) })
}

// dna is the estimate's worst case: it takes a run of small letters for one word.
func (w writer) dna(tokens int) string {
	return repeat(5*tokens, func() string { return string("acgt"[w.IntN(4)]) })
}

func (w writer) tools(n int) []object {
	tools := make([]object, n)
	for i := range tools {
		properties := object{}
		for range w.between(1, 4) {
			properties[w.word()+"_id"] = object{"type": "string", "description": w.english(12)}
		}
		tools[i] = object{"type": "function", "function": object{
			"name": fmt.Sprintf("get_%s_%d", w.word(), i), "description": w.english(w.between(12, 48)),
			"parameters": object{"type": "object", "properties": properties},
		}}
	}
	return tools
}
