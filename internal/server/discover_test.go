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

func TestSGLangsCurrentPageComesBeforeTheDeprecatedOne(t *testing.T) {
	_, got := (&engine{owner: SGLang, pages: pages{"/server_info": `{"version":"new"}`, "/get_server_info": `{"version":"old"}`}}).start(t)
	if got.Version != "new" {
		t.Errorf("got %+v", got)
	}
}

func TestARouterIsAskedAboutEachModelWithoutLoadingIt(t *testing.T) {
	prober, info := (&engine{owner: LlamaCpp, pages: pages{
		"/props":                              `{"role":"router"}`,
		"/metrics":                            "400",
		"/metrics?autoload=false&model=a%26b": "llamacpp:requests_processing 0\n",
		"/metrics?autoload=false&model=c":     "llamacpp:requests_processing 0\n",
	}}).start(t)
	if seen := prober.Client.NewMonitor(t.Context(), nil, "a&b", "c").Result(0); !info.Router || len(seen.Endpoints) != 2 || len(seen.Notes) > 0 {
		t.Errorf("got %+v and %+v", info, seen)
	}
}
