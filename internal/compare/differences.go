package compare

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/replayflag"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/replay/result"
)

// Difference is something other than the results in which the two sides differ.
type Difference struct {
	Name     string `json:"name"` // as --expect-change takes it
	Base     string `json:"base"`
	New      string `json:"new"`
	Expected bool   `json:"expected"`
}

// Invalid names the difference that an invalid run is. It cannot be declared.
const Invalid = "invalid"

const (
	// The size of vLLM's cache varies a little from one start to the next.
	cacheSizeTolerance = 0.02
	// A recording declares no cache state, so its hits stand for one.
	cachedShareTolerance = 0.05
)

func (r *Result) findDifferences(base, next *Side, expected []string) {
	r.Differences = []Difference{}
	switch a, b := base.Record.Contract, next.Record.Contract; {
	case base.recorded && next.recorded:
		r.differ(recordedFacts(a), recordedFacts(b))
		// Two traces cannot but differ in it.
		r.expect(func(name string) bool { return name == "workload" })
	case base.recorded:
		r.differ(againstRecording(base, next))
	case next.recorded:
		recorded, replayed := againstRecording(next, base)
		r.differ(replayed, recorded)
	default:
		declaredA, declaredB := declared(a), declared(b)
		// A label from a log that only one side attached is unknown on the other, and not absent.
		for _, name := range slices.Concat(a.Deployment.FromLog, b.Deployment.FromLog) {
			if declaredA[name] == "" || declaredB[name] == "" {
				delete(declaredA, name)
				delete(declaredB, name)
			}
		}
		r.differ(declaredA, declaredB)
		r.differWhereKnown(told(a.Deployment), told(b.Deployment))
		sweep, sentA, sentB := sweptApart(a.Deployment, b.Deployment), sent(a), sent(b)
		r.expect(func(name string) bool { return (sweep || name == priceLabel) && sentA[name] == sentB[name] })
	}
	if base.recorded || next.recorded {
		r.notef("a trace says nothing of its deployment but the model; its times were taken at the proxy, and its TPOT is worked out from them")
	}

	for _, name := range expected {
		name := rundir.LabelKey(name)
		if !r.expect(func(other string) bool { return other == name }) {
			r.notef("%s was declared as a change, but the two sides do not record a difference in it", name)
		}
	}
	if !base.Record.Valid || !next.Record.Valid {
		why := func(s *Side) string { return cmp.Or(strings.Join(s.Record.InvalidReasons, "; "), "valid") }
		r.Differences = append(r.Differences, Difference{Name: Invalid, Base: why(base), New: why(next)})
	}
	r.Exploratory = slices.ContainsFunc(r.Differences, func(d Difference) bool { return !d.Expected })
}

// expect marks the differences with some names, and reports whether there were any.
func (r *Result) expect(named func(string) bool) (found bool) {
	for i, d := range r.Differences {
		if named(d.Name) {
			r.Differences[i].Expected, found = true, true
		}
	}
	return found
}

// sweptApart reports whether two deployments differ in a setting that one sweep varied
// for both. Whatever else differs between them then follows from it.
func sweptApart(a, b result.Deployment) bool {
	return a.Series == b.Series && slices.ContainsFunc(a.Varied, func(name string) bool {
		return slices.Contains(b.Varied, name) && a.Labels[name] != b.Labels[name]
	})
}

// sent is the workload and the load.
func sent(c result.Contract) map[string]string {
	facts := map[string]string{"workload": c.Workload.Hash, "api": strings.Join(c.Workload.APIs, ", ")}
	for _, part := range []any{c.Workload.Selection, c.Load} {
		text, _ := json.Marshal(part) // of plain fields
		for name, value := range gjson.ParseBytes(text).Map() {
			facts[strings.TrimSuffix(name, "_s")] = value.String()
		}
	}
	// These differ by design, or follow from the rest.
	for _, name := range []string{"salt", "salting", "primed"} {
		delete(facts, name)
	}
	for f := range replayflag.All {
		if f.Is(replayflag.Incidental) {
			delete(facts, f.Difference())
		}
	}
	facts["reset"] = strconv.FormatBool(c.Load.Reset != "")
	return facts
}

// declared is what the user chose: there, absence is a value too.
func declared(c result.Contract) map[string]string {
	facts := sent(c)
	for name, value := range c.Deployment.Labels {
		if own, taken := facts[name]; taken {
			value = own + ", " + value
		}
		facts[name] = value
	}
	return facts
}

// told is what the server said. A gateway hides most of it, so absence is no value.
func told(d result.Deployment) map[string]string {
	facts := map[string]string{"model": strings.Join(d.Models, ", "), "simulated": strconv.FormatBool(d.Simulated)}
	maps.Copy(facts, d.CacheSettings)
	for name, value := range map[string]*string{"engine": d.Engine, "version": d.Version} {
		if value != nil {
			facts[name] = *value
		}
	}
	for name, value := range map[string]*int{"context_length": d.ContextLength, "block_size": d.BlockSize} {
		if value != nil {
			facts[name] = strconv.Itoa(*value)
		}
	}
	return facts
}

func (r *Result) differ(base, next map[string]string) {
	all := maps.Clone(base)
	maps.Copy(all, next)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if base[name] != next[name] {
			r.Differences = append(r.Differences, Difference{Name: name, Base: cmp.Or(base[name], "not set"), New: cmp.Or(next[name], "not set")})
		}
	}
}

func (r *Result) differWhereKnown(base, next map[string]string) {
	var oneSided []string
	for _, sides := range [][2]map[string]string{{base, next}, {next, base}} {
		for name := range sides[0] {
			if _, known := sides[1][name]; !known {
				oneSided = append(oneSided, name)
				delete(sides[0], name)
			}
		}
	}
	if slices.Sort(oneSided); len(oneSided) > 0 {
		r.notef("only one side's server told its %s", strings.Join(oneSided, ", "))
	}
	for _, name := range []string{"num_gpu_blocks", "kv_cache_size_tokens"} {
		a, _ := strconv.ParseFloat(base[name], 64)
		b, _ := strconv.ParseFloat(next[name], 64)
		if math.Abs(a-b) <= cacheSizeTolerance*a {
			delete(base, name)
			delete(next, name)
		}
	}
	r.differ(base, next)
}

func recordedFacts(c result.Contract) map[string]string {
	return map[string]string{"workload": c.Workload.Hash, "model": strings.Join(c.Deployment.Models, ", ")}
}

// againstRecording holds a replay against production: the same requests at
// their own pace, with about the same hits.
func againstRecording(recording, run *Side) (recorded, replayed map[string]string) {
	replayed = declared(run.Record.Contract)
	recorded = map[string]string{"workload": recording.Record.Contract.Workload.Hash, "arrivals": result.ArrivalsRecorded}
	for f := range replayflag.All {
		if f.Key != "" && !f.Is(replayflag.RunsOnly|replayflag.Incidental) {
			recorded[f.Difference()] = f.AsRecorded
		}
	}
	maps.DeleteFunc(replayed, func(name, _ string) bool { _, matters := recorded[name]; return !matters })
	before, after := recording.Record.Contract.Deployment.Models, run.Record.Contract.Deployment.Models
	if slices.ContainsFunc(after, func(model string) bool { return !slices.Contains(before, model) }) {
		recorded["model"], replayed["model"] = strings.Join(before, ", "), strings.Join(after, ", ")
	}
	hits := run.Record.Fidelity.Cache
	if a, b := hits.RecordedShare, hits.ObservedShare; a != nil && b != nil && math.Abs(*a-*b) > cachedShareTolerance {
		recorded["cache"], replayed["cache"] = fmt.Sprintf("%.0f%% cached", 100**a), fmt.Sprintf("%.0f%% cached", 100**b)
	}
	return recorded, replayed
}

// Differences names what two contracts declare differently, or are both told differently by their servers.
func Differences(a, b result.Contract) (names []string) {
	declaredA, declaredB := declared(a), declared(b)
	for _, name := range slices.Concat(slices.Collect(maps.Keys(declaredA)), slices.Collect(maps.Keys(declaredB))) {
		if declaredA[name] != declaredB[name] {
			names = append(names, name)
		}
	}
	toldB := told(b.Deployment)
	for name, value := range told(a.Deployment) {
		if other, both := toldB[name]; both && other != value {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
