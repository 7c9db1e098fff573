package api

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// every repeats an event n times.
func every(first, gap time.Duration, n int, data string) (events []timed) {
	for i := range n {
		events = append(events, timed{first + time.Duration(i)*gap, data})
	}
	return events
}

// ending closes a reply at its limit, with the members of a usage object if there are any.
func ending(usage string) []timed {
	events := []timed{{time.Minute, `{"choices":[{"delta":{},"finish_reason":"length"}]}`}}
	if usage != "" {
		events = append(events, timed{time.Minute, `{"choices":[],"usage":{` + usage + `}}`})
	}
	return events
}

func TestPaceCountsOnlyTokensThatWereStreamedInTheTime(t *testing.T) {
	const (
		forty   = `"completion_tokens":40`
		thought = forty + `,"completion_tokens_details":{"reasoning_tokens":30}`
		instant = 20 * time.Microsecond
	)
	one, four, thinks := says(`"content":" sea"`), says(`"content":" sea sky sun sand"`), says(`"reasoning":" hm"`)
	for name, c := range map[string]struct {
		events []timed
		usage  string
		want   Pace
	}{
		"a token an event":      {every(100*ms, 10*ms, 40, one), forty, Pace{Tokens: 39, Time: 390 * ms}},
		"four tokens an event":  {every(100*ms, 40*ms, 10, four), forty, Pace{Tokens: 36, Time: 360 * ms}},
		"one token, then fours": {slices.Concat(every(100*ms, 0, 1, one), every(140*ms, 40*ms, 10, four)), `"completion_tokens":41`, Pace{Tokens: 40, Time: 400 * ms}},
		"fast, after a queue":   {every(9000*ms, ms, 40, one), forty, Pace{Tokens: 39, Time: 39 * ms}},
		"no counts":             {every(100*ms, 10*ms, 40, one), "", Pace{}},

		"streamed reasoning":          {slices.Concat(every(10*ms, 10*ms, 30, thinks), every(310*ms, 10*ms, 10, one)), thought, Pace{Tokens: 39, Time: 390 * ms}},
		"hidden reasoning":            {every(310*ms, 10*ms, 10, one), thought, Pace{Tokens: 9, Time: 90 * ms}},
		"hidden, in SGLang's words":   {every(310*ms, 10*ms, 10, one), forty + `,"reasoning_tokens":30`, Pace{Tokens: 9, Time: 90 * ms}},
		"hidden, and counted apart":   {every(310*ms, 10*ms, 10, one), `"completion_tokens":10,"reasoning_tokens":30`, Pace{Tokens: 9, Time: 90 * ms}},
		"hidden, and not told":        {every(310*ms, 10*ms, 10, one), forty, Pace{Tokens: 9, Time: 90 * ms, Estimated: true}},
		"a word in place of thinking": {slices.Concat(every(10*ms, 0, 1, thinks), every(310*ms, 10*ms, 10, one)), thought, Pace{Tokens: 9, Time: 90 * ms}},

		"held to the end":         {every(400*ms, instant, 40, one), forty, Pace{Lump: true}},
		"held, and let go slowly": {every(2000*ms, 800*time.Microsecond, 40, one), forty, Pace{Lump: true}},
		"at once, in one read":    {every(ms, 0, 40, one), forty, Pace{}},
		"held, with no counts":    {every(400*ms, instant, 40, one), "", Pace{Lump: true}},
		"joined in one event":     {every(400*ms, 0, 1, says(`"content":"a b c d e f g h i j k l"`)), `"completion_tokens":12`, Pace{Lump: true}},
		"a few together":          {every(400*ms, instant, 3, one), `"completion_tokens":3`, Pace{}},
		"held, and then streamed": {slices.Concat(every(300*ms, 0, 30, one), every(310*ms, 10*ms, 10, one)), forty, Pace{Tokens: 10, Time: 100 * ms}},
		"held twice":              {slices.Concat(every(200*ms, 0, 20, one), every(400*ms, 0, 20, one)), forty, Pace{Tokens: 20, Time: 200 * ms}},
	} {
		same(t, name, measure(EndClean, slices.Concat(c.events, ending(c.usage))...).Pace, c.want)
	}
}

func TestTheTokenThatEndsAReplyIsNotInItsPace(t *testing.T) {
	events := append(every(100*ms, 10*ms, 4, word), timed{140 * ms, stop}, timed{140 * ms, counted(5)})
	same(t, "pace", measure(EndClean, events...).Pace, Pace{Tokens: 3, Time: 30 * ms})
}

func TestEachOfSeveralRepliesIsTimedAlone(t *testing.T) {
	second := `{"choices":[{"index":1,"delta":{"content":"a"}}]}`
	events := slices.Concat(every(100*ms, 10*ms, 10, word), every(900*ms, 10*ms, 10, second), ending(`"completion_tokens":20`))
	same(t, "pace", measure(EndClean, events...).Pace, Pace{Tokens: 18, Time: 180 * ms})
}

func TestASummaryOfReasoningIsNotInThePace(t *testing.T) {
	m := Responses.NewMeter(200, "text/event-stream")
	m.KeepGaps = true
	for _, e := range slices.Concat(
		every(100*ms, 10*ms, 20, `{"type":"response.reasoning_summary_text.delta","delta":" sum"}`),
		every(900*ms, 10*ms, 10, `{"type":"response.output_text.delta","delta":" sea"}`),
		every(time.Second, 0, 1, `{"type":"response.completed","response":{"status":"incomplete",`+
			`"usage":{"output_tokens":70,"output_tokens_details":{"reasoning_tokens":60}}}}`),
	) {
		m.Feed(fmt.Appendf(nil, "data: %s\n\n", e.data), e.at)
	}
	same(t, "pace", m.Finish(EndClean).Pace, Pace{Tokens: 9, Time: 90 * ms})
}
