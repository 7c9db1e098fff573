package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/tokentape/tokentape/internal/base/stats"
	"github.com/tokentape/tokentape/internal/evaluate/rowtable"
	"github.com/tokentape/tokentape/internal/render/document"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/replay/result"
)

const slowestNote = "These are completed requests; p99 and p50 are the ones nearest to those percentiles. Lengths are in tokens. " +
	"The two columns on others cover the time that the table's metric measures: how many of this run's other requests were open on average, " +
	"and an estimate of the uncached tokens that were prefilled for them, with each prompt spread evenly over its TTFT. " +
	"A + means that some others had no TTFT or no counts."

// slowestBlocks have a table for each main metric.
func slowestBlocks(s *result.Summary, rows *rowtable.Table) (blocks []document.Block) {
	for _, r := range rankSlowest(s, rows) {
		table := [][]string{{"", r.metric.Noun(), "prompt", "uncached", "reply", "cache", "others open", "others' prefill", "sent at", "class", "request"}}
		add := func(place string, one *suspect) {
			table = append(table, append([]string{place}, one.cells(s)...))
		}
		for i, one := range r.slowest {
			add(strconv.Itoa(i+1), one)
		}
		addUnlisted := func(place string, one *suspect) {
			if one != nil && !slices.ContainsFunc(r.slowest, func(listed *suspect) bool { return listed.index == one.index }) {
				add(place, one)
			}
		}
		addUnlisted("p99", r.p99)
		addUnlisted("p50", r.p50)
		blocks = append(blocks, document.Block{Heading: "Slowest requests by " + r.metric.Noun(), Table: table})
	}
	if len(blocks) > 0 {
		blocks[len(blocks)-1].Note = slowestNote
	}
	return blocks
}

func (one *suspect) cells(s *result.Summary) []string {
	row := one.row
	prefilled := words.Count(int(math.Round(one.prefilled)))
	if one.untold && one.prefilled == 0 {
		prefilled = "unknown"
	} else if one.untold {
		prefilled += "+"
	}
	return []string{
		words.Millis(&one.value), words.Total(row.PromptTokens), words.Total(uncached(s, row)), words.Total(row.OutputTokens), markerName(s, s.Marker(row)),
		words.Number(stats.Ratio(one.openFor, one.to-one.from)), prefilled, words.Seconds(*row.Sent / 1000), cmp.Or(row.Class, "-"), rowKey(row),
	}
}

// rowKey finds a row in requests.csv.
func rowKey(row *result.Row) string {
	key := row.ID.String()
	for i, n := range []int{row.Copy, row.Pass, row.Repeat} {
		if n > 0 {
			key += fmt.Sprintf(", %s %d", []string{"copy", "pass", "repeat"}[i], n)
		}
	}
	return key
}
