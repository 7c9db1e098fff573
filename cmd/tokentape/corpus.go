package main

import (
	"cmp"
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/corpus"
	"github.com/tokentape/tokentape/internal/privacy/review"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/storage"
)

func corpusSections(o *corpus.Options, exclude *string) []section {
	toShare := func(into *float64, example string) func(string) error {
		return func(s string) error {
			if toFactor(into, example)(s) != nil || *into > 1 {
				return errors.New("give a share of at most 100%, such as " + example)
			}
			return nil
		}
	}
	return []section{{"", []option{
		{name: "size", set: toCount(&o.Size, 1), usage: "`N` requests in the corpus (required)"},
		{name: "max-session-share", set: toShare(&o.SessionShare, "10%"), fallback: "10%", usage: "the largest `SHARE` of them from one session"},
		{name: "similarity", set: toShare(&o.Similarity, "85%"), fallback: "85%", usage: "`SHARE` of phrases in common that makes a near-duplicate; 100% removes only exact ones"},
		{name: "exclude", set: toText(exclude), usage: "leave out requests that hold a text of this `FILE`, cut down from 'audit --review'"},
		{name: "allow-raw", isSwitch: true, set: toSwitch(&o.AllowRaw), usage: "accept a trace that holds unsanitized text"},
		{name: "seed", set: toSeed(&o.Seed), fallback: "0", usage: "`N` that fixes the sample"},
	}}}
}

func corpusCommand() *cli.Command {
	return &cli.Command{
		Name:        "corpus",
		Usage:       "draw a small, representative regression set from a trace",
		UsageText:   "tokentape corpus TRACE... --size N --out FILE [options]",
		Description: traceHelp + "\nThe manifest is written to FILE.manifest.json.",
		Flags: append(flagsOf(corpusSections(&corpus.Options{}, new(string))),
			&cli.StringFlag{Name: "out", Usage: "`FILE` ending in .jsonl, .jsonl.zst or .parquet (required)"}, skipBadFlag(), forceFlag(), jsonFlag()),
		Action: runCorpus,
	}
}

func runCorpus(c *cli.Context) error {
	o, exclude := corpus.Options{SessionShare: corpus.DefaultSessionShare, Similarity: corpus.DefaultSimilarity}, ""
	paths, err := traceArgs(c)
	switch err := cmp.Or(err, readOptions(c, corpusSections(&o, &exclude))); {
	case err != nil:
		return err
	case o.Size == 0:
		return usageErrorf("say how many requests to keep, like --size 200")
	case c.String("out") == "-":
		return usageErrorf("a corpus has a manifest beside it, so --out needs a file")
	}
	if exclude != "" {
		if o.Exclude, err = review.ReadIDs(exclude); err != nil {
			return err
		}
	}
	out, err := createTrace(c, "")
	if err != nil {
		return err
	}
	defer out.Abort()
	manifestFile, err := storage.Create(c.String("out")+".manifest.json", c.Bool("force"))
	if err != nil {
		return err
	}
	defer manifestFile.Abort()

	source, loaded, err := openWorkload(c, paths, reading{})
	if err != nil {
		return err
	}
	defer source.Close()
	records, manifest, err := corpus.Build(c.Context, loaded, o)
	if err != nil {
		return err
	}
	manifest.Out, manifest.Warnings = c.String("out"), append(manifest.Warnings, source.Warnings()...)
	for _, record := range records {
		if err := out.Write(record); err != nil {
			return err
		}
	}
	traceFile, err := out.Finish()
	if err != nil {
		return err
	}
	if err := rundir.WriteJSON(manifestFile, manifest); err != nil {
		return err
	}
	if err := storage.CommitAll(traceFile, manifestFile); err != nil {
		return err
	}
	return show(c, manifest, corpus.Text)
}
