package explain

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
)

// Incident is a period that was much slower than the rest.
type Incident struct {
	// From and To are written as --from and --to take them: with a date, if the trace has one.
	From string `json:"from"`
	To   string `json:"to"`
	// The same in seconds after the trace's first request.
	FromSeconds float64 `json:"from_s"`
	ToSeconds   float64 `json:"to_s"`

	Cause string `json:"cause"`
	// Class is the one that caused it, if one did.
	Class    *string `json:"class"`
	Requests int     `json:"requests"`
	Failed   int     `json:"failed"`
	// Slowdown is how many times its usual wait, or pace, the median request had, of the classes that were slow.
	Slowdown *float64 `json:"slowdown"`
	Summary  string   `json:"summary"`
	Command  string   `json:"command"`

	start, end *time.Time
	cost       float64 // milliseconds of waiting, over all its requests
}

const maxIncidents = 20

func (r *Result) addIncidents(w *workload.Workload, o Options, modelledHits []int32) {
	r.Incidents = []Incident{}
	if w.Len() == 0 || w.Clock == trace.ClockNone {
		return
	}
	all, classes := arrivalsOf(w, o.Served, modelledHits)
	timed := 0
	for _, a := range all {
		if a.millis[wait] > 0 {
			timed++
		}
	}
	if r.IncidentsSought = timed >= leastRequestsSought && all[0].at < all[len(all)-1].at; !r.IncidentsSought {
		return
	}
	periods := slowPeriods(all, len(classes))
	isSelected := func(a arrival) bool {
		_, found := slices.BinarySearch(o.Requests, int(a.index))
		return found || o.Requests == nil
	}
	var order []int
	measured := make([]Incident, len(periods))
	for i, p := range periods {
		if slices.ContainsFunc(between(all, p.from, p.to), isSelected) {
			measured[i] = measureIncident(all, p)
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(measured[b].cost, measured[a].cost) })
	if len(order) > maxIncidents {
		r.Warnings = append(r.Warnings, fmt.Sprintf("these are the worst %d of %d incidents; --from and --to show the others", maxIncidents, len(order)))
	}
	origin := w.Request(0).Arrival
	paused := func(from, to float64) float64 {
		return w.Pauses.Within(origin+seconds(from), origin+seconds(to)).Seconds()
	}
	for _, i := range order[:min(len(order), maxIncidents)] {
		incident, usual := measured[i], calm(all, periods[i], periods, paused)
		begins := incident.diagnose(all, periods[i], &usual, classes)
		if incident.Cause == Server && r.Basis == Modelled {
			incident.Summary += ", or at lost hits, which a trace without cached counts hides"
		} else if r.Basis == Modelled && incident.Cause != Burst {
			incident.Summary += " (the hits are modelled)"
		}
		incident.place(w, periods[i], begins, o.Replay)
		r.Incidents = append(r.Incidents, incident)
	}
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func measureIncident(all []arrival, p period) (in Incident) {
	var factors [measures]stats.Sample
	for _, a := range between(all, p.from, p.to) {
		in.Requests++
		if a.failed {
			in.Failed, in.cost = in.Failed+1, in.cost+failureFactor*leastDelay[wait]
		}
		for measure, tokens := range [measures]int32{1, a.output} {
			if ms := a.millis[measure]; ms > 0 && (p.class < 0 || a.class == p.class) {
				factors[measure] = append(factors[measure], float64(ms/a.usual[measure]))
				in.cost += float64((ms - a.usual[measure]) * float32(tokens))
			}
		}
	}
	for _, s := range factors {
		if len(s) > 0 && (in.Slowdown == nil || median(s) > *in.Slowdown) {
			in.Slowdown = new(median(s))
		}
	}
	return in
}

var causeWords = map[string]string{
	Burst: "a burst", LongPrompts: "long cold prompts", LostHits: "lost cache hits", LongReplies: "long replies",
}

// diagnose finds the cause, and returns when it began.
func (in *Incident) diagnose(all []arrival, p period, usual *traffic, classes []string) (begins float64) {
	var found surge
	if usual.seconds > 0 {
		found = findSurge(all, p, usual)
	}
	if found.share == 0 {
		in.Cause, in.Summary = Server, "nothing in the recorded traffic changed, which points at the server, or at traffic that did not pass the proxy"
		return p.from
	}
	var figures, from string
	in.Cause, figures = found.describe(usual)
	if found.class >= 0 && classes[found.class] != "" {
		in.Class, from = &classes[found.class], " of "+classes[found.class]
	}
	in.Summary = fmt.Sprintf("likely %s%s: %s around it", causeWords[in.Cause], from, figures)
	return min(p.from, found.from)
}

// place gives the incident its times, widened to whole seconds, and the command that replays it from where its cause begins.
func (in *Incident) place(w *workload.Workload, p period, begins float64, replay string) {
	origin, unit := w.Request(0).Arrival, time.Second
	if p.to-p.from < 10 {
		unit = 100 * time.Millisecond
	}
	write := func(at float64, later time.Duration) (string, *time.Time) {
		offset := time.Duration(math.Round(at*1e6))*time.Microsecond + later
		if date := w.Date(origin + offset); date != nil {
			return date.Truncate(unit).Format(time.RFC3339Nano), new(date.Truncate(unit))
		}
		return offset.Truncate(unit).String(), nil
	}
	in.FromSeconds, in.ToSeconds = p.from, p.to
	in.From, in.start = write(p.from, 0)
	in.To, in.end = write(p.to, unit)
	first, _ := write(begins, 0)
	in.Command = fmt.Sprintf("%s --from %s --to %s --cache warm --target URL", replay, first, in.To)
}

// when is the period for people.
func (in *Incident) when() string {
	if in.start == nil {
		return in.From + " to " + in.To
	}
	const clock = "15:04:05.9"
	return in.start.Format(time.DateOnly+" "+clock) + " to " + in.end.Format(clock) + " UTC"
}

// how says how bad it was.
func (in *Incident) how() string {
	text := words.Some(in.Requests, "request")
	if in.Slowdown != nil && *in.Slowdown >= 1.5 {
		decimals := 0
		if *in.Slowdown < 10 {
			decimals = 1
		}
		text += fmt.Sprintf(", %.*f times slower than usual", decimals, *in.Slowdown)
	}
	if in.Failed > 0 {
		text += ", " + words.Count(in.Failed) + " failed"
	}
	return text
}
