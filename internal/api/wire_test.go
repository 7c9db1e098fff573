package api

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A recording is one exchange with a real server.
type recording struct {
	api           *API
	request, body []byte
	status        int
	contentType   string
}

func eachRecording(t *testing.T, test func(t *testing.T, name string, r recording)) {
	paths, _ := filepath.Glob("../../testdata/wire/*/c*.request.json")
	if len(paths) < 20 {
		t.Fatalf("found %d recordings", len(paths))
	}
	for _, path := range paths {
		stem := strings.TrimSuffix(path, ".request.json")
		name := filepath.Base(stem)
		t.Run(filepath.Base(filepath.Dir(path))+"/"+name, func(t *testing.T) {
			apiName, _, _ := strings.Cut(name, "_")
			resp, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(readFile(t, stem+".response.http"))), nil)
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			body, _ := io.ReadAll(resp.Body)
			test(t, name, recording{ByName(apiName), readFile(t, path), body, resp.StatusCode, resp.Header.Get("Content-Type")})
		})
	}
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

type wireMessage struct {
	Content, Reasoning string
	ReasoningContent   string `json:"reasoning_content"`
	ToolCalls          []struct {
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
}

type wireObject struct {
	ID, Model string
	Choices   []struct {
		Index          int
		Text           string
		Delta, Message wireMessage
		FinishReason   string `json:"finish_reason"`
	}
	Usage *struct {
		Prompt  *int `json:"prompt_tokens"`
		Output  *int `json:"completion_tokens"`
		Details struct {
			Cached *int `json:"cached_tokens"`
		} `json:"prompt_tokens_details"`
	}
}

// digest is a reply's facts, with the content, reasoning, tool names and
// arguments of each choice.
type digest struct {
	ID, Model, Finish      string
	Prompt, Output, Cached *int
	Events                 int
	Texts                  map[int][4]string
}

// decode reads a reply with encoding/json, as a check that shares no code with the meter.
func (r recording) decode(t *testing.T) digest {
	d := digest{Texts: map[int][4]string{}}
	objects, streamed := []string{string(r.body)}, bytes.HasPrefix(r.body, []byte("data: "))
	if streamed {
		objects = strings.Split(strings.TrimSuffix(string(r.body), "\n\ndata: [DONE]\n\n")[len("data: "):], "\n\ndata: ")
	}
	for _, object := range objects {
		var o wireObject
		if err := json.Unmarshal([]byte(object), &o); err != nil {
			t.Fatal(err)
		}
		if d.ID, d.Model = o.ID, o.Model; o.Usage != nil {
			d.Prompt, d.Output, d.Cached = o.Usage.Prompt, o.Usage.Output, o.Usage.Details.Cached
		}
		for _, c := range o.Choices {
			texts := d.Texts[c.Index]
			for _, m := range []wireMessage{c.Delta, c.Message, {Content: c.Text}} {
				texts[0], texts[1] = texts[0]+m.Content, texts[1]+m.Reasoning+m.ReasoningContent
				for _, call := range m.ToolCalls {
					texts[2], texts[3] = texts[2]+call.Function.Name, texts[3]+call.Function.Arguments
				}
			}
			if streamed && texts != d.Texts[c.Index] {
				d.Events++
			}
			if d.Texts[c.Index] = texts; c.Index == 0 && c.FinishReason != "" {
				d.Finish = c.FinishReason
			}
		}
	}
	return d
}

func TestMeterReadsRealServers(t *testing.T) {
	eachRecording(t, func(t *testing.T, name string, rec recording) {
		m := rec.api.NewMeter(rec.status, rec.contentType)
		m.KeepText = true
		for piece := range slices.Chunk(rec.body, 7) {
			m.Feed(piece, 0)
		}
		r := m.Finish(EndClean)
		if rec.status != http.StatusOK {
			same(t, "outcome", r.Outcome, "http_error")
			same(t, "class", r.ErrorClass, map[string]string{"chat_error_context": ErrorContextLength}[name])
			return
		}
		got := digest{r.ID, r.Model, r.FinishReason, r.Usage.Prompt, r.Usage.Output, r.Usage.Cached, r.Events, map[int][4]string{}}
		for i, c := range r.Choices {
			texts := [4]string{1: c.Reasoning.Value}
			for _, part := range c.Parts {
				texts[0] += part.Text.Value
			}
			for _, call := range c.Calls {
				texts[2], texts[3] = texts[2]+call.Name, texts[3]+call.Arguments.Value
			}
			got.Texts[i] = texts
		}
		same(t, "reply", got, rec.decode(t))
		same(t, "outcome", r.Outcome, "ok")

		request := parse(t, rec.api, string(rec.request))
		same(t, "streamed", r.Streamed, request.Stream)
		same(t, "replies", len(r.Choices), request.Replies())
		request.CacheSalt = "" // Encode leaves it out
		same(t, "request, encoded and parsed", parse(t, rec.api, string(request.Encode())), request)
	})
}

// varying matches the ids, times and timing values that differ between two answers.
var varying = regexp.MustCompile(`("(?:id|created|\w+_ms|\w+_per_second)":)("[^"]*"|[\d.]+)`)

func TestFilteredStreamsEqualThoseOfRealServersThatWereNotAsked(t *testing.T) {
	for _, stem := range []string{"vllm/chat", "vllm/completions", "llamacpp/chat", "llamacpp/completions"} {
		body := func(suffix string) string {
			_, text, _ := strings.Cut(string(readFile(t, "../../testdata/wire/"+stem+suffix+".response.http")), "\r\n\r\n")
			return text
		}
		asked := body("_stream_usage")
		whole := filter(asked)
		same(t, stem, varying.ReplaceAllString(whole, "$1"), varying.ReplaceAllString(body("_stream"), "$1"))
		for _, pieces := range cuts(asked) {
			if filter(pieces...) != whole {
				t.Fatalf("%s differs when cut at %d", stem, len(pieces[0]))
			}
		}
	}
}

func TestFilterMovesTheTailOfEachRealUsageEventToTheEventBefore(t *testing.T) {
	usageEvent := regexp.MustCompile(`}\n\ndata: .*"choices":\[\].*_details":{[^}]*}}(.*)\n`)
	eachRecording(t, func(t *testing.T, _ string, rec recording) {
		same(t, "stream", filter(string(rec.body)), usageEvent.ReplaceAllString(string(rec.body), "$1\n"))
	})
}
