package main

import (
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/sanitize"
)

type replyOptions struct {
	save           bool
	keyFile, rules string
}

func replySection(o *replyOptions) section {
	return section{"7. Answers", []option{
		{name: "save-replies", isSwitch: true, set: toSwitch(&o.save), usage: "keep the replies, redacted, for compare; they are sampled greedily and end naturally"},
		{name: "key-file", set: toText(&o.keyFile), fallback: "as for capture", usage: "`FILE` with the key for their stand-ins; use one for all runs"},
		{name: "rules", set: toText(&o.rules), usage: "`FILE` of your own patterns, words and allow-list for them"},
	}}
}

func (o replyOptions) configure(cfg *replay.Config) error {
	switch {
	case !o.save && o.keyFile != "":
		return usageErrorf("--key-file needs --save-replies")
	case !o.save && o.rules != "":
		return usageErrorf("--rules needs --save-replies")
	case !o.save:
		return nil
	}
	key, err := loadKey(o.keyFile, cfg.Out, cfg.Log)
	if err != nil {
		return err
	}
	var options []sanitize.Option
	if o.rules != "" {
		options = append(options, sanitize.WithRules(o.rules))
	}
	cfg.SaveReplies, err = sanitize.New(key, trace.ModeRedact, options...)
	return err
}
