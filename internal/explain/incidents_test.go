package explain

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/schedule"
)

type records []*format.Record

func (r records) Len() int                         { return len(r) }
func (r records) At(i int) (*format.Record, error) { return r[i], nil }

// A team's requests arrive at random, with lengths that vary widely.
type team struct {
	name                         string
	rate, prompt, cached, output float64
}

// A site has one server that computes prompts in turn, and decodes more slowly the more replies are open.
type site struct {
	teams      []team
	busy       float64 // the share of its usual time that goes to prompts
	unstreamed bool
	// plant changes the teams for a while, and returns how many times slower the server is then.
	plant func(teams []team) (changed []team, slower float64)
}

const siteSeconds = 900

var (
	siteStart = time.Date(2026, 3, 31, 23, 55, 0, 0, time.UTC)
	teams     = []team{{"chat", 2, 1500, 0.85, 120}, {"agents", 1, 9000, 0.93, 200}, {"search", 0.5, 2500, 0.2, 60}}
)

func (s site) record(seed uint64) (all records, from, to float64) {
	random := rand.New(rand.NewPCG(seed, 4))
	from = 100 + 600*random.Float64()
	to = from + 45 + 45*random.Float64()
	spread := func(mean float64) int { return 2 + int(mean*math.Exp(0.6*random.NormFloat64()-0.18)) }
	var usual float64
	for _, t := range s.teams {
		usual += t.rate * t.prompt * (1 - t.cached)
	}
	slower := 1.0
	for _, stretch := range [][2]float64{{0, from}, {from, to}, {to, siteSeconds}} {
		current := slices.Clone(s.teams)
		if stretch[0] == from && s.plant != nil {
			current, slower = s.plant(current)
		}
		for _, t := range current {
			for at := stretch[0] + random.ExpFloat64()/t.rate; at < stretch[1]; at += random.ExpFloat64() / t.rate {
				prompt := spread(t.prompt)
				all = append(all, &format.Record{
					V: 2, ID: uuid.New(), Kind: "request", Clock: "utc", Arrival: siteStart.UnixMicro() + int64(at*1e6), API: "chat", Mode: "shape",
					BodyState: "absent", Class: t.name, Outcome: "ok", PromptTokens: &prompt, OutputTokens: new(spread(t.output)),
					CachedTokens: new(int(float64(prompt)*max(0, 1-(1-t.cached)*2*random.Float64())) / 16 * 16),
				})
			}
		}
	}
	slices.SortFunc(all, func(a, b *format.Record) int { return cmp.Compare(a.Arrival, b.Arrival) })
	var free float64
	var open []float64
	for _, r := range all {
		at, factor := float64(r.Arrival-siteStart.UnixMicro())/1e6, 1.0
		if from <= at && at < to {
			factor = slower
		}
		free = max(free, at) + factor*float64(*r.PromptTokens-*r.CachedTokens)*s.busy/usual
		ttft := free - at + factor*0.03*(1+random.ExpFloat64()/4)
		open = slices.DeleteFunc(open, func(end float64) bool { return end < at })
		whole := ttft + factor*float64(*r.OutputTokens)*0.01*(1+float64(min(len(open), 96))/20)
		open, r.E2EMillis = append(open, at+whole), new(1000*whole)
		if r.Stream = new(!s.unstreamed); !s.unstreamed {
			r.TTFTMillis = new(1000 * ttft)
		}
	}
	origin := float64(all[0].Arrival-siteStart.UnixMicro()) / 1e6
	return all, from - origin, to - origin
}

func changing(i int, change func(*team)) func([]team) ([]team, float64) {
	return func(teams []team) ([]team, float64) {
		change(&teams[i])
		return teams, 1
	}
}

func joining(t team) func([]team) ([]team, float64) {
	return func(teams []team) ([]team, float64) { return append(teams, t), 1 }
}

var moreTrials = flag.Int("trials", 10, "how many seeded traces to try for each kind of incident")

func TestPlantedIncidentsAreFoundWithTheirCause(t *testing.T) {
	slowServer := func(teams []team) ([]team, float64) { return teams, 5 }
	for name, c := range map[string]struct {
		site
		cause, class string
	}{
		"a team's burst":  {site{plant: changing(1, func(t *team) { t.rate *= 14 })}, Burst, "agents"},
		"a new team":      {site{plant: joining(team{"batch", 8, 1000, 0, 50})}, Burst, "batch"},
		"longer prompts":  {site{plant: changing(2, func(t *team) { t.prompt *= 9 })}, LongPrompts, "search"},
		"some long ones":  {site{plant: joining(team{"chat", 0.4, 22000, 0, 120})}, LongPrompts, "chat"},
		"one team's hits": {site{plant: changing(1, func(t *team) { t.cached = 0 })}, LostHits, "agents"},
		"everyone's hits": {site{teams: []team{{"a", 1, 4000, 0.9, 99}, {"b", 1, 4000, 0.9, 99}, {"c", 1, 4000, 0.9, 99}}, plant: func(teams []team) ([]team, float64) {
			for i := range teams {
				teams[i].cached = 0.2
			}
			return teams, 1
		}}, LostHits, ""},
		"longer replies":     {site{plant: changing(0, func(t *team) { t.output *= 20 })}, LongReplies, "chat"},
		"a slow server":      {site{plant: slowServer}, Server, ""},
		"slow and no stream": {site{plant: slowServer, unstreamed: true}, Server, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if c.busy = 0.25; c.teams == nil {
				c.teams = teams
			}
			var wrong []string
			trials := *moreTrials
			for seed := range uint64(trials) {
				all, from, to := c.record(seed)
				r := explained(t, must(workload.Load(t.Context(), all)), Options{})
				if len(r.Incidents) == 0 {
					wrong = append(wrong, "none")
					continue
				}
				in := r.Incidents[0]
				if class := *cmp.Or(in.Class, new("")); in.Cause != c.cause || class != c.class || in.FromSeconds > to || in.ToSeconds < from || in.FromSeconds < from-30 {
					wrong = append(wrong, fmt.Sprintf("%.0f to %.0f for %.0f to %.0f: %s", in.FromSeconds, in.ToSeconds, from, to, in.Summary))
				}
			}
			t.Logf("right in %d of %d", trials-len(wrong), trials)
			allowed := trials / 20
			if c.cause == LongReplies {
				allowed = trials / 4 // they slow the server for up to half of the trace, which leaves little to hold them against
			}
			if len(wrong) > allowed {
				t.Error(strings.Join(wrong, "\n"))
			}
		})
	}
}

func TestSteadyTrafficHasNoIncident(t *testing.T) {
	for _, s := range []site{{busy: 0.1}, {busy: 0.25}, {busy: 0.5}, {busy: 0.7}, {busy: 0.5, unstreamed: true}} {
		t.Run(fmt.Sprint(s.busy, s.unstreamed), func(t *testing.T) {
			t.Parallel()
			s.teams = teams
			var wrong []string
			trials := *moreTrials
			for seed := range uint64(trials) {
				all, _, _ := s.record(seed)
				if r := explained(t, must(workload.Load(t.Context(), all)), Options{}); len(r.Incidents) > 0 || !r.IncidentsSought {
					wrong = append(wrong, r.Incidents[0].how()+": "+r.Incidents[0].Summary)
				}
			}
			t.Logf("none in %d of %d", trials-len(wrong), trials)
			if len(wrong) > trials/20 {
				t.Error(strings.Join(wrong, "\n"))
			}
		})
	}
}

func TestAnIncidentsCommandSelectsItsRequests(t *testing.T) {
	all, _, _ := site{teams: teams, busy: 0.25, plant: changing(1, func(t *team) { t.rate *= 14 })}.record(1)
	for _, clock := range []string{"utc", "relative"} {
		for _, r := range all {
			r.Clock = clock
		}
		w := must(workload.Load(t.Context(), all))
		in := explained(t, w, Options{Replay: "tokentape replay t"}).Incidents[0]
		words := strings.Fields(in.Command)
		filter := schedule.Filter{FromTime: words[4], ToTime: words[6]}
		if clock != "utc" {
			filter = schedule.Filter{From: must(time.ParseDuration(words[4])), To: must(time.ParseDuration(words[6]))}
		}
		chosen := must(schedule.Select(w, filter, 0))
		since := func(i int) float64 { return (w.Request(i).Arrival - w.Request(0).Arrival).Seconds() }
		if since(chosen[0]) > in.FromSeconds || since(chosen[len(chosen)-1]) < in.ToSeconds || len(chosen) > in.Requests*3/2 {
			t.Errorf("%s selects %d requests, for the %d from %v to %v", in.Command, len(chosen), in.Requests, in.FromSeconds, in.ToSeconds)
		}
	}
}

func TestASelectionHidesNeitherAnIncidentNorItsCause(t *testing.T) {
	all, from, to := site{teams: teams, busy: 0.25, plant: changing(1, func(t *team) { t.rate *= 14 })}.record(1)
	w := must(workload.Load(t.Context(), all))
	for _, c := range []struct {
		filter schedule.Filter
		want   int
	}{
		{schedule.Filter{OnlyClasses: []string{"chat"}}, 1},
		{schedule.Filter{From: seconds(from + 20), To: seconds(to)}, 1},
		{schedule.Filter{To: seconds(from - 30)}, 0},
	} {
		found := explained(t, w, Options{Requests: must(schedule.Select(w, c.filter, 0))}).Incidents
		if len(found) != c.want || c.want > 0 && (found[0].Cause != Burst || *found[0].Class != "agents") {
			t.Errorf("%+v: %+v", c.filter, found)
		}
	}
}

func TestWithoutCachedCountsLostHitsAreNotRuledOut(t *testing.T) {
	all, _, _ := site{teams: teams, busy: 0.25, plant: changing(1, func(t *team) { t.cached = 0 })}.record(1)
	for _, r := range all {
		r.CachedTokens = nil
	}
	if in := explained(t, must(workload.Load(t.Context(), all)), Options{}).Incidents[0]; !strings.Contains(in.Summary, "or at lost hits") {
		t.Error(in.Summary)
	}
}
