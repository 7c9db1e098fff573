package source

import (
	"strings"
	"testing"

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
