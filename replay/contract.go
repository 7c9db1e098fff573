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
	"github.com/tokentape/tokentape/internal/replayflag"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/plan"
	"github.com/tokentape/tokentape/replay/result"
)

func (r *run) contract() result.Contract {
	return result.Contract{
		Question:   r.cfg.Question,
		Workload:   r.workloadContract(),
		Deployment: r.deploymentContract(),
		Load:       r.loadContract(),
		Output:     result.Output{Dir: r.cfg.Out, Started: r.started.UTC(), Command: r.cfg.command()},
	}
}

func (s *selection) workloadContract() result.Workload {
	w := result.Workload{Hash: s.workload.Hash, Records: s.workload.Len(), Dropped: s.workload.Dropped}
	replayflag.Record(&s.cfg, replayflag.Selection, &w.Selection)
	w.Selection.From, w.Selection.To = s.schedule.From.Seconds(), s.schedule.To.Seconds() // --peak chooses them
	for item := range s.schedule.All() {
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

func (r *run) deploymentContract() result.Deployment {
	t := r.target
	d := result.Deployment{
		Target: t.client.Endpoint.String(), Simulated: t.info.Simulated,
		Engine: known(t.info.Engine), Version: known(t.info.Version),
		ContextLength: known(t.ShortestContext()), BlockSize: known(t.BlockSize), CacheTokens: known(t.CacheTokens),
	}
	d.CacheSettings, _ = t.monitor.CacheSettings()
	d.Labels = map[string]string{}
	for name, value := range r.cfg.Labels {
		d.Labels[rundir.LabelKey(name)] = rundir.ScrubLabel(name, r.cfg.scrubKey(value))
	}
	d.Series = r.cfg.Series
	for _, name := range r.cfg.Varied {
		d.Varied = include(d.Varied, rundir.LabelKey(name))
	}
	d.MissingLabels = rundir.MissingLabels(d.Labels)
	for _, model := range t.Models {
		d.Models = include(d.Models, model.Name)
	}
	return d
}

// command leaves out the credentials of labels, which a library's caller may have put there.
func (c *Config) command() string {
	command := c.Command
	for name, value := range c.Labels {
		scrubbed := rundir.ScrubLabel(name, value)
		command = strings.ReplaceAll(command, name+"="+value, name+"="+scrubbed)
		command = strings.ReplaceAll(command, name+"="+inQuotes(value), name+"="+inQuotes(scrubbed))
	}
	return c.scrubKey(command)
}

func inQuotes(text string) string { return strings.ReplaceAll(text, "'", `'\''`) }

// Shorter keys and header values are ordinary words.
const minSecretLength = 8

func (c *Config) scrubKey(text string) string {
	secrets := []string{c.APIKey}
	for _, values := range c.Header {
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

// declaredLoad is the load's contract as far as the settings decide it.
func (c *Config) declaredLoad() result.Load {
	l := result.Load{Arrivals: result.ArrivalsRecorded, Users: 1, Greedy: c.SaveReplies != nil}
	replayflag.Record(c, replayflag.Load, &l)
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
		l.Burstiness = "inf"
		if !math.IsInf(c.Burstiness, 1) {
			l.Burstiness = strconv.FormatFloat(cmp.Or(c.Burstiness, 1), 'g', -1, 64)
		}
	}
	if c.Cache == plan.CacheKeep {
		l.Salting = "none"
	}
	return l
}

func (r *run) loadContract() result.Load {
	l := r.cfg.declaredLoad()
	l.Reset, l.Primed = r.reset, r.primed
	if r.cfg.Cache == plan.CacheKeep {
		return l
	}
	l.Salt, l.Salting = fmt.Sprintf("%016x", r.plan.Salt), "filler"
	if r.anyRequest(true, func(q *workload.Request) bool { return q.Text }) {
		l.Salting = string(r.target.Salting)
	}
	return l
}

// describeLoad is for the line that announces the measurement.
func (r *run) describeLoad(requests int) string {
	count, span := wording.Some(requests, "request"), r.schedule.Due(r.schedule.Len()-1)
	switch limit := r.cfg.Duration; {
	case r.schedule.Endless:
		count += ", again and again for " + limit.String()
	case limit > 0 && span > limit:
		count = fmt.Sprintf("%s of %s over %s", wording.Count(r.schedule.FirstAfter(limit)), count, limit)
	case span >= time.Second:
		count += " over " + span.Round(time.Second).String()
	}
	if r.untimed {
		count += " that have no arrival times (--concurrency or --rate sends more at once)"
	}
	return count + ": " + evaluate.DescribeLoad(r.loadContract(), r.workloadContract())
}
