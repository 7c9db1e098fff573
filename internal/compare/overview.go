package compare

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/replay/result"
)

// priceLabel is the label in which a run keeps its deployment's price.
const priceLabel = rundir.PriceLabel

// Overview is one side's totals, over all of its requests.
type Overview struct {
	Name              string              `json:"name"`
	Kind              string              `json:"kind"` // "run" or "trace"
	Repeats           int                 `json:"repeats"`
	RequestThroughput *float64            `json:"request_throughput"`
	OutputThroughput  *float64            `json:"output_throughput"`
	CachedShare       *float64            `json:"cached_share"`
	Attribution       *result.Attribution `json:"attribution"`
	Scores            []result.Score      `json:"scores"`
	Traffic           Traffic             `json:"traffic"`
	Objectives        *result.Objectives  `json:"objectives"`

	// The costs of tokens are at the load that the side had, not at its capacity.
	CostPerHour                *float64 `json:"cost_per_hour"`
	CostPerMillionTokens       *float64 `json:"cost_per_million_tokens"`
	CostPerMillionOutputTokens *float64 `json:"cost_per_million_output_tokens"`
}

// overviews also returns the notes that hold for every comparison.
func overviews(sides []*Side, o Options) (views []Overview, notes []string) {
	objectives, notes := commonObjectives(sides, o.Objectives)
	for i, s := range sides {
		r := s.Record
		v := Overview{
			Name: s.Name, Kind: "run", Repeats: s.Rows.Repeats(),
			RequestThroughput: r.Summary.RequestThroughput, OutputThroughput: r.Summary.OutputThroughput,
			CachedShare: r.Fidelity.Cache.ObservedShare, Attribution: r.Attribution, Scores: r.Scores,
			Traffic: s.traffic(), Objectives: evaluate.Judge(objectives, s.Rows, r.Summary.Duration),
		}
		if s.recorded {
			v.Kind = "trace"
		}
		label, labelled := r.Contract.Deployment.Labels[priceLabel]
		switch price, _ := strconv.ParseFloat(strings.TrimSpace(label), 64); {
		case len(o.CostPerHour) > 0:
			v.setPrice(o.CostPerHour[i%len(o.CostPerHour)], &r.Summary)
		case isPrice(price):
			v.setPrice(price, &r.Summary)
		case labelled:
			notes = append(notes, fmt.Sprintf("%s has no cost, since its label %s is no number above zero and up to %g; give --cost-per-hour", s.Name, priceLabel, maxPrice))
		}
		views = append(views, v)
	}
	return views, notes
}

func isPrice(price float64) bool { return price > 0 && price <= maxPrice }

func (v *Overview) setPrice(perHour float64, s *result.Summary) {
	v.CostPerHour = &perHour
	// Tokens that went uncounted would make the rest look dearer.
	if s.TotalTokenThroughput != nil && s.OutputThroughput != nil && float64(s.WithoutUsage) <= fewRequests*float64(s.Completed) {
		v.CostPerMillionTokens = evaluate.CostPerMillion(perHour, *s.TotalTokenThroughput)
		v.CostPerMillionOutputTokens = evaluate.CostPerMillion(perHour, *s.OutputThroughput)
	}
}

// commonObjectives are the same for all sides, since goodput under different ones cannot be compared.
func commonObjectives(sides []*Side, given []evaluate.Objective) (objectives []evaluate.Objective, notes []string) {
	objectives, notes = slices.Clone(given), []string{}
	if len(given) == 0 {
		texts, agreed := ownObjectives(sides)
		if !agreed {
			return nil, append(notes, "the runs had different objectives, so none is shown; give --slo to judge all by the same")
		}
		for _, text := range texts {
			if o, err := evaluate.ParseObjective(text); err == nil {
				objectives = append(objectives, o)
			} else {
				notes = append(notes, "an objective of the runs is left out: "+err.Error())
			}
		}
	}
	anyTrace := slices.ContainsFunc(sides, func(s *Side) bool { return s.recorded })
	objectives = slices.DeleteFunc(objectives, func(o evaluate.Objective) bool {
		if anyTrace && o.NeedsGaps() {
			notes = append(notes, fmt.Sprintf("a trace holds no gaps between tokens, so no side is judged by %s", o))
			return true
		}
		return false
	})
	return objectives, notes
}

// ownObjectives are those of the runs that had any.
func ownObjectives(sides []*Side) (texts []string, agreed bool) {
	// What an objective means, so that 2s agrees with 2000ms.
	var meant []string
	for _, s := range sides {
		if s.Record.Objectives == nil {
			continue
		}
		var own, meaning []string
		for _, v := range s.Record.Objectives.Each {
			figure := strings.TrimSpace(v.Objective[:max(0, strings.LastIndexAny(v.Objective, "<>"))])
			own, meaning = append(own, v.Objective), append(meaning, fmt.Sprint(figure, " ", v.Limit))
		}
		if slices.Sort(meaning); texts == nil {
			texts, meant = own, meaning
		} else if !slices.Equal(meant, meaning) {
			return nil, false
		}
	}
	return texts, true
}
