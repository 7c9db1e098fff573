package sanitize_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/tokentape/tokentape/internal/workload/filler"
)

type object = map[string]any

func proseRequest() records {
	var messages []object
	for i := range uint64(20) {
		messages = append(messages, object{"role": "user", "content": filler.Text(200, i) + "\n" + filler.Text(200, ^i)})
	}
	return records{chat(string(must(json.Marshal(object{"messages": messages}))))}
}

// toolRequest is the hard kind: schemas, short messages, and JSON inside strings.
func toolRequest() records {
	var tools, messages []object
	for i := range uint64(20) {
		properties := object{}
		for j := range uint64(5) {
			properties[fmt.Sprint("field_", j)] = object{"type": "string", "description": filler.Text(12, i<<8+j)}
		}
		tools = append(tools, object{"type": "function", "function": object{
			"name": fmt.Sprint("tool_", i), "description": filler.Text(40, i),
			"parameters": object{"type": "object", "properties": properties, "required": []string{"field_0", "field_1"}},
		}})
	}
	for i := range uint64(50) {
		var rows []object
		for j := range uint64(8) {
			rows = append(rows, object{"id": i*1000 + j, "status": "open", "title": filler.Text(6, i<<8+j)})
		}
		id := fmt.Sprintf("call_%024d", i)
		call := object{"name": "tool_1", "arguments": string(must(json.Marshal(object{"field_0": filler.Text(4, i)})))}
		messages = append(messages,
			object{"role": "assistant", "content": filler.Text(20, i), "tool_calls": []object{{"id": id, "type": "function", "function": call}}},
			object{"role": "tool", "tool_call_id": id, "content": string(must(json.Marshal(rows)))})
	}
	return records{chat(string(must(json.Marshal(object{"messages": messages, "tools": tools}))))}
}

func BenchmarkShape(b *testing.B) {
	b.Run("prose", func(b *testing.B) { benchmarkShape(b, proseRequest()) })
	b.Run("tools", func(b *testing.B) { benchmarkShape(b, toolRequest()) })
	b.Run("tau-bench", func(b *testing.B) { benchmarkShape(b, agentRequests(b)) })
}

func benchmarkShape(b *testing.B, requests records) {
	var size int64
	for _, r := range requests {
		size += int64(len(r.Body))
	}
	b.SetBytes(size)
	b.ReportAllocs()
	for b.Loop() {
		for _, r := range requests {
			shaper.Record(r)
		}
	}
}
