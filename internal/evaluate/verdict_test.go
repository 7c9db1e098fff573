package evaluate

import (
	"testing"

	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/evaluate/rowtest"
	"github.com/tokentape/tokentape/replay/result"
)

func TestTheServersCountersInvalidateARunOnlyForItsOwnHits(t *testing.T) {
	row := rowtest.Completed(1)
	row.CachedTokens, row.PlannedPrompt, row.AllowedCached = nil, 100, new(32)
	for counters, valid := range map[result.CacheCounters]bool{
		{HitTokens: 32, QueriedTokens: 100}:   true,
		{HitTokens: 96, QueriedTokens: 100}:   false,
		{HitTokens: 900, QueriedTokens: 1100}: true, // another client's traffic could hold them
	} {
		if r := Run(result.Contract{}, rowtable.New(row), nil, Evidence{Server: result.Server{
			PrefixHits: new(float64(counters.HitTokens)), PrefixQueries: new(float64(counters.QueriedTokens)),
		}}); r.Valid != valid {
			t.Errorf("%+v: valid is %v: %q", counters, r.Valid, r.InvalidReasons)
		}
	}
}
