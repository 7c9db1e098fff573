package main

import (
	"cmp"
	"errors"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace/synth"
)

const (
	maxContextTokens = 1 << 24 // above any model's context
	maxRequests      = 10_000_000
	maxSpan          = 10 * 365 * 24 * time.Hour
)

func generateSections(s *synth.Spec, promptFile *string) []section {
	toAPI := func(name string) error {
		if s.API = api.ByName(name); s.API != api.Chat && s.API != api.Completions {
			return errors.New("choose from chat, completions")
		}
		return nil
	}
	return []section{{"", []option{
		{name: "requests", set: toCount(&s.Requests, 1), fallback: "100", usage: "`N` requests in all"},
		{name: "context-tokens", set: toCount(&s.Context, 1), fallback: "1024", usage: "`TOKENS` in each session's first prompt"},
		{name: "max-tokens", set: toCount(&s.MaxTokens, 1), fallback: "128", usage: "`TOKENS` in each reply"},
		{name: "shared-prefix-tokens", set: toCount(&s.SharedPrefix, 0), fallback: "0", usage: "`TOKENS` of the first prompt that all sessions share"},
		{name: "turns", set: toCount(&s.Turns, 1), fallback: "1", usage: "`N` requests in each session, each sending the last reply back"},
		{name: "prompt-file", set: toText(promptFile), usage: "send the text of `FILE` as every prompt; the trace then holds that text"},
		{name: "api", set: toAPI, fallback: "chat", usage: "`API`: chat or completions"},
		{name: "rate", set: toRate(&s.Rate), fallback: "1", usage: "`N` Poisson arrivals a second"},
		{name: "seed", set: toSeed(&s.Seed), fallback: "0", usage: "`N` that fixes the trace"},
	}}}
}

func generateCommand() *cli.Command {
	return &cli.Command{
		Name:      "generate",
		Usage:     "write a synthetic trace",
		UsageText: "tokentape generate --out FILE [options]",
		Flags:     append([]cli.Flag{traceOutFlag(), forceFlag(), jsonFlag()}, flagsOf(generateSections(&synth.Spec{}, new(string)))...),
		Action:    runGenerate,
	}
}

func runGenerate(c *cli.Context) (err error) {
	spec := synth.Spec{API: api.Chat, Requests: 100, Turns: 1, Context: 1024, MaxTokens: 128, Rate: 1}
	var promptFile string
	if err := cmp.Or(noArgs(c), readOptions(c, generateSections(&spec, &promptFile))); err != nil {
		return err
	}
	if err := checkSpec(c, spec); err != nil {
		return err
	}
	if promptFile != "" {
		if spec.Prompt, err = synth.ReadPrompt(promptFile); err != nil {
			return err
		}
	}
	out, err := createTrace(c, "")
	if err != nil {
		return err
	}
	defer out.Abort()
	if err := spec.Write(out.Write); err != nil {
		return err
	}
	return commitTrace(c, out, spec.Requests)
}

func checkSpec(c *cli.Context, s synth.Spec) error {
	for _, name := range []string{"context-tokens", "shared-prefix-tokens", "turns"} {
		if c.IsSet("prompt-file") && c.IsSet(name) {
			return usageErrorf("--prompt-file and --%s cannot be combined: the file is the whole prompt", name)
		}
	}
	switch longest := float64(s.Context) + float64(s.Turns)*(float64(s.MaxTokens)+synth.FollowUpTokens); {
	case s.Requests > maxRequests:
		return usageErrorf("--requests cannot be more than %d; replay --loop repeats a shorter trace", maxRequests)
	case float64(s.Requests)/s.Rate > maxSpan.Seconds():
		return usageErrorf("--rate is too low: the trace would last over ten years")
	case s.SharedPrefix > s.Context:
		return usageErrorf("--shared-prefix-tokens cannot be more than --context-tokens (%d), which includes it", s.Context)
	case s.Turns > s.Requests:
		return usageErrorf("--turns cannot be more than --requests (%d), which counts every turn", s.Requests)
	case s.Turns > 1 && s.API != api.Chat:
		return usageErrorf("--turns and --api %s cannot be combined: only chats have turns", s.API.Name)
	case longest > maxContextTokens:
		return usageErrorf("--context-tokens, --max-tokens and --turns add up to %.0f tokens, which no model holds", longest)
	}
	return nil
}
