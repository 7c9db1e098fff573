package main

import (
	"io"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/explain"
	"github.com/tokentape/tokentape/internal/workload/schedule"
)

func explainSections(s *traceSelection, o *explain.Options) []section {
	return append([]section{{"", []option{
		{name: "block-size", set: toCount(&o.BlockSize, 1), fallback: "what the cached counts show, else 16", usage: "`TOKENS` in a block of the recorded server's cache"},
		{name: "cache-tokens", set: toCount(&o.CacheTokens, 1), fallback: "what the misses show", usage: "`TOKENS` that each replica's cache held"},
	}}}, s.sections()...)
}

func explainCommand() *cli.Command {
	return &cli.Command{
		Name:        "explain",
		Usage:       "say why prompts missed the cache, whose doing it is, and what happened in the slow periods",
		UsageText:   "tokentape explain TRACE... [--html FILE] [options]",
		Description: traceHelp + "\nIt contacts no server, and needs no text.",
		Flags:       append(pageFlags(), flagsOf(explainSections(&traceSelection{}, &explain.Options{}))...),
		Action:      runExplain,
	}
}

func runExplain(c *cli.Context) error {
	var selection traceSelection
	var o explain.Options
	sections := explainSections(&selection, &o)
	records, loaded, indexes, err := selection.open(c, sections)
	if err != nil {
		return err
	}
	defer records.Close()
	o.Requests, o.Replay = indexes, replayOfSame(c, sections)
	if len(selection.OnlyModels)+len(selection.OnlySources) > 0 {
		servers := schedule.Filter{OnlyModels: selection.OnlyModels, OnlySources: selection.OnlySources}
		if o.Served, err = schedule.Select(loaded, servers, 0); err != nil {
			return err
		}
	}
	result, err := explain.Explain(c.Context, loaded, o)
	if err != nil {
		return err
	}
	result.Warnings = slices.Insert(result.Warnings, 0, records.Warnings()...)
	err = writeFlagFile(c, "html", func(w io.Writer) error { return explain.Page(result, loaded, indexes).HTML(w) })
	if err != nil || c.String("html") == "-" {
		return err
	}
	return show(c, result, explain.Text)
}

// replayOfSame begins a command that replays the same traces, of the same models and sources.
func replayOfSame(c *cli.Context, sections []section) string {
	kept := keepOptions(sections, func(o option) bool { return o.name == "only-model" || o.name == "only-source" })
	command := replayCommandFor(c, append(kept, givenImports(c)...))
	if c.Bool("skip-bad") {
		command += " --skip-bad"
	}
	return command
}
