package sim_test

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"github.com/tokentape/tokentape/internal/sim"
)

const (
	chatPath       = "/v1/chat/completions"
	textPath       = "/v1/completions"
	responsesPath  = "/v1/responses"
	messagesPath   = "/v1/messages"
	embeddingsPath = "/v1/embeddings"
	rerankPath     = "/v1/rerank"
	scorePath      = "/v1/score"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fields = map[string]any

type client struct {
	*testing.T
	sim  *sim.Server
	http *httptest.Server
	key  string
}

func start(t *testing.T, cfg sim.Config) *client {
	s := sim.New(cfg)
	c := &client{T: t, sim: s, http: httptest.NewServer(s), key: cfg.APIKey}
	t.Cleanup(c.http.Close)
	t.Cleanup(s.Close)
	return c
}

func encode(body any) string {
	if s, ok := body.(string); ok {
		return s
	}
	b, err := json.Marshal(body)
	if err != nil {
		panic(err)
	}
	return string(b)
}

// send is a GET if body is nil, and otherwise a POST.
func (c *client) send(ctx context.Context, path string, body any) (*http.Response, error) {
	method, payload := http.MethodGet, ""
	if body != nil {
		method, payload = http.MethodPost, encode(body)
	}
	req, err := http.NewRequestWithContext(ctx, method, c.http.URL+path, strings.NewReader(payload))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Authorization", "Bearer "+c.key)
	return c.http.Client().Do(req)
}

type answer struct {
	status      int
	contentType string
	body        string
}

func readAnswer(t *testing.T, resp *http.Response) answer {
	t.Helper()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return answer{resp.StatusCode, resp.Header.Get("Content-Type"), string(body)}
}

func (c *client) do(path string, body any) answer {
	c.Helper()
	ctx, cancel := context.WithTimeout(c.Context(), 30*time.Second)
	defer cancel()
	resp, err := c.send(ctx, path, body)
	if err != nil {
		c.Fatal(err)
	}
	defer resp.Body.Close()
	equal(c.T, path+" simulated header", resp.Header.Get("X-Tokentape-Simulated"), "true")
	return readAnswer(c.T, resp)
}

func (c *client) ok(path string, body any) gjson.Result {
	c.Helper()
	a := c.do(path, body)
	if a.status != http.StatusOK || !gjson.Valid(a.body) {
		c.Fatalf("%s: status %d: %s", path, a.status, a.body)
	}
	return gjson.Parse(a.body)
}

// events returns a stream's events, without the closing [DONE].
func events(t *testing.T, body string) []gjson.Result {
	t.Helper()
	body, done := strings.CutSuffix(body, "data: [DONE]\n\n")
	if !done {
		t.Fatalf("the stream does not end with [DONE]: %s", body)
	}
	var all []gjson.Result
	for event := range strings.SplitSeq(strings.TrimSuffix(body, "\n\n"), "\n\n") {
		data, found := strings.CutPrefix(event, "data: ")
		if !found || !gjson.Valid(data) {
			t.Fatalf("bad event %q", event)
		}
		all = append(all, gjson.Parse(data))
	}
	return all
}

// namedEvents reads a stream whose events are named after their types, and which has no [DONE].
func namedEvents(t *testing.T, body string) (all []gjson.Result) {
	t.Helper()
	for event := range strings.SplitSeq(strings.TrimSuffix(body, "\n\n"), "\n\n") {
		name, data, _ := strings.Cut(event, "\ndata: ")
		if !gjson.Valid(data) || name != "event: "+gjson.Get(data, "type").Str {
			t.Fatalf("bad event %q", event)
		}
		all = append(all, gjson.Parse(data))
	}
	return all
}

// hold starts a long completion and returns after its first token.
func (c *client) hold(prompt any) (hangUp func()) {
	c.Helper()
	//nolint:bodyclose // hangUp closes it
	resp, err := c.send(c.Context(), textPath, fields{"prompt": prompt, "stream": true, "ignore_eos": true, "max_tokens": 30000})
	if err != nil {
		c.Fatal(err)
	}
	if line, err := bufio.NewReader(resp.Body).ReadString('\n'); err != nil {
		c.Fatal(line, err)
	}
	return func() { resp.Body.Close() }
}

// cached sends a one-token completion and returns its cache hit.
func (c *client) cached(prompt any, salt ...string) int {
	c.Helper()
	body := fields{"prompt": prompt, "max_tokens": 1}
	for _, s := range salt {
		body["cache_salt"] = s
	}
	return number(c.T, c.ok(textPath, body), "usage.prompt_tokens_details.cached_tokens")
}

func families(t *testing.T, a answer) map[string]*dto.MetricFamily {
	t.Helper()
	equal(t, "metrics are text", strings.HasPrefix(a.contentType, "text/plain"), true)
	parser := expfmt.NewTextParser(model.LegacyValidation)
	all, err := parser.TextToMetricFamilies(strings.NewReader(a.body))
	if err != nil {
		t.Fatal(err)
	}
	return all
}

// metric sums a family's values, or a histogram's counts.
func (c *client) metric(name string) (sum float64) {
	c.Helper()
	family := families(c.T, c.do("/metrics", nil))["vllm:"+name]
	if family == nil {
		c.Fatalf("no metric %s", name)
	}
	for _, m := range family.Metric {
		sum += m.GetGauge().GetValue() + m.GetCounter().GetValue() + float64(m.GetHistogram().GetSampleCount())
	}
	return sum
}

func (c *client) await(metric string, want float64) {
	c.Helper()
	for deadline := time.Now().Add(30 * time.Second); c.metric(metric) != want; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("%s never reached %v", metric, want)
		}
	}
}

func number(t *testing.T, v gjson.Result, path string) int {
	t.Helper()
	if v.Get(path).Type != gjson.Number {
		t.Fatalf("no number at %s in %s", path, v.Raw)
	}
	return int(v.Get(path).Int())
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

// ids is a prompt of n tokens counting up from first.
func ids(first, n int) []int {
	prompt := make([]int, n)
	for i := range prompt {
		prompt[i] = first + i
	}
	return prompt
}

func user(text string) fields { return fields{"role": "user", "content": text} }

var weatherTools = []fields{{"type": "function", "function": fields{
	"name":       "get_weather",
	"parameters": fields{"type": "object", "properties": fields{"city": fields{"type": "string"}}},
}}}
