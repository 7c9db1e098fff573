package predict

import (
	"slices"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/metric"
	"github.com/tokentape/tokentape/internal/predict/engine"
	"github.com/tokentape/tokentape/internal/predict/fit"
)

// An outlook is the costs to play at, and the objectives to judge that by.
type outlook struct {
	costs      engine.Costs
	objectives []evaluate.Objective
}

func (t *traffic) likeliest(p *fit.Profile) outlook { return outlook{p.Costs, t.objectives} }

// ends returns the quick and the slow end of the range. The limits move by the fit's
// error, as the printed ranges do, so that a limit within a range is a close call.
func (t *traffic) ends(p *fit.Profile, d fit.Demand) [2]outlook {
	var quick, slow outlook
	quick.costs, slow.costs = p.Bounds(d)
	for _, o := range t.objectives {
		slack := p.Slack(nearestFigure(o))
		quick.objectives, slow.objectives = append(quick.objectives, o.Eased(slack)), append(slow.objectives, o.Eased(1/slack))
	}
	return [2]outlook{quick, slow}
}

// nearestFigure names the figure whose error says most about an objective's.
func nearestFigure(o evaluate.Objective) string {
	m, percentile := o.Figure()
	if aboutPace(o) {
		m = metric.TPOT
	}
	switch {
	case percentile > 97:
		return figure(m, "p99")
	case percentile > 75:
		return figure(m, "p95")
	}
	return figure(m, "p50")
}

func aboutPace(o evaluate.Objective) bool {
	m, _ := o.Figure()
	return m.OfPace || m.PerGap
}

// canJudge reports whether a fit is good enough in all that some objectives limit.
func canJudge(p *fit.Profile, objectives []evaluate.Objective) bool {
	return !p.Poor && (!p.Error.PoorPace() || !slices.ContainsFunc(objectives, aboutPace))
}

// parseObjectives takes texts that replay has checked.
func parseObjectives(texts []string) (objectives []evaluate.Objective) {
	for _, text := range texts {
		objective, _ := evaluate.ParseObjective(text)
		objectives = append(objectives, objective)
	}
	return objectives
}
