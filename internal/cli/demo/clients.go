// Package demo plays the users of a small support chat, for "tokentape demo".
package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/server"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/transport"
)

// The size of the traffic.
const (
	Users = 16
	Turns = 4
)

// ClassHeader names each request's team.
const ClassHeader = "X-Team"

const (
	support  = "support"
	receipts = "receipts"
	bookings = "bookings"
)

var teams = []string{support, receipts, support, bookings}

var policies = []string{
	"You help the customers of a bicycle shop with orders, repairs and returns.",
	"Ask for the order number before you discuss an order, and never guess a delivery date.",
	"A part can be returned within 30 days if it has not been fitted.",
	"Repairs are booked in half-hour slots, from Tuesday to Saturday.",
	"If a fault could make a bicycle unsafe to ride, say so before anything else.",
}

var questions = []string{
	"My order %d has not arrived yet. Could you tell me where it is?",
	"The rear brake on the bicycle from order %d squeals when it rains. Is that dangerous?",
	"I would like to return the saddle from order %d, because it is too narrow.",
	"Can I book a repair for Saturday morning? It is about order %d.",
	"Which inner tubes fit the tyres that came with order %d?",
}

// Chat holds multi-turn conversations with a server. They send each reply back. Half of
// them share a long system prompt, and a quarter spoil the same one with a clock.
func Chat(ctx context.Context, url, model string) error {
	endpoint, err := transport.ParseEndpoint(url)
	if err != nil {
		return err
	}
	pool := transport.NewPool()
	defer pool.CloseIdleConnections()

	users, ctx := errgroup.WithContext(ctx)
	for n := range Users {
		team := teams[n%len(teams)]
		client := &server.Client{Endpoint: endpoint, Transport: pool, Header: http.Header{ClassHeader: {team}}}
		users.Go(func() error { return converse(ctx, client, model, team, n) })
	}
	return users.Wait()
}

func converse(ctx context.Context, client *server.Client, model, team string, user int) error {
	random := rand.New(rand.NewPCG(1, uint64(user)))
	request := &api.Request{API: api.Chat, Model: model, Stream: true}
	say := func(role, text string) {
		request.Messages = append(request.Messages, api.Message{Role: role, Parts: []api.Part{{Text: api.Text{Value: text}}}})
	}
	instructions := strings.Join(slices.Repeat(policies, 12), "\n")
	if team == receipts {
		say(api.RoleUser, receipt(random))
	} else {
		say(api.RoleSystem, instructions)
	}

	pause := time.Duration(user) * 250 * time.Millisecond
	for range Turns {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
		if team == bookings {
			request.Messages[0].Parts[0].Text.Value = "The time is " + time.Now().Format("15:04:05.000000") + ".\n" + instructions
		}
		say(api.RoleUser, fmt.Sprintf(questions[random.IntN(len(questions))], 10000+random.IntN(90000)))
		answer := client.Send(ctx, server.Call{API: api.Chat, Body: request.Encode(), Session: fmt.Sprint("user-", user), KeepText: true})
		if answer.Outcome != trace.OK {
			return fmt.Errorf("a demo request ended as %s", answer.Outcome)
		}
		request.Messages = append(request.Messages, answer.Choices[0])
		pause = time.Duration(600+random.IntN(600)) * time.Millisecond
	}
	return nil
}

// receipt is a pasted document that no other user has.
func receipt(random *rand.Rand) string {
	var b strings.Builder
	for range 20 + random.IntN(60) {
		fmt.Fprintf(&b, "Part %d, quantity %d, price %d.%02d\n", random.IntN(1e6), 1+random.IntN(4), random.IntN(90), random.IntN(100))
	}
	return b.String()
}
