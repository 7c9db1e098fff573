package api

import (
	"errors"
	"runtime"
	"strings"
	"testing"
)

func listOf(item string, n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }

func TestNoListTakesMuchMoreMemoryThanItsText(t *testing.T) {
	const user = `"messages":[{"role":"user","content":"a"}]`
	places := map[*API][]string{
		Chat:        {`{"messages":@}`, `{"messages":[{"content":@}]}`, `{"messages":[{"tool_calls":@}]}`, `{` + user + `,"tools":@}`, `{` + user + `,"documents":@}`},
		Completions: {`{"prompt":@}`},
		Embeddings:  {`{"input":@}`},
		Rerank:      {`{"query":"a","documents":@}`},
		Responses:   {`{"input":@}`, `{"input":"a","tools":[{"type":"namespace","tools":@}]}`},
		Messages:    {`{"messages":@}`, `{"messages":[{"content":@}]}`, `{` + user + `,"system":@}`},
	}
	for _, list := range []string{
		listOf(`"a"`, 2*MaxItems), listOf(`{}`, 2*MaxItems), listOf(`1`, 2*MaxItems), listOf(`[1]`, 2*MaxItems),
		"[1," + listOf(`{}`, 2*MaxItems)[1:], `["a",` + listOf(`1`, 2*MaxItems)[1:],
	} {
		for dialect, bodies := range places {
			for _, place := range bodies {
				body := []byte(strings.Replace(place, "@", list, 1))
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				_, _ = dialect.Parse(body)
				runtime.ReadMemStats(&after)
				if took := int(after.TotalAlloc - before.TotalAlloc); took > 16*len(body) {
					t.Errorf("%s %s with %.9s…: %d bytes for a body of %d", dialect.Name, place, list, took, len(body))
				}
			}
		}
	}
}

func TestOnlyItemsCountTowardsTheirLimit(t *testing.T) {
	for prompt, want := range map[string]error{
		listOf(`"a"`, MaxItems):                     nil,
		listOf(`"a"`, MaxItems+1):                   ErrOverlong,
		listOf(`17`, 4*MaxItems):                    nil,
		listOf(listOf(`17`, 500), 2048):             nil,
		`"` + strings.Repeat(`,\"`, MaxItems) + `"`: nil,
	} {
		if _, err := Completions.Parse([]byte(`{"prompt":` + prompt + `}`)); !errors.Is(err, want) {
			t.Errorf("%.20s… of %d bytes: got %v, want %v", prompt, len(prompt), err, want)
		}
	}
	if choices := ParseReply([]byte(`{"choices":` + listOf(`{}`, MaxItems+1) + `}`)); choices != nil {
		t.Errorf("a reply gave %d choices", len(choices))
	}
}
