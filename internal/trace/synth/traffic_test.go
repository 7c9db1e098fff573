package synth

import (
	"strings"
	"testing"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/workload"
)

func counts(text string) Distribution { return must(ParseCounts(text, 0)) }

func (r *records) add(record *format.Record) error {
	*r = append(*r, record)
	return nil
}

func (r records) load(t *testing.T) *workload.Workload { return must(workload.Load(t.Context(), r)) }

func written(t *testing.T, traffic Traffic) (all records) {
	t.Helper()
	if err := traffic.Write(all.add); err != nil {
		t.Fatal(err)
	}
	return all
}

func chats(requests int) Traffic {
	return Traffic{
		API: api.Chat, Requests: requests, Rate: 2, Turns: counts("1-5"), Context: counts("p50=800,p95=2000,min=400"),
		MaxTokens: counts("20-180"), SharedPrefix: counts("128:75%,320:25%"), ThinkTime: new(must(ParseTimes("exponential:10s"))),
	}
}

func TestTrafficFollowsItsDistributions(t *testing.T) {
	w := written(t, chats(6000)).load(t)
	var first, replies, gaps stats.Sample
	var last *workload.Request
	for r := range w.All() {
		if last != nil && r.Arrival < last.Arrival {
			t.Fatalf("request %d is out of order", r.Index)
		}
		last, replies = r, append(replies, float64(r.OutputTokens))
		if r.Parent == workload.None {
			first = append(first, float64(r.PromptTokens))
			continue
		}
		parent := w.Request(r.Parent)
		gaps = append(gaps, (r.Arrival - parent.Arrival).Seconds())
		if r.PromptTokens != parent.PromptTokens+parent.OutputTokens+FollowUpTokens || !r.TakesFreshReply() {
			t.Fatalf("request %d does not send its parent's reply back", r.Index)
		}
	}
	near(t, "requests", float64(w.Len()), 6000, 0)
	near(t, "first turns", float64(len(first)), float64(w.Sessions), 0)
	near(t, "turns", 6000/float64(w.Sessions), 3, 0.1)
	near(t, "rate", 6000/last.Arrival.Seconds(), 2, 0.1)
	near(t, "first prompt p50", *first.Describe().P50, 800, 40)
	near(t, "first prompt p95", *first.Describe().P95, 2000, 150)
	near(t, "reply p95", *replies.Describe().P95, 172, 3)
	near(t, "think time p50", *gaps.Describe().P50, 6.93, 0.5)
}

func TestEachSessionOpensWithOneOfThePrefixes(t *testing.T) {
	for _, c := range []struct {
		lengths  string
		prefixes int
		api      *api.API
		want     map[int]float64 // the share of requests that reuse so many tokens
		fresh    int
	}{
		{"128:75%,320:25%", 0, api.Chat, map[int]float64{128: 0.75, 320: 0.25}, 2},
		{"100", 5, api.Completions, map[int]float64{100: 1}, 5},
		{"100-500", 2, api.Chat, map[int]float64{200: 0.5, 400: 0.5}, 2},
	} {
		traffic := chats(1000)
		traffic.Turns, traffic.Context, traffic.SharedPrefix, traffic.Prefixes = Fixed(1), Fixed(600), counts(c.lengths), c.prefixes
		traffic.API = c.api
		got := map[int]float64{}
		written(t, traffic).load(t).EachReuse(func(_, reused, _ int) { got[reused]++ })
		near(t, c.lengths+": requests with a new prefix", got[0], float64(c.fresh), 0)
		for tokens, share := range c.want {
			near(t, c.lengths+": a prefix's share", got[tokens]/1000, share, 0.05)
		}
	}
}

func TestATailThatNoModelHoldsIsRefused(t *testing.T) {
	traffic := chats(50)
	traffic.MaxTokens, traffic.Context = Fixed(1), Fixed(MaxTokens+1)
	err := traffic.Write(func(*format.Record) error { return nil })
	if err == nil || !strings.Contains(err.Error(), "max=") {
		t.Errorf("got %v", err)
	}
}
