package synth

import (
	"container/heap"
	"errors"
	"fmt"
	"time"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload/schedule"
)

// Traffic describes a trace whose sessions may differ from each other.
type Traffic struct {
	API          *api.API
	Requests     int
	Turns        Distribution
	Context      Distribution
	SharedPrefix Distribution
	MaxTokens    Distribution
	ThinkTime    *Distribution // from arrival to arrival
	Prefixes     int           // zero is one, or one for each value if SharedPrefix is a list
	Prompt       string
	Rate         float64
	Seed         uint64
}

// Each draw has a salt, so that it is independent of the session's others.
const (
	drawTurns = iota + 1
	drawContext
	drawPrefix
	drawReply
	drawThink
	drawText
)

func draw(values ...uint64) float64 { return mix.Fraction(mix.Of(values...)) }

// Write makes the trace's records, in arrival order.
func (t Traffic) Write(write func(*format.Record) error) error {
	if t.ThinkTime == nil && t.Prefixes <= 1 && !t.Turns.Varies() && !t.Context.Varies() && !t.SharedPrefix.Varies() && !t.MaxTokens.Varies() {
		return Spec{
			API: t.API, Requests: t.Requests, Turns: t.Turns.Median(), Context: t.Context.Median(), SharedPrefix: t.SharedPrefix.Median(),
			MaxTokens: t.MaxTokens.Median(), Prompt: t.Prompt, Rate: t.Rate, Seed: t.Seed,
		}.Write(write)
	}
	if t.ThinkTime == nil {
		mean := turnGap / t.Rate
		t.ThinkTime = &Distribution{quantile: func(p float64) float64 { return mean * (0.5 + p) }, most: 2 * mean}
	}
	t.Seed = mix.Of(t.Seed, mix.String(fmt.Sprintln(t.API.Name, t.Requests, t.Turns.text, t.Context.text, t.SharedPrefix.text,
		t.MaxTokens.text, t.ThinkTime.text, t.Prefixes, t.Prompt, t.Rate)))

	sessions := 0
	for planned := 0; planned < t.Requests; sessions++ {
		planned += t.turnsOf(sessions)
	}
	starts := schedule.Arrivals{Rate: t.Rate * float64(sessions) / float64(t.Requests)}.Times(sessions, t.Seed)
	var due agenda
	unplanned, origin := t.Requests, starts.At(0)
	for n, next := 0, 0; n < t.Requests; n++ {
		if next < sessions {
			if at := starts.At(next) - origin; len(due) == 0 || at < due[0].at {
				turns := min(t.turnsOf(next), unplanned)
				heap.Push(&due, appointment{at: at, session: next, turns: turns})
				next, unplanned = next+1, unplanned-turns
			}
		}
		a := &due[0]
		record, err := t.record(*a)
		if err != nil {
			return err
		}
		record.ID, record.Arrival = recordID(t.Seed, n), a.at.Microseconds()
		if err := write(record); err != nil {
			return err
		}
		think := t.ThinkTime.at(draw(t.Seed, uint64(a.session), drawThink, uint64(a.turn)))
		a.at += time.Duration(think * float64(time.Second))
		if a.turn++; a.turn == a.turns {
			heap.Pop(&due)
		} else {
			heap.Fix(&due, 0)
		}
	}
	return nil
}

func (t Traffic) turnsOf(session int) int {
	return t.Turns.count(draw(t.Seed, uint64(session), drawTurns))
}

// prefix is the shared text that a draw falls on.
func (t Traffic) prefix(p float64) (key uint64, tokens int) {
	if list := t.SharedPrefix.list; list != nil && t.Prefixes == 0 {
		return mix.Of(t.Seed, drawPrefix, uint64(list.index(p)), 0), t.SharedPrefix.count(p)
	}
	all := float64(max(1, t.Prefixes))
	i := int(p * all)
	return mix.Of(t.Seed, drawPrefix, uint64(i), 0), t.SharedPrefix.count((float64(i) + 0.5) / all)
}

func (t Traffic) record(a appointment) (*format.Record, error) {
	own := mix.Of(t.Seed, uint64(a.session))
	reply := func(turn int) piece {
		key := mix.Of(own, drawReply, uint64(turn))
		return piece{key, t.MaxTokens.count(draw(key)), api.RoleAssistant}
	}
	last := reply(a.turn)
	record := newRecord(t.API, own, last.tokens)
	if t.Prompt != "" {
		request := api.Request{API: t.API, Stream: true, MaxTokens: last.tokens, Messages: []api.Message{say(api.RoleUser, t.Prompt)}}
		record.Mode, record.Body = trace.ModeRaw, request.Encode()
		return record, nil
	}
	context := t.Context.count(draw(own, drawContext))
	key, shared := t.prefix(draw(own, drawPrefix))
	shared = min(shared, context-1) // a chat ends with the user's words
	prompt := pieces{}.with(key, shared, api.RoleSystem).with(mix.Of(own, drawText), context-shared, api.RoleUser)
	for turn := range a.turn {
		prompt = append(prompt, reply(turn)).with(mix.Of(own, drawText, uint64(turn)), FollowUpTokens, api.RoleUser)
	}
	switch {
	case prompt.tokens() > MaxTokens:
		return nil, fmt.Errorf("a session has grown past %d tokens, which no model holds; give its lengths and turns a max=", MaxTokens)
	case a.at > MaxSpan:
		return nil, errors.New("the trace would last over ten years; give the think time a max=")
	}
	setBody(record, prompt, last)
	return record, nil
}

// An appointment is the next turn of a session that is under way.
type appointment struct {
	at                   time.Duration
	session, turn, turns int
}

// An agenda is a heap, with the earliest first.
type agenda []appointment

func (a agenda) Len() int           { return len(a) }
func (a agenda) Less(i, j int) bool { return a[i].at < a[j].at }
func (a agenda) Swap(i, j int)      { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(x any)        { *a = append(*a, x.(appointment)) }

func (a *agenda) Pop() any {
	*a = (*a)[:len(*a)-1]
	return nil
}
