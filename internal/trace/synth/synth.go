// Package synth makes traces up: from numbers, from distributions, or like a real one.
package synth

import (
	"fmt"
	"math"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/base/mix"
	"github.com/tokentape/tokentape/internal/privacy/shape"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/workload/schedule"
)

// FollowUpTokens is what each later turn adds beside the previous reply: the
// user's message and the template's tokens around both.
const FollowUpTokens = 48

// Spec describes a trace whose sessions are all alike. Its requests arrive as a Poisson process.
type Spec struct {
	API          *api.API
	Requests     int // in all, over all sessions
	Turns        int
	Context      int // tokens in a session's first prompt
	SharedPrefix int // of those, how many every session has in common
	MaxTokens    int
	Prompt       string // if set, every request sends this text
	Rate         float64
	Seed         uint64
}

// Write makes the trace's records, in arrival order.
func (s Spec) Write(write func(*format.Record) error) error {
	// Traces of different specs must not be taken for each other's duplicates.
	s.Seed = mix.Of(s.Seed, mix.String(fmt.Sprint(s.API.Name, s.Requests, s.Turns, s.Context, s.SharedPrefix, s.MaxTokens, s.Prompt, s.Rate)))
	times := schedule.Arrivals{Rate: s.Rate}.Times(s.Requests, s.Seed)
	i, origin := 0, times.At(0)
	for session, turn := range s.order {
		record := s.record(uint64(session), turn)
		record.ID, record.Arrival = recordID(s.Seed, i), (times.At(i) - origin).Microseconds()
		i++
		if err := write(record); err != nil {
			return err
		}
	}
	return nil
}

const (
	// turnGap is about how many requests arrive from one turn of a session to its next.
	turnGap = 16
	// minStride keeps the turns of a long session apart while few are under way.
	minStride = 4
)

// order yields each request's session and turn. In each round one session starts,
// and those that started a whole number of strides ago take their next turn, so
// the mix of turns is steady. A few sessions simply take turns.
func (s Spec) order(yield func(session, turn int) bool) {
	sessions := (s.Requests + s.Turns - 1) / s.Turns
	stride := max(minStride, (turnGap+s.Turns-1)/s.Turns)
	if sessions <= turnGap {
		stride = sessions
	}
	for round := range sessions + (s.Turns-1)*stride {
		for turn := min(s.Turns-1, round/stride); turn >= 0 && round-turn*stride < sessions; turn-- {
			// The last sessions are shorter if the turns do not divide the requests.
			if session := round - turn*stride; turn*sessions+session < s.Requests && !yield(session, turn) {
				return
			}
		}
	}
}

func (s Spec) record(session uint64, turn int) *format.Record {
	own := mix.Of(s.Seed, session)
	record := newRecord(s.API, own, s.MaxTokens)
	request := &api.Request{API: s.API, Stream: true, MaxTokens: s.MaxTokens}
	reply := func(turn int) api.Message {
		return say(api.RoleAssistant, text(s.MaxTokens, 0, 0, mix.Of(own, uint64(turn), 1)))
	}

	switch {
	case s.Prompt != "":
		record.Mode, request.Messages = trace.ModeRaw, []api.Message{say(api.RoleUser, s.Prompt)}
	case s.API == api.Completions || s.SharedPrefix == 0 || s.SharedPrefix == s.Context:
		request.Messages = []api.Message{say(api.RoleUser, text(s.Context, s.SharedPrefix, s.Seed, own))}
	default:
		request.Messages = []api.Message{
			say(api.RoleSystem, text(s.SharedPrefix, 0, 0, s.Seed)),
			say(api.RoleUser, text(s.Context-s.SharedPrefix, 0, 0, own)),
		}
	}
	for earlier := range turn {
		request.Messages = append(request.Messages, reply(earlier), say(api.RoleUser, text(FollowUpTokens, 0, 0, mix.Of(own, uint64(earlier), 2))))
	}
	if s.Prompt == "" {
		record.PromptTokens = new(s.Context + turn*(s.MaxTokens+FollowUpTokens))
		record.Reply = api.EncodeReply([]api.Message{reply(turn)})
	}
	record.Body = request.Encode()
	return record
}

// text is a shaped text whose blocks follow from one seed as far as the shared
// tokens reach, and from another after that.
func text(tokens, shared int, sharedSeed, ownSeed uint64) string {
	if 0 < shared && shared < tokens {
		// Only whole blocks are shared. Stretch the text until the shared part ends
		// with one: a workload scales it back to the record's token count.
		boundary := blockEnd(shared)
		tokens, shared = int(math.Round(float64(tokens)*float64(boundary)/float64(shared))), boundary
	}
	t := shape.Text{Tokens: tokens}
	for n := 0; shape.BlockStart(n) < tokens; n++ {
		seed := ownSeed
		if min(shape.BlockStart(n+1), tokens) <= shared {
			seed = sharedSeed
		}
		t.Blocks = append(t.Blocks, mix.Of(seed, 3, uint64(n)))
	}
	return t.String()
}
