package compare

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/render/document"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/internal/rundir"
)

// The ways in which a reply can change. Each is a gate too.
const (
	changeAnswers = "answers"
	changeCalls   = "tool_calls"
	changeJSON    = "invalid_json"
	changeFinish  = "finish_reasons"
)

var replyChanges = []string{changeAnswers, changeCalls, changeJSON, changeFinish}

// Replies is how the saved replies of two runs differ.
type Replies struct {
	Compared int           `json:"compared"`
	Changes  []ReplyChange `json:"changes"`
	Worst    []ReplyDiff   `json:"worst"`

	withCalls int // requests with a tool call on either side
}

// ReplyChange gives shares of the compared requests. Even greedy sampling varies
// with batching, so what counts is the excess over the base's own variation.
type ReplyChange struct {
	Kind string `json:"kind"`
	// Changed is how often a base reply and a new one differ; for invalid_json,
	// how often a new one is invalid.
	Changed float64 `json:"changed"`
	// Base is the same between the base's own repeats, and null if it has none.
	Base   *float64 `json:"base"`
	Excess float64  `json:"excess"`
	Low    float64  `json:"low"`
	High   float64  `json:"high"`

	parts excess
}

// ReplyDiff shows a reply that the base never gave, from where it departs.
type ReplyDiff struct {
	ID         string  `json:"id"`
	Similarity float64 `json:"similarity"` // the share of words in common
	Base       string  `json:"base"`
	New        string  `json:"new"`
}

// aspects are the parts of a reply that are compared, by kind of change.
type aspects map[string]string

const invalid = "invalid"

func aspectsOf(saved rundir.Reply) aspects {
	var answer, calls []string
	for _, m := range api.ParseReply(saved.Reply) {
		for _, p := range m.Parts {
			answer = append(answer, strings.TrimSpace(p.Text.Value))
		}
		for _, c := range m.Calls {
			calls = append(calls, c.Name+" "+api.Canonical(c.Arguments.Value))
		}
	}
	a := aspects{changeAnswers: api.Canonical(strings.Join(answer, "\n")), changeCalls: strings.Join(calls, "\n"), changeFinish: saved.FinishReason}
	if saved.InvalidJSON {
		a[changeJSON] = invalid
	}
	return a
}

func (a aspects) String() string {
	return strings.TrimSpace(a[changeAnswers] + " " + a[changeCalls] + " [" + a[changeFinish] + "]")
}

type replyPair struct {
	id         string
	base, next []aspects
}

func (r *Result) compareReplies(base, next *Side) {
	if len(base.Replies) == 0 || len(next.Replies) == 0 {
		return
	}
	byKey := map[key]*replyPair{}
	var pairs []*replyPair
	for _, saved := range base.Replies {
		k := newKey(saved.ID, saved.Copy, saved.Pass)
		if byKey[k] == nil {
			byKey[k] = &replyPair{id: saved.ID.String()}
			pairs = append(pairs, byKey[k])
		}
		byKey[k].base = append(byKey[k].base, aspectsOf(saved))
	}
	for _, saved := range next.Replies {
		if p := byKey[newKey(saved.ID, saved.Copy, saved.Pass)]; p != nil {
			p.next = append(p.next, aspectsOf(saved))
		}
	}
	pairs = slices.DeleteFunc(pairs, func(p *replyPair) bool { return len(p.next) == 0 })
	if len(pairs) == 0 {
		return
	}

	r.Replies = &Replies{Compared: len(pairs), Worst: worst(pairs)}
	for _, p := range pairs {
		if slices.ContainsFunc(slices.Concat(p.base, p.next), func(a aspects) bool { return a[changeCalls] != "" }) {
			r.Replies.withCalls++
		}
	}
	for _, kind := range replyChanges {
		r.Replies.Changes = append(r.Replies.Changes, measureReplies(kind, pairs, r.Base.Repeats > 1))
	}
	if r.Base.Repeats == 1 {
		r.notef("the base has no repeats, so every changed reply counts, even one that would change between two runs of it")
	}
	if a, b := redactionKey(base.Replies), redactionKey(next.Replies); a != "" && b != "" && a != b {
		r.notef("the runs redacted their replies under different keys, so equal values look changed; give both the same --key-file")
	}
}

// redactionKey is empty if nothing was redacted.
func redactionKey(replies []rundir.Reply) string {
	for _, saved := range replies {
		if saved.KeyID != "" {
			return saved.KeyID
		}
	}
	return ""
}

func measureReplies(kind string, pairs []*replyPair, repeated bool) ReplyChange {
	var changed, own, worse, better []float64
	for _, p := range pairs {
		across, within := disagreement(kind, p.base, p.next, false), disagreement(kind, p.base, p.base, true)
		if kind == changeJSON {
			valid := []aspects{{}}
			across, within = disagreement(kind, valid, p.next, false), disagreement(kind, valid, p.base, false)
		}
		changed, own = append(changed, across), append(own, within)
		worse, better = append(worse, max(0, across-within)), append(better, max(0, within-across))
	}
	c := ReplyChange{Kind: kind, Changed: stat.Mean(changed, nil)}
	if repeated || kind == changeJSON {
		c.Base = new(stat.Mean(own, nil))
	}
	c.parts = excess{stat.Mean(worse, nil), stat.Mean(better, nil), slices.Max(own) == 0}
	c.Excess = c.parts.worse - c.parts.better
	c.Low, c.High = c.parts.interval(len(pairs))
	return c
}

// disagreement is the share of the pairings of two sets of replies that differ.
func disagreement(kind string, a, b []aspects, sameSet bool) float64 {
	differing, pairings := 0, 0
	for i := range a {
		for j := range b {
			if sameSet && i == j {
				continue
			}
			pairings++
			if a[i][kind] != b[j][kind] {
				differing++
			}
		}
	}
	return float64(differing) / float64(max(pairings, 1))
}

const (
	worstShown   = 5
	excerptRunes = 100
	leadRunes    = 30
)

// worst lists the new replies that are least like any that the base gave.
func worst(pairs []*replyPair) []ReplyDiff {
	diffs := []ReplyDiff{}
	for _, p := range pairs {
		next := p.next[0].String()
		nearest := slices.MaxFunc(p.base, func(a, b aspects) int { return cmp.Compare(likeness(a.String(), next), likeness(b.String(), next)) }).String()
		if !slices.ContainsFunc(p.base, func(a aspects) bool { return a.String() == next }) {
			before, after := excerpts(nearest, next)
			diffs = append(diffs, ReplyDiff{p.id, likeness(nearest, next), before, after})
		}
	}
	slices.SortStableFunc(diffs, func(a, b ReplyDiff) int { return cmp.Compare(a.Similarity, b.Similarity) })
	return diffs[:min(len(diffs), worstShown)]
}

func likeness(a, b string) float64 {
	counts, shared := map[string]int{}, 0
	first, second := strings.Fields(a), strings.Fields(b)
	for _, word := range first {
		counts[word]++
	}
	for _, word := range second {
		if counts[word]--; counts[word] >= 0 {
			shared++
		}
	}
	return float64(shared) / float64(max(len(first), len(second), 1))
}

func excerpts(base, next string) (string, string) {
	a, b := []rune(base), []rune(next)
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	from := max(0, same-leadRunes)
	cut := func(text []rune) string {
		excerpt := string(text[from:min(len(text), from+excerptRunes)])
		if from > 0 {
			excerpt = "..." + excerpt
		}
		if len(text) > from+excerptRunes {
			excerpt += "..."
		}
		return excerpt
	}
	return cut(a), cut(b)
}

func (r *Result) testReplies(g Gate) (verdict, reason string) {
	if r.Replies == nil {
		return Inconclusive, "it needs two runs made with --save-replies"
	}
	c := r.Replies.Changes[slices.Index(replyChanges, g.Metric)]
	among := words.Some(r.Replies.Compared, "request")
	if g.Metric == changeCalls {
		among += fmt.Sprintf(" (%s with a tool call)", words.Count(r.Replies.withCalls))
	}
	verdict, reason = g.decide(c.Excess, c.Low, c.High)
	reason = "in " + among + ", " + reason
	if verdict != Inconclusive {
		return verdict, reason
	}
	// No sample shows a share of zero, so such a gate asks about these requests alone.
	if g.limit == 0 && c.Changed == 0 {
		return Pass, fmt.Sprintf("none of %s changed; of others like them, up to %s may", among, words.Percent(&c.High))
	}
	if needed := c.parts.requestsToSettle(g.limit); needed < maxAdvised {
		return verdict, fmt.Sprintf("%s; at this share, it takes %s to tell", reason, words.Some(needed, "request"))
	}
	return verdict, reason + "; the share is too near the limit for more requests to tell"
}

// finding names the first kind of change that is beyond the base's own variation.
func (r *Replies) finding() string {
	if r == nil {
		return ""
	}
	for _, c := range r.Changes {
		if c.Low > 0 {
			return fmt.Sprintf("Beyond the base's own variation, %s changed in %s of %s.",
				strings.ReplaceAll(c.Kind, "_", " "), words.Percent(&c.Excess), words.Some(r.Compared, "request"))
		}
	}
	return ""
}

func (r *Replies) blocks() []document.Block {
	if r == nil {
		return nil
	}
	rows := [][]string{{"Of " + words.Some(r.Compared, "saved request"), "within base", "base to new", "excess", "interval"}}
	for _, c := range r.Changes {
		rows = append(rows, []string{c.Kind, words.Percent(c.Base), words.Percent(&c.Changed), signed(&c.Excess), signed(&c.Low) + " to " + signed(&c.High)})
	}
	blocks := []document.Block{{Table: rows}}
	for _, d := range r.Worst {
		blocks = append(blocks, document.Block{
			Heading: fmt.Sprintf("Request %s, %.0f%% alike", d.ID, 100*d.Similarity),
			Facts:   []document.Fact{{Label: "Base", Value: d.Base}, {Label: "New", Value: d.New}},
		})
	}
	return blocks
}
