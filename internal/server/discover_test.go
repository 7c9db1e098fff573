package server

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestEachEngineTellsAboutItselfOnItsOwnPages(t *testing.T) {
	all := pages{
		"/version":         `{"version":"v"}`,
		"/get_server_info": `{"version":"s","page_size":64}`,
		"/props":           `{"build_info":"l","total_slots":4,"default_generation_settings":{"n_ctx":2048}}`,
	}
	for _, want := range []*Info{
		{Engine: VLLM, Version: "v", Models: []Model{{"m", 0}}},
		{Engine: SGLang, Version: "s", BlockSize: 64, Models: []Model{{"m", 0}}},
		{Engine: LlamaCpp, Version: "l", BlockSize: 1, Slots: 4, Models: []Model{{"m", 2048}}},
	} {
		_, got := (&engine{owner: want.Engine, pages: all}).start(t)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", want.Engine, diff)
		}
	}
}

func TestCountersAddUpOverEnginesAndAreUnknownIfAbsent(t *testing.T) {
	for page, want := range map[string]*float64{
		"vllm:prefix_cache_hits_total{engine=\"0\"} 5\nvllm:prefix_cache_hits_total{engine=\"1\"} 7\n": new(12.0),
		"sglang:cached_tokens_total 0\n": new(0.0),
		"other 1\n":                      nil,
		`[{"not":"prometheus"}]`:         nil,
	} {
		if diff := cmp.Diff(want, parseMetrics([]byte(page)).cacheHits()); diff != "" {
			t.Errorf("%q (-want +got):\n%s", page, diff)
		}
	}
}

func TestASaltThatIsIgnoredDoesNotPassTheProbe(t *testing.T) {
	prober, _ := (&engine{}).start(t)
	if got, err := prober.Cache(t.Context()); err != nil || got != (Cache{Hits: true, ToTheToken: true}) {
		t.Errorf("got %+v, %v", got, err)
	}
}
