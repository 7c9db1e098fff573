package predict

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/cachemodel"
	"github.com/tokentape/tokentape/internal/predict/fit"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/plan"
	"github.com/tokentape/tokentape/internal/workload/schedule"
)

// timings are what traces and runs measured, and what they tell of their servers.
type timings struct {
	// Several proxies can stand before one server, or each before its own. Only a fit can tell which.
	bySource, joined []fit.Replica

	hints     fit.Hints
	models    []string
	simulated bool
	leftOut   []string
	warnings  []string
}

// What the model leaves out.
const (
	speculation  = "speculative decoding"
	hybridLayers = "sliding-window or Mamba layers"
	splitPrefill = "prefill on another server"
)

// simulatorModel is all that a capture shows of the simulator.
const simulatorModel = "tokentape-sim"

// hybridBlock is a block that only such layers call for.
const hybridBlock = 512

func include(set *[]string, values ...string) {
	for _, value := range values {
		if value != "" && !slices.Contains(*set, value) {
			*set = append(*set, value)
		}
	}
}

// errHiddenLoad is why some timings cannot be fitted to.
var errHiddenLoad = errors.New("the server had load that is not recorded, and a fit would take it for slowness")

func checkWhole(w *workload.Workload) error {
	switch {
	case w.SampleRate > 0:
		return fmt.Errorf("the proxy kept only %.3g%% of the sessions, so %w", 100*w.SampleRate, errHiddenLoad)
	case w.Dropped > 0:
		return fmt.Errorf("the proxy could not record %s, so %w", words.Some(w.Dropped, "request"), errHiddenLoad)
	case len(w.Pauses) > 0:
		return fmt.Errorf("the recording was paused, so %w", errHiddenLoad)
	}
	return nil
}

// addTrace takes the requests that went to some servers.
func (t *timings) addTrace(w *workload.Workload, servers schedule.Filter) error {
	chosen, err := schedule.Select(w, servers, 0)
	if err != nil || w.Clock == trace.ClockNone {
		return err
	}
	recording := w.Recording()
	var expected map[int]int
	bySource, joined := map[string][]fit.Request{}, map[string][]fit.Request{}
	var timed, unknown, events, tokens, hits, prompts int
	var models []string
	for r := range w.ScanSome(chosen) {
		if !r.Served() || r.Skip == workload.SkipRejected {
			continue
		}
		seen := &r.Recorded
		if seen.E2EMillis == nil || r.API == nil || r.PromptTokens == 0 && seen.Prompt == nil {
			unknown++
			continue
		}
		measured := measuredIn(r)
		if seen.Cached == nil && !r.SkipsCache {
			if expected == nil {
				expected = unlimitedHits(w, cmp.Or(recording.BlockSize, cachemodel.DefaultBlockSize))
			}
			measured.Cached = min(int32(expected[r.Index]), measured.Prompt-1)
			if measured.Timed { // one that was cancelled never has a count
				hits += int(measured.Cached)
			}
		}
		if prompts += int(measured.Prompt); measured.Timed {
			timed++
		}
		if measured.Timed && measured.First > measured.Sent && seen.Events != nil {
			events, tokens = events+*seen.Events, tokens+*seen.Output
		}
		name := cmp.Or(r.Replica, r.Source)
		bySource[name], joined[r.Replica] = append(bySource[name], measured), append(joined[r.Replica], measured)
		include(&models, r.Model)
	}
	if timed == 0 {
		return nil
	}
	if err := checkWhole(w); err != nil {
		return err
	}
	t.bySource, t.joined = append(t.bySource, replicas(bySource)...), append(t.joined, replicas(joined)...)
	include(&t.models, models...)
	t.simulated = t.simulated || slices.Contains(models, simulatorModel)
	if 20*unknown > timed {
		t.warnf("%s of the calibration have no lengths or no duration, so their load is missing from the fit", words.Some(unknown, "request"))
	}
	if 20*hits > prompts && recording.Counted == 0 && !recording.SplitPrefill() {
		t.warnf("the calibration lacks cached counts, so the fit takes its hits to be those of a cache that never evicts; start vLLM with --enable-prompt-tokens-details")
	}
	if 2*tokens > 3*events {
		include(&t.leftOut, speculation+", or whatever else put several tokens in each of the recorded stream events")
	}
	return nil
}

// noteCache takes what a trace's cached counts show.
func (t *timings) noteCache(recording workload.Recording) {
	if recording.BlockSize > 0 {
		t.hints.BlockSize = append(t.hints.BlockSize, fit.Setting{Value: recording.BlockSize, From: fit.FromRecord})
	}
	if recording.BlockSize > hybridBlock {
		include(&t.leftOut, hybridLayers)
	}
	if recording.SplitPrefill() {
		include(&t.leftOut, splitPrefill+", unless the recorded server had been sent the same prompts before")
	}
}

func (t *timings) warnf(format string, args ...any) {
	include(&t.warnings, fmt.Sprintf(format, args...))
}

func unlimitedHits(w *workload.Workload, block int) map[int]int {
	hits := map[int]int{}
	w.EachReuse(func(request, reused, tokens int) { hits[request] = cachemodel.Hit(reused, tokens, block) })
	return hits
}

func measuredIn(r *workload.Request) fit.Request {
	seen, sent := &r.Recorded, plan.Millis(r.Arrival)
	m := fit.Request{
		Sent: sent, First: sent, End: sent + *seen.E2EMillis, Replies: int32(max(1, r.Replies)),
		Prompt: int32(*cmp.Or(seen.Prompt, &r.PromptTokens)), Cached: int32(*cmp.Or(seen.Cached, new(0))), Output: int32(max(1, r.OutputTokens)),
	}
	events := int32(*cmp.Or(seen.Events, new(0)))
	if seen.Outcome == trace.OK || seen.Outcome == "" {
		m.Timed = seen.Prompt != nil && (seen.Output != nil || r.API.Pools) && m.End > m.Sent
	} else {
		m.Output = (events + m.Replies - 1) / m.Replies
	}
	if ttft := seen.TTFTMillis; ttft != nil && *ttft > 0 && *ttft <= *seen.E2EMillis && !cameAtOnce(m.Output, *seen.E2EMillis-*ttft) {
		m.First += *ttft
	}
	return m
}

// cameAtOnce reports whether a reply was quicker than any model decodes, as when a gateway buffers it.
func cameAtOnce(tokens int32, millis float64) bool {
	const quickest = 0.05 // milliseconds for a token
	return tokens >= api.FewTokens && millis < quickest*float64(tokens)
}

func replicas(byName map[string][]fit.Request) (list []fit.Replica) {
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		slices.SortStableFunc(byName[name], func(a, b fit.Request) int { return cmp.Compare(a.Sent, b.Sent) })
		list = append(list, fit.Replica{Name: name, Requests: byName[name]})
	}
	return list
}
