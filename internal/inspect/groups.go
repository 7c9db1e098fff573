package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/replay/result"
)

// Groupings are what requests can be grouped by.
var Groupings = []string{"class", "model", "api", "source"}

var groupOf = map[string]func(*workload.Request) string{
	"class":  func(r *workload.Request) string { return r.Class },
	"model":  func(r *workload.Request) string { return r.Model },
	"api":    (*workload.Request).APIName,
	"source": func(r *workload.Request) string { return r.Source },
}

// maxGroups is how many are told apart: all the classes of one recording. The smallest beyond it become one.
const maxGroups = 1024

// Group is the profile of the requests with one name. Its Dropped and Hash are the whole trace's.
type Group struct {
	Name  string `json:"name"`
	Share Share  `json:"share"`
	*Profile
}

// Share is a group's part of each of the whole's totals.
type Share struct {
	Requests       *float64 `json:"requests"`
	PromptTokens   *float64 `json:"prompt_tokens"`
	UncachedTokens *float64 `json:"uncached_tokens"`
	OutputTokens   *float64 `json:"output_tokens"`
}

func (s *part) divide(by string) (groups []*part) {
	nameOf := groupOf[by]
	if nameOf == nil {
		return nil
	}
	members := map[string][]int{}
	for r := range s.Scan {
		name := cmp.Or(nameOf(r), result.Unnamed)
		members[name] = append(members[name], r.Index)
	}
	var others []int
	for _, name := range slices.SortedFunc(maps.Keys(members), func(a, b string) int { return cmp.Or(len(members[b])-len(members[a]), cmp.Compare(a, b)) }) {
		if len(groups) < maxGroups {
			groups = append(groups, &part{loaded: s.loaded, name: name, indexes: members[name]})
		} else {
			others = append(others, members[name]...)
		}
	}
	if slices.Sort(others); len(others) > 0 {
		groups = append(groups, &part{loaded: s.loaded, name: result.Others, indexes: others})
	}
	return groups
}

// addReuse gives a part and its groups their reuse. What a prompt repeats may be outside them.
func (s *part) addReuse(groups []*part) {
	var owners []*part
	if len(groups) > 0 {
		owners = make([]*part, s.loaded.Len())
	}
	for _, g := range groups {
		for _, i := range g.indexes {
			owners[i] = g
		}
	}
	s.loaded.EachReuse(func(request, reused, tokens int) {
		if _, selected := slices.BinarySearch(s.indexes, request); !selected && s.indexes != nil {
			return
		}
		s.reused, s.sent = s.reused+reused, s.sent+tokens
		if owners != nil {
			owners[request].reused += reused
			owners[request].sent += tokens
		}
	})
}

// addGroups puts first the one that made the server compute the most prompt tokens.
func (p *Profile) addGroups(by string, groups []*part) {
	share := func(own, all *int) *float64 {
		if own == nil || all == nil {
			return nil
		}
		return stats.Ratio(*own, *all)
	}
	for _, s := range groups {
		g := s.describe()
		p.Groups = append(p.Groups, Group{s.name, Share{
			share(&g.Requests, &p.Requests), share(g.PromptTokens, p.PromptTokens), share(g.UncachedTokens, p.UncachedTokens), share(g.OutputTokens, p.OutputTokens),
		}, g})
	}
	work := func(g Group) int { return *cmp.Or(g.UncachedTokens, g.PromptTokens, new(0)) }
	slices.SortStableFunc(p.Groups, func(a, b Group) int { return cmp.Compare(work(b), work(a)) })
	p.By = by
	if by == "class" && len(p.Classes) == 0 {
		p.Warnings = append(p.Warnings, "no request has a class; capture with --class-from api-key, --class-from user or --class-header")
	}
	if silent := p.Cache[result.UnknownCache] - p.WithoutUsage; by != "" && p.UncachedTokens != nil && silent > 0 {
		p.Warnings = append(p.Warnings, fmt.Sprintf("%d requests did not say how much was cached, and are left out of the uncached tokens and their shares", silent))
	}
}
