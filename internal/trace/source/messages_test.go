package source

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/format"
)

// roles gives the first letters of each request's roles.
func roles(records []*format.Record) string {
	var requests []string
	for _, r := range records {
		letters := ""
		for _, role := range gjson.GetBytes(r.Body, "messages.#.role").Array() {
			letters += role.Str[:1]
		}
		requests = append(requests, letters)
	}
	return strings.Join(requests, " ")
}

func TestWhoSpeaksLastDecidesWhatARowIs(t *testing.T) {
	names := map[rune]string{'s': "system", 'u': "user", 'a': "assistant", 't': "tool"}
	for spoken, want := range map[string]string{
		"u": "u", "ua": "u", "uau": "uau", "suaua": "su suau", "uat": "uat", "uatata": "u uat uatat", "saua": "sau",
	} {
		var messages []string
		for _, letter := range spoken {
			messages = append(messages, `{"role":"`+names[letter]+`","content":"x"}`)
		}
		got, err := imported(t, `{"messages":[`+strings.Join(messages, ",")+"]}", Options{})
		if err != nil || roles(got) != want {
			t.Errorf("%s: got %s, %v; want %s", spoken, roles(got), err, want)
		}
	}
}

func TestEachRequestOfAConversationKeepsItsToolsAndItsReply(t *testing.T) {
	got, err := imported(t, sample(t, "messages.jsonl"), Options{})
	check(t, err)
	for i, reply := range map[int]string{0: "Oslo", 2: "It is 4 degrees."} {
		if gjson.GetBytes(got[i].Body, "tools.0.function.name").Str != "weather" || !strings.Contains(string(got[i].Reply), reply) {
			t.Errorf("request %d is %s, with the reply %s", i, got[i].Body, got[i].Reply)
		}
	}
	if logged := got[1]; logged.Model != "small" || gjson.GetBytes(logged.Body, "max_tokens").Int() != 9 || gjson.GetBytes(logged.Body, "usage").Exists() {
		t.Errorf("the logged body became %s", logged.Body)
	}
}

func TestLangfuseGivesTimingsAndEveryKindOfToken(t *testing.T) {
	got, err := imported(t, sample(t, "langfuse.jsonl"), Options{})
	check(t, err)
	if first := got[0]; *first.TTFTMillis != 200 || *first.E2EMillis != 1000 || roles(got[:1]) != "u" {
		t.Errorf("got %+v", first)
	}
	if second := got[1]; second.TTFTMillis != nil || *second.CachedTokens != 400 || *second.ReasoningTokens != 30 {
		t.Errorf("got %+v", second)
	}
}

func TestALaterAIPerfTurnRepeatsTheEarlierOnes(t *testing.T) {
	got, warnings := importedWithWarnings(t, sample(t, "aiperf_multi_turn.jsonl"), Options{})
	if roles(got) != "u u uau" || !strings.Contains(warnings, "stand in") {
		t.Errorf("got %s, with the warnings %s", roles(got), warnings)
	}
}

func TestALogOfGrowingConversationsCountsEachCallOnce(t *testing.T) {
	const turn = `{"role":"user","content":"q"},{"role":"assistant","content":"a"}`
	row := func(second, turns int) string {
		return fmt.Sprintf(`{"timestamp":"2026-01-01T00:00:0%dZ","messages":[%s%s],"usage":{"prompt_tokens":%d,"completion_tokens":1}}`, second, strings.Repeat(turn+",", turns-1), turn, 10*turns)
	}
	got, err := imported(t, row(0, 1)+row(2, 2)+row(3, 3)+row(5, 1), Options{})
	if want := "0s 10/1 A, 2s 20/1 A, 3s 30/1 A, 5s 10/1 B"; err != nil || outline(got) != want {
		t.Errorf("got %s, %v; want %s", outline(got), err, want)
	}
}

func TestWhatMayMakeACountWrongIsSaid(t *testing.T) {
	generation := func(id, more string) string {
		return `{"id":"` + id + `","traceId":"t","type":"GENERATION","startTime":"2026-03-02T09:00:01Z","usageDetails":{"input":8}` + more + "}"
	}
	for text, want := range map[string]string{
		generation("a", `,"parentObservationId":"b"`) + generation("b", ""): "1 generations lie within another",
		generation("a", "") + generation("b", `,"name":"OpenAI-embedding"`): "embeddings are left out: 1",
		`{"data":[` + generation("a", "") + `],"meta":{"totalPages":7}}`:    "has 7 pages and the files hold 1",
		`{"prompt":"a","my secret plan":1}`:                                 "some that are not shown",
	} {
		if _, got := importedWithWarnings(t, text, Options{}); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
	spend := `{"request_id":"a","call_type":"completion","startTime":"2026-03-02T09:00:01Z","prompt_tokens":8,"completion_tokens":1}`
	both := open(t, strings.NewReader(spend), filepath.Join(samples, "langfuse.jsonl"), "-")
	if got := strings.Join(both.Warnings(), "\n"); !strings.Contains(got, "a call that both logged counts twice") {
		t.Errorf("two tools' logs of one time: got %q", got)
	}
}

func TestFurtherFieldsDoNotChangeWhatAnOlderFormatIs(t *testing.T) {
	for text, want := range map[string]string{
		`{"timestamp":0,"input_length":1000,"output_length":2,"hash_ids":[1,2],"text_input":"a","messages":3}`: "0s 1000/2 - 2x512",
		`{"prompt":"a","output_tokens":2,"messages":[]}`:                                                       "0s ?/2 -",
		`{"prompt":"a","output_tokens":2,"span_id":"s","trace_id":"t","attributes":{},"spans":[]}`:             "0s ?/2 -",
	} {
		if got, err := imported(t, text, Options{}); err != nil || outline(got) != want {
			t.Errorf("%s: got %s, %v", text, outline(got), err)
		}
	}
}

func TestAFlagOfItsFormatIsTakenThoughTheFileDoesWithout(t *testing.T) {
	for name, options := range map[string]Options{
		"azure.csv":     {TimeUnit: time.Second, DateOrder: "dmy", DecimalMark: "."},
		"sharegpt.json": {API: "chat"},
	} {
		_, err := imported(t, sample(t, name), options)
		check(t, err)
	}
}
