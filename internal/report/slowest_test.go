package report

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/replay/result"
)

func streamed(id byte, sent, ttft, e2e float64, prompt, cached int) *result.Row {
	return &result.Row{
		ID: uuid.UUID{15: id}, Result: result.Completed, Stream: true, Scheduled: sent, Sent: &sent, TTFT: &ttft, E2E: &e2e, TPOT: new((e2e - ttft) / 10),
		PromptTokens: &prompt, CachedTokens: &cached, OutputTokens: new(11), ObservedCache: trace.Marker(&prompt, &cached),
	}
}

func slowestTables(rows ...*result.Row) (tables [][][]string) {
	table := rowtable.New(rows...)
	defer table.Close()
	s := evaluate.Summarize(table)
	for _, block := range slowestBlocks(&s, table) {
		tables = append(tables, block.Table)
	}
	return tables
}

func TestASlowRequestIsTracedToThePromptAheadOfIt(t *testing.T) {
	victim := streamed(1, 500, 2000, 2100, 100, 90)
	victim.Class, victim.Copy = "chat", 2
	ahead := streamed(2, 0, 1000, 1500, 50_000, 10_000) // half of its prefill is left, and it is open for half the wait
	decoding := streamed(3, 0, 10, 9000, 700, 0)
	later := streamed(4, 2500, 10, 20, 900, 0)
	otherRepeat := streamed(5, 500, 1500, 2000, 7000, 0)
	otherRepeat.Repeat = 1
	failed := streamed(6, 20_000, 60_000, 60_000, 1, 0)
	failed.Result = result.Failed

	tables := slowestTables(ahead, decoding, victim, later, otherRepeat, failed, &result.Row{Result: result.Skipped})
	want := []string{"1", "2 s", "100", "10", "11", "warm", "1.50", "20,000", "500ms", "chat", victim.ID.String() + ", copy 2"}
	if diff := cmp.Diff(want, tables[0][1]); diff != "" {
		t.Errorf("the slowest by TTFT (-want +got):\n%s", diff)
	}
	// It began to decode with 99% of the long prompt left, and saw both short ones.
	if got := tables[1][1]; got[10] != decoding.ID.String() || got[7] != "40,510" {
		t.Errorf("the slowest by TPOT is %q", got)
	}
}

func TestPrefillThatCannotBeKnownIsNotCalledZero(t *testing.T) {
	slow, unstreamed := streamed(1, 0, 1000, 1100, 100, 0), streamed(2, 0, 0, 500, 9000, 0)
	unstreamed.TTFT, unstreamed.TPOT = nil, nil
	if got := slowestTables(slow, unstreamed)[0][1][7]; got != "unknown" {
		t.Errorf("beside an unstreamed request: %q", got)
	}
	if got := slowestTables(slow, unstreamed, streamed(3, 0, 10, 20, 64, 0))[0][1][7]; got != "64+" {
		t.Errorf("beside both kinds: %q", got)
	}
}

func TestTheSlowestAreSetAgainstTheP99AndTheMedian(t *testing.T) {
	var rows []*result.Row
	for _, ms := range rand.New(rand.NewPCG(1, 2)).Perm(901) {
		rows = append(rows, streamed(0, 0, float64(ms), 1000, 10, 0))
	}
	var got []string
	for _, row := range slowestTables(rows...)[0][1:] {
		got = append(got, row[0]+": "+row[1])
	}
	if diff := cmp.Diff([]string{"1: 900 ms", "2: 899 ms", "3: 898 ms", "4: 897 ms", "5: 896 ms", "p99: 891 ms", "p50: 450 ms"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// Every chart is drawn, each marker's dots are scattered, and the server was sampled for a day.
func TestAMillionRequestsGiveAPageUnder2MB(t *testing.T) {
	if testing.Short() {
		t.Skip("takes several seconds")
	}
	const requests, seconds = 1_000_000, 86_400
	random := rand.New(rand.NewPCG(3, 4))
	rows := rowtable.New()
	defer rows.Close()
	for i := range requests {
		prompt, ttft := 1+random.IntN(100_000), 1+5000*random.Float64()
		row := streamed(byte(i), float64(i)*1000*seconds/requests, ttft, ttft+20_000*random.Float64(), prompt, random.IntN(prompt))
		row.Class, row.OutputTokens = string(rune('a'+i%20)), new(1+random.IntN(2000))
		row.RecordedPrompt, row.RecordedOutput, row.RecordedTTFT, row.RecordedE2E = row.PromptTokens, row.OutputTokens, new(2*ttft), new(2**row.E2E)
		if i%10 == 0 {
			row.CachedTokens, row.ObservedCache = nil, ""
		}
		rows.Append(row)
	}
	r := &result.Record{Valid: true, Summary: evaluate.Summarize(rows)}
	for at := range seconds {
		r.Server.Samples = append(r.Server.Samples, result.Sample{
			At: float64(at), Running: new(256 * random.Float64()), Waiting: new(256 * random.Float64()), KVUse: new(random.Float64()),
		})
	}
	d, err := Run(r, rows)
	var page strings.Builder
	if err != nil || d.HTML(&page) != nil {
		t.Fatal("cannot render it:", err)
	}
	charts := strings.Count(page.String(), "<svg")
	t.Logf("%d bytes, with %d charts", page.Len(), charts)
	if page.Len() >= 2e6 || charts < 12 || !strings.Contains(page.String(), "Slowest requests") {
		t.Error("the page is too large, or lacks a part")
	}
}
