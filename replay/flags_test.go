package replay

import (
	"cmp"
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/replayflag"
	"github.com/tokentape/tokentape/replay/result"
)

// A field without a row would have no flag, and shards would run with its default.
func TestEveryFieldOfConfigHasARowOrIsNoSetting(t *testing.T) {
	others := strings.Fields(`
		Traces Stdin Workload
		SaveReplies Plan Shard Shards StartAt StartIn
		Out Force Command Log LogWarning OnRow Excerpt Staging Varied Series`,
	) // by line: the input; flags that need code of their own; the caller's business
	var rows []string
	for f := range replayflag.All {
		rows = append(rows, strings.Fields(f.Field+" "+f.TimeField)...)
	}
	var fields []string
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Config]()) {
		if field.IsExported() && !field.Anonymous && !slices.Contains(others, field.Name) {
			fields = append(fields, field.Name)
		}
	}
	equal(t, "the fields that the table names", slices.Sorted(slices.Values(rows)), slices.Sorted(slices.Values(fields)))
}

// withSample sets a flag to some value of its type.
func withSample(cfg *Config, f replayflag.Flag) {
	value := reflect.ValueOf(f.In(cfg)).Elem()
	sample := cmp.Or(map[reflect.Kind]any{
		reflect.Bool: true, reflect.String: f.Name, reflect.Slice: []string{f.Name},
		reflect.Float64: 0.1, reflect.Uint64: uint64(math.MaxUint64),
	}[value.Kind()], any(1_000_000_001))
	value.Set(reflect.ValueOf(sample).Convert(value.Type()))
}

func TestAShardGetsEverySettingThatIsNotLocal(t *testing.T) {
	var cfg, shard Config
	for f := range replayflag.All {
		if !f.Is(replayflag.Local) {
			withSample(&cfg, f)
		} else if f.Key != "" && f.Name != "repeat" { // which shards refuse
			t.Errorf("--%s is in the contract, and shards may disagree on it", f.Name)
		}
		if f.Is(replayflag.Secret) && !f.Is(replayflag.Local) {
			t.Errorf("--%s is secret, and would be written to a plan", f.Name)
		}
	}
	cfg.Rate, cfg.Burstiness = math.Inf(1), math.Inf(1)
	if err := shard.takeSettings(replayflag.Encode(&cfg)); err != nil || !reflect.DeepEqual(shard, cfg) {
		t.Errorf("the plan turned %+v into %+v, with error %v", cfg, shard, err)
	}
}

// A setting that is missing from the contract lets compare take two different runs for the same.
func TestEverySettingIsInTheContractOrKnownToNeedNoKey(t *testing.T) {
	keyless := strings.Fields(`
		target model context-length block-size cache-tokens label question reset-cache slo
		skip-bad remote-media columns time-unit hash-block-size date-order decimal-mark nested-times api
		api-key ca-file header session-header wait-ready metrics replica-url fail-fast grace first-byte-timeout idle-timeout attach`,
	) // by line: recorded in another form; seen in the workload and the skips; no part of the requests' content or times
	for f := range replayflag.All {
		if (f.Key == "") != slices.Contains(keyless, f.Name) {
			t.Errorf("--%s must either have a Key or be listed here", f.Name)
		}
		if f.Key == "" {
			continue
		}
		contractOf := func(cfg *Config) string {
			var selection result.Selection
			replayflag.Record(cfg, replayflag.Selection, &selection)
			text := must(json.Marshal(object{"selection": selection, "load": cfg.declaredLoad()}))
			return gjson.GetBytes(text, f.Key).Raw
		}
		cfg := Config{Rate: 1}
		before := contractOf(&cfg)
		withSample(&cfg, f)
		if after := contractOf(&cfg); after == before {
			t.Errorf("--%s leaves %s at %q", f.Name, f.Key, before)
		}
	}
}

func TestASelectionKeepsTheKeysThatHaveNoField(t *testing.T) {
	var s result.Selection
	const text = `{"limit":3,"min_tokens":7}`
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		t.Fatal(err)
	}
	equal(t, "read", s, result.Selection{Limit: 3, Other: object{"min_tokens": 7.0}})
	equal(t, "written", string(must(json.Marshal(s))), text)
}
