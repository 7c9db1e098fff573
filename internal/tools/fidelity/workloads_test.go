package fidelity

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/tokentape/tokentape/internal/sim"
)

type text func(writer, int) string

// The bounds on the cached share, in points, are a little above what is
// measured, which varies slightly with the run's salt.
var workloads = []struct {
	name       string
	send       func(*client)
	server     sim.Config
	share      float64
	blindShare float64 // if the trace has no cached counts, and that matters
}{
	{name: "English conversations", send: conversations(writer.english), share: 1},
	{name: "Chinese conversations", send: conversations(writer.chinese), share: 1},
	{name: "Go conversations", send: conversations(writer.golang), share: 1},
	{name: "JSON conversations", send: conversations(writer.json), share: 1, blindShare: 1.5},
	{name: "content parts", send: contentParts, share: 1},
	{name: "tool calls", send: toolLoops(1, false), share: 1},
	{name: "parallel tool calls", send: toolLoops(3, false), share: 1},
	{name: "generated tool calls", send: generatedCalls, share: 1},
	{name: "template ignores tools", send: toolLoops(2, false), server: sim.Config{IgnoreTools: true}, share: 1},
	{name: "reasoning beside calls", send: toolLoops(1, true), share: 1},
	{name: "reasoning sent back", send: conversations(writer.english), server: sim.Config{Reasoning: true}, share: 1},
	{name: "text completions", send: completions, share: 1},
	{name: "prompt lists", send: promptLists, share: 2},
	{name: "prompt lists with one opening", send: fewShotLists, share: 1, blindShare: 5},
	{name: "token ids", send: tokenIDs, share: 1},

	{name: "first seen with Chinese", send: firstSeenWith(writer.chinese), share: 1},
	{name: "first seen with base64", send: firstSeenWith(writer.base64), share: 1},
	{name: "first seen with numbers", send: firstSeenWith(writer.numbers), share: 1},
	{name: "first seen cancelled", send: firstSeenCancelled, share: 1},
	{name: "prefix of an earlier request", send: prefixOfEarlier, share: 1},
	{name: "twenty tools", send: twentyTools, share: 1},
	{name: "subsets of tools", send: toolSubsets, share: 1},
	{name: "same questions across tool sets", send: toolGrid, share: 1},
	{name: "one-word messages", send: oneWordMessages, share: 2},
	{name: "many siblings", send: manySiblings, share: 1},
	{name: "short instruction", send: shortInstruction, share: 2},
	{name: "early timestamp", send: earlyTimestamp, share: 1, blindShare: 7.5},
	{name: "growing prompt", send: growingPrompt, share: 1},
	{name: "growing completion", send: growingCompletion, share: 1},
	{name: "short endings", send: shortEndings, share: 1},

	{name: "base64 tails", send: longTails(writer.base64, 0), share: 1, blindShare: 2},
	{name: "DNA tails", send: longTails(writer.dna, 0), share: 1},
	{name: "DNA tails after tools", send: longTails(writer.dna, 4), share: 1},
	{name: "DNA tails of one length", send: evenTails, share: 1, blindShare: 25},
	{name: "DNA tails and a cache without blocks", send: longTails(writer.dna, 0), server: sim.Config{BlockSize: 1}, share: 1},
	{name: "mixed tails", send: mixedTails, share: 1},
}

func TestWorkloads(t *testing.T) {
	for _, w := range workloads {
		t.Run(w.name, func(t *testing.T) {
			t.Parallel()
			roundTrip(t, w.server, w.send).check(t, 0.5, w.share)
		})
		// vLLM reports cached tokens only when it is told to.
		t.Run(w.name+"/no cached counts", func(t *testing.T) {
			t.Parallel()
			server := w.server
			server.NoCacheDetails = true
			roundTrip(t, server, w.send).check(t, 0.5, cmp.Or(w.blindShare, w.share))
		})
	}
}

// conversations interleaves users who send the server's replies back.
func conversations(write text) func(*client) {
	return func(c *client) {
		histories := slices.Repeat([][]object{{system(write(c.writer, 300))}}, 5)
		for range 4 {
			for i, history := range histories {
				history = append(slices.Clip(history), user(write(c.writer, c.between(30, 200))))
				histories[i] = append(history, c.send(chatPath, object{"messages": history}))
			}
		}
	}
}

func contentParts(c *client) {
	part := func(text string) object { return object{"type": "text", "text": text} }
	rules, manual := system([]object{part(c.english(100)), part(c.json(100))}), part(c.english(200))
	for range 10 {
		history := []object{rules, user([]object{manual, part(c.golang(90)), part(c.english(24))})}
		c.ask(nil, history...)
		c.ask(nil, append(history, assistant([]object{part(c.english(40))}), user([]object{part(c.english(24))}))...)
	}
}

// toolLoops has users ask twice, with two rounds of calls for each question.
func toolLoops(parallel int, reasoning bool) func(*client) {
	return func(c *client) {
		rules, tools := system(c.english(200)), c.tools(4)
		for range 4 {
			history := []object{rules}
			for range 2 {
				history = append(history, user(c.english(c.between(12, 60))))
				c.ask(tools, history...)
				for round := range 2 {
					caller := assistant([]any{nil, c.english(12)}[round])
					if reasoning {
						caller["reasoning_content"] = c.english(c.between(50, 200))
					}
					var calls, results []object
					for range parallel {
						id := "call_" + c.base64(9)
						arguments := []string{"{}", fmt.Sprintf(`{"order_id": %d, "note": %q}`, c.IntN(1e6), c.english(12))}[min(1, c.IntN(4))]
						calls = append(calls, object{"id": id, "type": "function", "function": object{"name": "get_" + c.word(), "arguments": arguments}})
						results = append(results, object{"role": "tool", "tool_call_id": id, "content": c.json(c.between(35, 150))})
					}
					caller["tool_calls"] = calls
					history = append(append(history, caller), results...)
					c.ask(tools, history...)
				}
				history = append(history, assistant(c.english(40)))
			}
		}
	}
}

// generatedCalls sends back the calls that the server chose to make.
func generatedCalls(c *client) {
	rules, tools, calls := system(c.english(200)), c.tools(4), 0
	for range 4 {
		history := []object{rules, user(c.english(40))}
		for range 6 {
			reply := c.send(chatPath, object{"messages": history, "tools": tools})
			next := user(c.english(40))
			if made, _ := reply["tool_calls"].([]any); len(made) > 0 {
				next = object{"role": "tool", "tool_call_id": made[0].(object)["id"], "content": c.json(100)}
				calls++
			}
			history = append(history, reply, next)
		}
	}
	if calls == 0 {
		c.t.Error("the server called no tool")
	}
}

func completions(c *client) {
	examples := c.english(400)
	for range 20 {
		c.complete(examples + "\n\n" + c.english(c.between(50, 200)))
	}
}

func promptLists(c *client) {
	examples := c.english(300)
	for range 20 {
		repeated := c.english(60)
		c.complete([]string{examples + c.english(100), examples + c.json(100), repeated, repeated})
	}
}

func fewShotLists(c *client) {
	examples := c.json(300)
	for range 20 {
		prompts := make([]string, c.between(2, 5))
		for i := range prompts {
			prompts[i] = examples + "\n" + c.english(c.between(24, 150))
		}
		c.complete(prompts)
	}
}

func tokenIDs(c *client) {
	ids := func(n int) []int {
		ids := make([]int, n)
		for i := range ids {
			ids[i] = c.between(100, 50_000)
		}
		return ids
	}
	shared := ids(300)
	for range 20 {
		c.complete(slices.Concat(shared, ids(c.between(20, 200))))
	}
}

func shortQuestions(c *client, rules object) {
	for range 20 {
		c.ask(nil, rules, user(c.english(c.between(12, 60))))
	}
}

func firstSeenWith(write text) func(*client) {
	return func(c *client) {
		rules := system(c.english(300))
		c.ask(nil, rules, user(write(c.writer, 3000)))
		shortQuestions(c, rules)
	}
}

func firstSeenCancelled(c *client) {
	rules := system(c.chinese(400))
	c.abandon(rules, user(c.english(100)))
	shortQuestions(c, rules)
}

func prefixOfEarlier(c *client) {
	for range 10 {
		history := []object{system(c.english(100)), user(c.english(60)), assistant(c.english(40)), user(c.dna(600))}
		c.ask(nil, history...)
		c.ask(nil, history[:2]...)
	}
}

func twentyTools(c *client) {
	rules, tools := system(c.english(100)), c.tools(20)
	for range 20 {
		c.ask(tools, rules, user(c.english(c.between(12, 200))))
	}
}

func toolSubsets(c *client) {
	rules, tools := system(c.english(200)), c.tools(10)
	for range 30 {
		subset := slices.DeleteFunc(slices.Clone(tools), func(object) bool { return c.IntN(3) == 0 })
		c.ask(subset, rules, user(c.english(c.between(12, 100))))
	}
}

// toolGrid leaves most requests no text of their own to make up a difference.
func toolGrid(c *client) {
	rules, tools := system(c.english(200)), c.tools(8)
	for _, write := range []text{writer.english, writer.chinese, writer.golang, writer.json, writer.numbers} {
		question := user(write(c.writer, 150))
		for from := range 4 {
			c.ask(tools[from:from+2+from%3], rules, question)
		}
	}
}

func oneWordMessages(c *client) {
	for range 12 {
		var history []object
		for range 5 {
			history = append(history, user([]string{"yes", "no", "why", "next"}[c.IntN(4)]))
			c.ask(nil, history...)
			history = append(history, assistant([]string{"ok", "done"}[c.IntN(2)]))
		}
	}
}

// manySiblings follows a distinct word with a long text that all have in
// common, so that two words that became one would show as a large hit.
func manySiblings(c *client) {
	rules, answer, question := system(c.english(24)), assistant(c.english(60)), user(c.english(24))
	for i := range 200 {
		c.ask(nil, rules, user(string([]rune{'一' + rune(i)})), answer, question)
	}
}

func shortInstruction(c *client) {
	for range 30 {
		c.ask(nil, user("Translate the following message into French, and keep its tone and its formatting as they are:\n"+c.english(c.between(24, 100))))
	}
}

func earlyTimestamp(c *client) {
	opening, rules := c.english(48), c.english(100)
	for i := range 30 {
		c.ask(nil, system(fmt.Sprintf("%s The time is 2026-03-01 09:%02d:%02d. %s", opening, 2*i, c.IntN(60), rules)), user(c.english(24)))
	}
}

func growingPrompt(c *client) {
	for range 3 {
		transcript := c.english(48)
		for range 10 {
			transcript += "\n" + c.english(c.between(12, 48))
			c.ask(nil, user(transcript))
		}
	}
}

// growingCompletion appends so little that a text often ends in the same block as the one before.
func growingCompletion(c *client) {
	for range 3 {
		file := c.golang(200)
		for range 15 {
			file += repeat(c.between(1, 12), func() string { return " " + c.word() })
			c.complete(file)
		}
	}
}

// shortEndings look like appending wherever the second question is the longer.
func shortEndings(c *client) {
	for range 20 {
		passage := c.english(c.between(100, 400))
		for range 2 {
			c.ask(nil, user(passage+"\n"+c.english(c.between(12, 36))))
		}
	}
}

func longTails(write text, tools int) func(*client) {
	return func(c *client) {
		rules, tools := system(c.english(600)), c.tools(tools)
		for range 20 {
			c.ask(tools, rules, user(write(c.writer, c.between(600, 1200))))
		}
	}
}

func evenTails(c *client) {
	rules := system(c.english(600))
	for range 20 {
		c.ask(nil, rules, user(c.dna(900)))
	}
}

// mixedTails lie on no one line, so fitting one would mislead.
func mixedTails(c *client) {
	rules := system(c.english(600))
	for range 15 {
		c.ask(nil, rules, user(c.english(c.between(24, 100))))
		c.ask(nil, rules, user(c.dna(c.between(600, 1200))))
	}
}
