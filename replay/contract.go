package replay

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/evaluate"
	wording "github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/replay/result"
)

func (r *replayer) contract() result.Contract {
	return result.Contract{
		Question:   r.cfg.Question,
		Workload:   r.workloadContract(),
		Deployment: r.deploymentContract(),
		Load:       r.loadContract(),
		Output:     result.Output{Dir: r.cfg.Out, Started: r.started.UTC(), Command: r.command()},
	}
}

func (r *replayer) workloadContract() result.Workload {
	c := &r.cfg
	w := result.Workload{
		Hash: r.plan.Hash, Records: r.plan.Len(), Dropped: r.plan.Dropped,
		Selection: result.Selection{
			Models: c.OnlyModels, APIs: c.OnlyAPIs, Classes: c.OnlyClasses, Sources: c.OnlySources,
			From: r.schedule.From.Seconds(), To: r.schedule.To.Seconds(), Peak: c.Peak.Seconds(), PeakBy: c.PeakBy,
			Sample: c.Sample, Replicas: c.Replicas, MaxGap: c.MaxGap.Seconds(),
			Limit: c.Limit, Duration: c.Duration.Seconds(), Loop: c.Loop, TooLong: c.TooLong, ScaleLengths: c.ScaleLengths,
		},
	}
	for item := range r.schedule.All() {
		if item.Skip != "" {
			continue
		}
		w.Modes, w.APIs = include(w.Modes, item.Mode), include(w.APIs, item.API.Name)
	}
	return w
}

// include adds a value to a sorted set.
func include(set []string, value string) []string {
	if i, found := slices.BinarySearch(set, value); !found {
		return slices.Insert(set, i, value)
	}
	return set
}

func (r *replayer) deploymentContract() result.Deployment {
	t := r.target
	d := result.Deployment{
		Target: t.client.Endpoint.String(), Simulated: t.info.Simulated,
		Engine: known(t.info.Engine), Version: known(t.info.Version),
		ContextLength: known(r.contextLength()), BlockSize: known(t.block),
	}
	d.CacheSettings, _ = t.monitor.CacheSettings()
	d.Labels = map[string]string{}
	for name, value := range r.cfg.Labels {
		if rundir.IsSecretLabel(name) {
			value = rundir.Redacted
		}
		d.Labels[rundir.LabelKey(name)] = r.scrub(value)
	}
	d.MissingLabels = rundir.MissingLabels(d.Labels)
	for _, model := range t.models {
		d.Models = include(d.Models, model.Name)
	}
	return d
}

// scrub takes credentials out of a label, which is often a pasted command line.
func (r *replayer) scrub(label string) string { return rundir.Scrub(r.scrubKey(label)) }

// command leaves out the value of a label such as hf_token, however it was quoted.
func (r *replayer) command() string {
	command := r.cfg.Command
	for name, value := range r.cfg.Labels {
		if rundir.IsSecretLabel(name) {
			command = strings.ReplaceAll(command, "="+strings.ReplaceAll(rundir.Scrub(value), "'", `'\''`), "="+rundir.Redacted)
		}
	}
	return r.scrubKey(command)
}

// Shorter keys and header values are ordinary words.
const minSecretLength = 8

func (r *replayer) scrubKey(text string) string {
	secrets := []string{r.cfg.APIKey}
	for _, values := range r.cfg.Header {
		for _, value := range values {
			secrets = append(secrets, value, strings.TrimPrefix(value, "Bearer "))
		}
	}
	for _, secret := range secrets {
		if len(secret) >= minSecretLength {
			text = strings.ReplaceAll(text, secret, rundir.Redacted)
		}
	}
	return text
}

// known turns a zero value into null.
func known[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}

// contextLength is the shortest among the models in use, or zero if none is known.
func (r *replayer) contextLength() (shortest int) {
	for _, model := range r.target.models {
		if model.Context > 0 {
			shortest = min(cmp.Or(shortest, model.Context), model.Context)
		}
	}
	return shortest
}

func (r *replayer) loadContract() result.Load {
	c := &r.cfg
	l := result.Load{
		Arrivals: result.ArrivalsRecorded, Speed: c.Speed, Pacing: c.Pacing,
		RampUpStrategy: c.RampUpStrategy, RampUpStart: c.RampUpStartRPS, RampUpEnd: c.RampUpEndRPS,
		Concurrency: c.Concurrency, MaxConcurrency: c.MaxConcurrency, MaxErrorRate: c.MaxErrorRate, Users: cmp.Or(c.Users, 1),
		Cache: c.Cache, SessionMode: c.SessionMode, Reset: r.reset, Primed: r.primed,
		OutputLength: c.OutputLength, History: c.History, Greedy: c.SaveReplies != nil, Warmup: c.Warmup, Repeats: c.Repeat, Seed: c.Seed,
	}
	switch {
	case c.Concurrency > 0:
		l.Arrivals = result.ArrivalsClosed
	case math.IsInf(c.Rate, 1):
		l.Arrivals = result.ArrivalsAtOnce
	case c.Rate > 0:
		l.Arrivals, l.Rate = result.ArrivalsRate, c.Rate
	case c.RampUpStrategy != "":
		l.Arrivals = result.ArrivalsRamp
	}
	if l.Arrivals == result.ArrivalsRate || l.Arrivals == result.ArrivalsRamp {
		if l.Burstiness = "inf"; !math.IsInf(c.Burstiness, 1) {
			l.Burstiness = strconv.FormatFloat(cmp.Or(c.Burstiness, 1), 'g', -1, 64)
		}
	}

	switch {
	case c.Cache == cacheKeep:
		l.Salting = "none"
	case r.target != nil: // a dry run cannot tell
		l.Salt, l.Salting = fmt.Sprintf("%016x", r.salt), "filler"
		if r.anyRequest(true, func(q *workload.Request) bool { return q.Text }) {
			l.Salting = string(r.target.salting)
		}
	}
	return l
}

// describeLoad is for the line that announces the measurement.
func (r *replayer) describeLoad(requests int) string {
	count, span := wording.Some(requests, "request"), r.schedule.Due(r.schedule.Len()-1)
	switch limit := r.cfg.Duration; {
	case r.schedule.Endless:
		count += ", again and again for " + limit.String()
	case limit > 0 && span > limit:
		count = fmt.Sprintf("%s of %s over %s", wording.Count(r.firstAfter(limit)), count, limit)
	case span >= time.Second:
		count += " over " + span.Round(time.Second).String()
	}
	if r.untimed {
		count += " that have no arrival times (--concurrency or --rate sends more at once)"
	}
	return count + ": " + evaluate.DescribeLoad(r.loadContract(), r.workloadContract())
}
