package main

import (
	"fmt"
	"io"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/trace/synth"
)

type likeTrace struct {
	writtenTrace
	*synth.Likeness
}

func generateLike(c *cli.Context, g generation) error {
	for _, o := range g.trafficOptions() {
		if o.isSet(c) {
			return usageErrorf("--like and --%s cannot be combined: the source decides that; replay's --users, --speed and --scale-lengths change a load", o.name)
		}
	}
	out, err := createTrace(c, "")
	if err != nil {
		return err
	}
	defer out.Abort()
	model, warnings, err := fitSource(c, g.like)
	if err != nil {
		return err
	}
	if g.duration > 0 && model.Rate() == 0 {
		return usageErrorf("--duration needs a source whose requests arrive at different times; give --requests")
	}
	if !c.IsSet("requests") {
		g.Requests = model.Len()
	}
	if err := g.setLength(model.Rate()); err != nil {
		return err
	}
	likeness, err := model.Write(g.Requests, g.Seed, out.Write)
	if err != nil {
		return err
	}
	if err := out.Commit(); err != nil {
		return err
	}
	likeness.Warnings = append(likeness.Warnings, warnings...)
	defer warnAll(c.App.ErrWriter, likeness.Warnings)
	if c.String("out") == "-" {
		return likeness.Text(c.App.ErrWriter)
	}
	return show(c, likeTrace{writtenTrace{c.String("out"), g.Requests}, likeness}, func(w io.Writer, t likeTrace) error {
		if _, err := fmt.Fprintf(w, "Wrote %d requests to %s\n\n", t.Requests, t.Out); err != nil {
			return err
		}
		return t.Text(w)
	})
}

func fitSource(c *cli.Context, paths []string) (model *synth.Model, warnings []string, err error) {
	records, loaded, err := openWorkload(c, paths, reading{})
	if err != nil {
		return nil, nil, err
	}
	defer records.Close()
	for _, warning := range slices.Concat(records.Warnings(), loaded.Warnings()) {
		warnings = append(warnings, "in the source, "+warning)
	}
	model, err = synth.Fit(c.Context, loaded)
	return model, warnings, err
}
