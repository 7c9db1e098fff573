package capture

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// In these templates @ becomes a marker of letters and # one of digits, each
// different from all the others.
const (
	sharedFields = `"user":"@","request_id":"@","session_id":"@","stop":["@"],"seed":#,
		"vllm_xargs":{"@":"@"},"kv_transfer_params":{"remote_host":"@","remote_port":#},"ec_transfer_params":{"@":"@"},
		"chat_template":"@","chat_template_kwargs":{"@":"@","enable_thinking":"@"},"mm_processor_kwargs":{"@":#},
		"media_io_kwargs":{"@":{"@":#}},"logit_bias":{"#":#},"allowed_token_ids":[#],"stop_token_ids":[#],"logprob_token_ids":[#],
		"structured_outputs":{"json":{"title":"@"},"regex":"@","choice":["@"],"grammar":"@","structural_tag":"@","whitespace_pattern":"@"},
		"guided_json":{"title":"@"},"guided_regex":"@","guided_choice":["@"],"guided_grammar":"@","guided_whitespace_pattern":"@",
		"response_format":{"type":"json_schema","structures":[{"begin":"@"}],"json_schema":{"name":"@","description":"@","schema":` + schema + `}},
		"temperature":0.#,"top_p":"@","top_k":#,"priority":#,"max_tokens":#,"n":#,"reasoning_effort":"@","@":{"@":["@",#]}`
	schema = `{"type":"object","title":"@","description":"@","required":["@"],"$defs":{"@":{"const":"@"}},"@":#,"properties":{
		"@":{"type":"string","enum":["@",#],"default":"@","pattern":"@","format":"@","maxLength":#,"examples":["@"]},
		"@":{"type":"@","minimum":#,"$ref":"@","items":{"anyOf":[{"const":#}]}}}}`
	chatFields = `"messages":[{"role":"system","content":"@","name":"@","tools":[{"name":"@"}],"task":"@"},{"role":"@","content":"@","@":#},
		{"role":"user","content":[{"type":"text","text":"@","uuid":"@"},{"type":"input_text","text":"@"},{"type":"output_text","text":"@"},
			{"type":"thinking","thinking":"@"},{"type":"refusal","refusal":"@"},{"type":"tool_reference","name":"@"},
			{"type":"image_url","image_url":{"url":"https://@.invalid/@"}},{"type":"input_image","image_url":"data:image/png;base64,@"},
			{"type":"audio_url","audio_url":{"url":"@"}},{"type":"video_url","video_url":{"url":"@"}},
			{"type":"input_audio","input_audio":{"data":"@","format":"@"}},{"type":"image_embeds","image_embeds":"@"},
			{"type":"audio_embeds","audio_embeds":"@"},{"type":"prompt_embeds","data":"@"},
			{"type":"file","file":{"filename":"@","file_data":"@"}},{"type":"@","@":"@"},"@",#]},
		{"role":"assistant","reasoning":"@","reasoning_content":"@","function_call":{"name":"@"},"tool_calls":[
			{"id":"@","type":"@","function":{"name":"@","arguments":"{\"@\":\"@\",\"@\":[#,{\"@\":#}]}"}},
			{"id":"@","function":{"name":"@","arguments":"@"}},{"function":{"arguments":{"@":#}}}]},
		{"role":"tool","tool_call_id":"@","content":"@"}],
		"tools":[{"type":"@","function":{"name":"@","description":"@","parameters":` + schema + `}}],
		"tool_choice":{"type":"function","function":{"name":"@"}},"documents":[{"title":"@","text":"@"}],"bad_words":["@"],
		"prediction":{"content":"@"},"metadata":{"session_id":"@","@":"@"},"prompt_cache_key":"@","safety_identifier":"@",
		"web_search_options":{"user_location":"@"},"functions":[{"name":"@"}],"function_call":{"name":"@"}`
	promptFields = `"prompt":["@",[#,#]],"prompt_embeds":"@","suffix":"@"`
	choiceFields = `"text":"@","stop_reason":"@","token_ids":[#],"logprobs":{"content":[{"token":"@"}]},"finish_reason":"@"`
	replyMessage = `{"role":"@","content":"@","reasoning":"@","tool_calls":[{"id":"@","function":{"name":"@","arguments":"{\"@\":#}"}}]}`
	replyFields  = `"id":"@","model":"@","system_fingerprint":"@","prompt_text":"@","prompt_token_ids":[#],"prompt_logprobs":[{"#":"@"}],"@":#`
)

type markers []string

var slot = regexp.MustCompile(`[@#]`)

func (m *markers) fill(template string) string {
	return slot.ReplaceAllStringFunc(template, func(kind string) string {
		marker := fmt.Sprintf("zqmark%04dx", len(*m))
		if kind == "#" {
			marker = fmt.Sprintf("7391%04d58264", len(*m))
		}
		*m = append(*m, marker)
		return marker
	})
}

// foundIn returns the markers that the text holds, as they are or as a plain SHA-256.
func (m markers) foundIn(text string) (found []string) {
	text = strings.ToLower(text)
	for _, marker := range m {
		sum := sha256.Sum256([]byte(marker))
		if strings.Contains(text, marker) || strings.Contains(text, hex.EncodeToString(sum[:6])) {
			found = append(found, marker)
		}
	}
	return found
}

// everythingKept is the log, and every file's name, bytes and decoded records.
func (g *rig) everythingKept() string {
	g.records()
	kept := g.log.String() + string(need(json.Marshal(readAll(g.t, g.out, "*"))))
	for _, path := range need(filepath.Glob(filepath.Join(g.out, "*"))) {
		kept += path + string(need(os.ReadFile(path)))
	}
	return kept
}

// sendMarkers takes marked requests down every path through the proxy. It returns
// what was kept, the markers of valid bodies, and the markers that no mode keeps.
func sendMarkers(t *testing.T, mode string) (kept string, content, never markers) {
	var all markers
	fill := func(into *markers, template string) string {
		before := len(all)
		filled := all.fill(template)
		if into != nil {
			*into = append(*into, all[before:]...)
		}
		return filled
	}
	requests := map[string]string{
		chatPath:          fill(&content, `"model":"@",`+chatFields+","+sharedFields),
		"/v1/completions": fill(&content, `"model":"@",`+promptFields+","+sharedFields),
	}
	secrets := fill(&never, `"api_key":"@","cache_salt":"@",`)
	reply := fill(nil, `{`+replyFields+`,"choices":[{"message":`+replyMessage+`,`+choiceFields+`}],`+usage+`}`)
	event := fill(nil, `: @`+"\n"+`event: @`+"\n"+`data: {`+replyFields+`,"choices":[{"delta":`+replyMessage+`,`+choiceFields+"}]}\n\n")
	failure := fill(&never, `{"error":{"message":"@","type":"@","param":"@","code":#}}`)
	garbage, malformed := fill(&never, "@ @\r\n\r\n"), fill(&never, `{"model":"@","messages":[{"content":"@"`)
	prefix, query, replyHeader := fill(&never, "/@"), fill(&never, "?@=@"), fill(&never, "@")
	credentials, upstreamQuery := fill(&never, "@:@"), fill(&never, "?key=@")
	var headers []string
	for _, name := range []string{
		"Authorization", "X-Api-Key", "Cookie", "User-Agent", "Referer", "Content-Type", "X-Request-Id", "Traceparent", "X-Forwarded-For",
		"X-Session-Id", "X-Dynamo-Parent-Session-Id", "X-Claude-Code-Session-Id", "X-Claude-Code-Agent-Id", "X-Tier", fill(&never, "X-@"),
	} {
		headers = append(headers, name, fill(&never, "Bearer @"))
	}

	waiting := make(chan struct{})
	g := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		bodyOf(r)
		equal(t, "credential", r.Header.Get("Authorization"), headers[1])
		w.Header().Set("X-Request-Id", replyHeader)
		switch r.Header.Get("X-Case") {
		case "plain":
			_, _ = io.WriteString(w, reply)
		case "stream":
			emit(w, event, usageEvent, doneEvent)
		case "stream error":
			emit(w, event, "data: "+failure+"\n\n")
		case "broken":
			emit(w, event)
			panic(http.ErrAbortHandler)
		case "not HTTP":
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, garbage)
			conn.Close()
		case "cancelled":
			waiting <- struct{}{}
			<-r.Context().Done()
		case "500":
			http.Error(w, failure, http.StatusInternalServerError)
		default:
			http.Error(w, failure, http.StatusBadRequest)
		}
	}, defaultFiles, func(cfg *Config) {
		cfg.Mode, cfg.ClassHeader = mode, "X-Tier"
		cfg.Upstream = strings.Replace(cfg.Upstream, "//", "//"+credentials+"@", 1) + upstreamQuery
	})
	cases := []string{"plain", "stream", "stream error", "broken", "not HTTP", "cancelled", "500", "400", "malformed", "stopped"}
	for _, name := range cases {
		for path, fields := range requests {
			body := fmt.Sprintf(`{%s"stream":%v,%s}`, secrets, name != "plain", fields)
			ctx, cancel := context.WithCancel(t.Context())
			switch name {
			case "malformed":
				body = malformed
			case "cancelled":
				go func() { <-waiting; cancel() }()
			case "stopped":
				g.upstream.Close()
			}
			g.do(g.request(ctx, prefix+path+query, body, append(headers, "X-Case", name)...))
			cancel()
		}
	}
	parsed := 0
	for _, r := range g.records() {
		if r.BodyState == "complete" {
			parsed++
		}
	}
	equal(t, "requests whose body was understood", parsed, 2*(len(cases)-1))
	if mode == "shape" {
		never = all
	}
	return g.everythingKept(), content, never
}

func TestNoMarkerIsKeptInShapeMode(t *testing.T) {
	kept, _, all := sendMarkers(t, "shape")
	if found := all.foundIn(kept); len(found) > 0 || len(all) < 300 {
		t.Errorf("of %d markers, these leaked: %v", len(all), found)
	}
}

func TestRawModeKeepsBodiesButNoHeaderURLOrError(t *testing.T) {
	kept, content, never := sendMarkers(t, "raw")
	equal(t, "markers of the bodies that the search finds", len(content.foundIn(kept)), len(content))
	if found := never.foundIn(kept); len(found) > 0 {
		t.Errorf("leaked: %v", found)
	}
}

func TestHugeErrorReachesTheClientAndNothingElse(t *testing.T) {
	t.Parallel()
	var m markers
	marker := m.fill("@")
	failure := strings.Repeat(marker, 20<<20/len(marker))
	g := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		_, _ = io.WriteString(w, failure)
	}, func(p *Proxy) { p.recorder.room = 64 << 10 }) // holding more would drop the record
	equal(t, "body", g.chat(strings.Replace(plainRequest, "hello", marker, 1)).Body, failure)
	r := g.record()
	equal(t, "record", fmt.Sprintln(count(r.Status), r.Outcome), "400 http_error\n")
	equal(t, "leaks", len(m.foundIn(g.everythingKept())), 0)
}
