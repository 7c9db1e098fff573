package main

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace/synth"
)

// generation is what generate was asked for.
type generation struct {
	synth.Traffic
	duration   time.Duration
	promptFile string
	like       []string
}

func toCounts(into *synth.Distribution, least int) func(string) error {
	return func(s string) (err error) {
		if groupedBudget.MatchString(s) {
			return errors.New("commas divide a list: write one number without them, or a list with its larger number first")
		}
		*into, err = synth.ParseCounts(s, least)
		return err
	}
}

func (g *generation) sections() []section {
	return []section{{"", []option{
		{name: "like", set: toList(&g.like), repeatable: true, usage: "resemble `TRACE` in lengths, sessions, rate and prefix sharing, with none of its records"},
		{name: "requests", set: toCount(&g.Requests, 1), fallback: "100, or as many as --like has", usage: "`N` requests in all"},
		{name: "duration", set: toDuration(&g.duration), usage: "as many requests as arrive in this `TIME`"},
		{name: "seed", set: toSeed(&g.Seed), fallback: "0", usage: "`N` that fixes the trace"},
	}}, {"Without --like", g.trafficOptions()}}
}

func (g *generation) trafficOptions() []option {
	toAPI := func(name string) error {
		if g.API = api.ByName(name); g.API != api.Chat && g.API != api.Completions {
			return errors.New("choose from chat, completions")
		}
		return nil
	}
	toThinkTime := func(s string) error {
		times, err := synth.ParseTimes(s)
		g.ThinkTime = &times
		return err
	}
	return []option{
		{name: "context-tokens", set: toCounts(&g.Context, 1), fallback: "1024", usage: "`TOKENS` in each session's first prompt"},
		{name: "max-tokens", set: toCounts(&g.MaxTokens, 1), fallback: "128", usage: "`TOKENS` in each reply"},
		{name: "shared-prefix-tokens", set: toCounts(&g.SharedPrefix, 0), fallback: "0", usage: "`TOKENS` of the first prompt that sessions share; a list makes a prefix of each length"},
		{name: "shared-prefixes", set: toCount(&g.Prefixes, 1), fallback: "1", usage: "`N` different prefixes, each as likely as the others"},
		{name: "turns", set: toCounts(&g.Turns, 1), fallback: "1", usage: "`N` requests in each session, each sending the last reply back"},
		{name: "think-time", set: toThinkTime, fallback: "about 16 arrivals", usage: "`TIME` from one turn of a session to its next"},
		{name: "prompt-file", set: toText(&g.promptFile), usage: "send the text of `FILE` as every prompt; the trace then holds that text"},
		{name: "api", set: toAPI, fallback: "chat", usage: "`API`: chat or completions"},
		{name: "rate", set: toRate(&g.Rate), fallback: "1", usage: "`N` Poisson arrivals a second"},
	}
}

func generateCommand() *cli.Command {
	return &cli.Command{
		Name:      "generate",
		Usage:     "write a synthetic trace",
		UsageText: "tokentape generate --out FILE [--like TRACE] [options]",
		Description: "Tokens, turns and the think time may each be a distribution, such as 200-2000, exponential:800, normal:800,200, " +
			"p50=800,p95=4000,max=8000 or 200:80%,4000:20%.",
		Flags:  append([]cli.Flag{traceOutFlag(), skipBadFlag(), forceFlag(), jsonFlag()}, flagsOf(new(generation).sections())...),
		Action: runGenerate,
	}
}

func runGenerate(c *cli.Context) (err error) {
	g := generation{Traffic: synth.Traffic{
		API: api.Chat, Requests: 100, Turns: synth.Fixed(1), Context: synth.Fixed(1024), MaxTokens: synth.Fixed(128), Rate: 1,
	}}
	if c.Args().Present() && c.IsSet("like") {
		return usageErrorf("each trace needs a --like of its own")
	}
	if err := cmp.Or(noArgs(c), readOptions(c, g.sections())); err != nil {
		return err
	}
	if c.IsSet("requests") && c.IsSet("duration") {
		return usageErrorf("--requests and --duration cannot be combined: each sets the trace's length")
	}
	if len(g.like) > 0 {
		return generateLike(c, g)
	}
	imports := newImportUse(c)
	if err := cmp.Or(imports.check(), g.setLength(g.Rate)); err != nil {
		return err
	}
	if err := checkTraffic(c, g.Traffic); err != nil {
		return err
	}
	if g.promptFile != "" {
		if g.Prompt, err = synth.ReadPrompt(g.promptFile); err != nil {
			return err
		}
	}
	out, err := createTrace(c, "")
	if err != nil {
		return err
	}
	defer out.Abort()
	if err := g.Write(out.Write); err != nil {
		return err
	}
	return commitTrace(c, out, g.Requests)
}

// setLength turns --duration into requests. A rate of zero is unknown.
func (g *generation) setLength(rate float64) error {
	if g.duration > 0 {
		requests := math.Round(rate * g.duration.Seconds())
		if requests < 1 || requests > synth.MaxRequests {
			return usageErrorf("--duration must hold from 1 to %d requests, which arrive at %.3g a second", synth.MaxRequests, rate)
		}
		g.Requests = int(requests)
	}
	switch {
	case g.Requests > synth.MaxRequests:
		return usageErrorf("--requests cannot be more than %d; replay --loop repeats a shorter trace", synth.MaxRequests)
	case rate > 0 && float64(g.Requests)/rate > synth.MaxSpan.Seconds():
		return usageErrorf("the rate is too low: the trace would last over ten years")
	}
	return nil
}

// checkTraffic judges a distribution by its median.
func checkTraffic(c *cli.Context, t synth.Traffic) error {
	for _, name := range []string{"context-tokens", "shared-prefix-tokens", "shared-prefixes", "turns"} {
		if c.IsSet("prompt-file") && c.IsSet(name) {
			return usageErrorf("--prompt-file and --%s cannot be combined: the file is the whole prompt", name)
		}
	}
	context, turns := t.Context.Median(), t.Turns.Median()
	hasTurns := turns > 1 || t.Turns.Varies()
	switch longest := float64(context) + float64(turns)*(float64(t.MaxTokens.Median())+synth.FollowUpTokens); {
	case c.IsSet("skip-bad"):
		return usageErrorf("--skip-bad needs --like: no other trace is read")
	case t.SharedPrefix.Median() > context:
		return usageErrorf("--shared-prefix-tokens cannot be more than --context-tokens (%d), which includes it", context)
	case t.Prefixes > 0 && t.SharedPrefix.Median() == 0 && !t.SharedPrefix.Varies():
		return usageErrorf("--shared-prefixes needs --shared-prefix-tokens, which says how long they are")
	case t.Prefixes == 0 && t.SharedPrefix.Varies() && !t.SharedPrefix.IsList():
		return usageErrorf("a distribution of --shared-prefix-tokens needs --shared-prefixes, which says how many there are")
	case t.Prefixes > synth.MaxRequests:
		return usageErrorf("--shared-prefixes cannot be more than %d", synth.MaxRequests)
	case t.ThinkTime != nil && !hasTurns:
		return usageErrorf("--think-time needs --turns: it is the time between two of them")
	case turns > t.Requests:
		return usageErrorf("--turns cannot be more than --requests (%d), which counts every turn", t.Requests)
	case hasTurns && t.API != api.Chat:
		return usageErrorf("--turns and --api %s cannot be combined: only chats have turns", t.API.Name)
	case longest > synth.MaxTokens:
		return usageErrorf("--context-tokens, --max-tokens and --turns add up to %.0f tokens, which no model holds", longest)
	}
	return nil
}
