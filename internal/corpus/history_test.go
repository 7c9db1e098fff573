package corpus

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/privacy/review"
	"github.com/tokentape/tokentape/internal/workload"
	"github.com/tokentape/tokentape/internal/workload/schedule"
)

// chain adds Responses turns, of which each names the one before it.
func (t *traffic) chain(previous string, inputs ...string) {
	for _, input := range inputs {
		t.ask(input, func(r *format.Record, body map[string]any) {
			clear(body)
			body["input"] = input
			r.API, r.ResponseID, r.PreviousResponseID = "responses", fmt.Sprint("r", len(t.records)), previous
			previous = r.ResponseID
		})
	}
}

// conversations gives the user's turns in each record, and the response that it continues.
func conversations(records []*format.Record) (all []string) {
	for _, r := range records {
		turns := gjson.GetBytes(r.Body, `input.#(role=="user")#.content`).Raw
		if input := gjson.GetBytes(r.Body, "input"); !input.IsArray() {
			turns = input.Raw
		}
		all = append(all, strings.NewReplacer(`"`, "", "[", "", "]", "").Replace(turns))
		if r.PreviousResponseID != "" {
			all[len(all)-1] += " after " + r.PreviousResponseID
		}
	}
	return all
}

func TestAnEntryCarriesItsHistory(t *testing.T) {
	var source traffic
	source.chain("", "trains", "yes", "no")
	source.chain("", "boats", "yes")
	source.chain("", "rejected", "more", "still more")
	source.chain("from before the recording", "go on", "and on")
	records, m, err := source.build(Options{Size: 20, SessionShare: 1, Exclude: map[string]bool{review.ID("rejected"): true}})
	if err != nil {
		t.Fatal(err)
	}
	want := []string{"trains", "trains,yes", "trains,yes,no", "boats", "boats,yes"}
	if got := conversations(records); !slices.Equal(got, want) || m.LeftOut != (LeftOut{Excluded: 3, WithoutHistory: 2}) {
		t.Errorf("got %q, without %+v", got, m.LeftOut)
	}
}

func TestACutThroughAChainKeepsItsHistory(t *testing.T) {
	var source traffic
	source.chain("", "trains", "yes", "no")
	loaded, err := workload.Load(t.Context(), source.records)
	if err != nil {
		t.Fatal(err)
	}
	var cut []*format.Record
	_, err = schedule.Cut(loaded, schedule.Filter{From: 1}, 0, func(r *format.Record) error {
		cut = append(cut, r)
		return nil
	})
	if got := conversations(cut); err != nil || !slices.Equal(got, []string{"trains,yes", "no after r1"}) {
		t.Errorf("got %q, %v", got, err)
	}
}
