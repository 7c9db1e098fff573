package corpus

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/tokentape/tokentape/internal/workload"
)

// The longest twentieth of the prompts get at least a twentieth of the corpus.
const longShare = 0.05

// sampler chooses from candidates, which are in their seeded order.
type sampler struct {
	loaded     *workload.Workload
	manifest   *Manifest
	all        []*candidate
	chosen     map[*candidate]bool
	perSession map[int32]int
	kept       *distinct
}

func sample(loaded *workload.Workload, all []*candidate, m *Manifest) ([]*candidate, error) {
	s := &sampler{loaded, m, all, map[*candidate]bool{}, map[int32]int{}, newDistinct(m.Rules.Similarity)}
	s.takeBoundaries()
	if len(s.chosen) > m.Rules.Size {
		return nil, fmt.Errorf("the trace's boundary cases alone take %d requests; raise --size to that or more", len(s.chosen))
	}
	pool := s.removeDuplicates()
	s.takeLong(pool)
	s.takeRoutine(pool)
	return slices.DeleteFunc(slices.Clone(all), func(c *candidate) bool { return !s.chosen[c] }), nil
}

func (s *sampler) open(c *candidate) bool {
	return !s.chosen[c] && s.perSession[c.session] < s.manifest.Rules.SessionCap
}

func (s *sampler) take(c *candidate) {
	if !s.chosen[c] {
		s.chosen[c] = true
		s.perSession[c.session]++
	}
}

// takeBoundaries gives every case an example, rarest first so that one request
// can serve for several. A session goes over its cap only if it has the last example.
func (s *sampler) takeBoundaries() {
	longest := func(name string, length func(*candidate) int) {
		if c := slices.MaxFunc(s.all, func(a, b *candidate) int { return cmp.Compare(length(a), length(b)) }); length(c) > 0 {
			c.cases = append(c.cases, name)
		}
	}
	longest(caseLongestPrompt, func(c *candidate) int { return int(c.prompt) })
	longest(caseLongestReply, func(c *candidate) int { return int(c.output) })

	examples := map[string][]*candidate{}
	for _, c := range s.all {
		for _, name := range c.cases {
			examples[name] = append(examples[name], c)
		}
	}
	for _, name := range slices.SortedFunc(maps.Keys(examples), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(examples[a]), len(examples[b])), cmp.Compare(a, b))
	}) {
		i := slices.IndexFunc(examples[name], func(c *candidate) bool { return s.chosen[c] })
		if i < 0 {
			i = max(0, slices.IndexFunc(examples[name], func(c *candidate) bool { return s.open(c) && !s.kept.holdsCopy(c) }))
			s.take(examples[name][i])
			s.kept.add(examples[name][i])
		}
		s.manifest.Boundaries[name] = s.loaded.Request(int(examples[name][i].index)).ID.String()
	}
}

func (s *sampler) removeDuplicates() (pool []*candidate) {
	for _, c := range s.all {
		switch {
		case s.chosen[c]:
		case s.kept.holdsCopy(c):
			s.manifest.LeftOut.Duplicates++
		case s.kept.holdsNearCopy(c):
			s.manifest.LeftOut.NearDuplicates++
		default:
			s.kept.add(c)
			pool = append(pool, c)
		}
	}
	return pool
}

func (s *sampler) takeLong(pool []*candidate) {
	lengths := make([]int, len(s.all))
	for i, c := range s.all {
		lengths[i] = int(c.prompt)
	}
	slices.Sort(lengths)
	rules := &s.manifest.Rules
	rules.LongPromptTokens = lengths[int(float64(len(lengths))*(1-longShare))]

	wanted := int(math.Ceil(float64(rules.Size) * longShare))
	for c := range s.chosen {
		if int(c.prompt) >= rules.LongPromptTokens {
			wanted--
		}
	}
	for _, c := range pool {
		if wanted > 0 && len(s.chosen) < rules.Size && int(c.prompt) >= rules.LongPromptTokens && s.open(c) {
			s.take(c)
			wanted--
		}
	}
}

// takeRoutine fills the rest, always from the stratum that is furthest below its
// share of the source. Duplicates count towards that share: they were traffic.
func (s *sampler) takeRoutine(pool []*candidate) {
	type quota struct {
		share   float64
		taken   int
		waiting []*candidate
	}
	quotas := map[stratum]*quota{}
	var strata []*quota
	for _, c := range s.all {
		if quotas[c.stratum] == nil {
			quotas[c.stratum] = &quota{}
			strata = append(strata, quotas[c.stratum])
		}
		if quotas[c.stratum].share += 1 / float64(len(s.all)); s.chosen[c] {
			quotas[c.stratum].taken++
		}
	}
	for _, c := range pool {
		quotas[c.stratum].waiting = append(quotas[c.stratum].waiting, c)
	}

	size := s.manifest.Rules.Size
	deficit := func(t *quota) float64 { return t.share*float64(size) - float64(t.taken) }
	for len(s.chosen) < size && len(strata) > 0 {
		t := slices.MaxFunc(strata, func(a, b *quota) int { return cmp.Compare(deficit(a), deficit(b)) })
		next := slices.IndexFunc(t.waiting, s.open)
		if next < 0 {
			strata = slices.DeleteFunc(strata, func(other *quota) bool { return other == t })
			continue
		}
		s.take(t.waiting[next])
		t.taken, t.waiting = t.taken+1, t.waiting[next+1:]
	}
}
