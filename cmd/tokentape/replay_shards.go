package main

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/replay"
)

// jobIndex is the variable in which Kubernetes numbers the pods of an Indexed Job.
const jobIndex = "JOB_COMPLETION_INDEX"

type shardOptions struct {
	index, of int // from --shard
	count     int // from --shards
}

func shardSection(c *replay.Config, o *shardOptions) section {
	return section{"8. Shards", []option{
		{name: "prepare", set: toText(&c.Plan), usage: "probe, reset and prime once, and write this `PLAN` for the shards"},
		{name: "plan", set: toText(&c.Plan), usage: "run one shard of this `PLAN`, which has the trace, the target and the load"},
		{name: "shard", set: toShard(o), usage: "`I/N`: this is shard I of N, counted from 0"},
		{name: "shards", set: toCount(&o.count, 1), usage: "there are `N` shards, and $" + jobIndex + " says which this is"},
		{name: "start-at", set: toStart(c), fallback: "the plan's", usage: "`TIME` at which all shards start: 2030-01-31T12:00:00Z, Unix seconds, or with --prepare +2m"},
	}}
}

func (o shardOptions) configure(c *cli.Context, cfg *replay.Config) (err error) {
	cfg.Shard, cfg.Shards = o.index, max(o.of, o.count)
	switch {
	case c.IsSet("prepare") && c.IsSet("plan"):
		return usageErrorf("--prepare and --plan cannot be combined: one writes the plan, and the other runs a shard of it")
	case c.IsSet("prepare") && o.of > 0:
		return usageErrorf("--prepare is for all the shards; give --shard to each of them")
	case c.IsSet("prepare"):
		cfg.Out = c.String("out")
	case o.of > 0 && o.count > 0 && o.of != o.count:
		return usageErrorf("--shard and --shards disagree on the number of shards; keep one")
	case o.of == 0 && o.count > 0 && cfg.Plan != "":
		if cfg.Shard, err = strconv.Atoi(os.Getenv(jobIndex)); err != nil {
			return usageErrorf("--shards needs a number in $%s, which an Indexed Job sets; elsewhere pass --shard I/%d", jobIndex, o.count)
		}
	}
	if c.IsSet("plan") && !c.IsSet("out") {
		cfg.Out += "-shard-" + strconv.Itoa(cfg.Shard) // they start in the same second
	}
	return nil
}

func toShard(o *shardOptions) func(string) error {
	return func(s string) error {
		index, of, _ := strings.Cut(s, "/")
		if toCount(&o.index, 0)(index) != nil || toCount(&o.of, o.index+1)(of) != nil {
			return errors.New("write it like 0/3; shards are counted from 0, so the last of three is 2/3")
		}
		return nil
	}
}

func toStart(c *replay.Config) func(string) error {
	return func(s string) (err error) {
		if wait, relative := strings.CutPrefix(s, "+"); relative {
			return toDuration(&c.StartIn)(wait)
		}
		// Milliseconds, taken for seconds, would be a wait of centuries.
		if seconds, err := strconv.ParseFloat(s, 64); err == nil && seconds > 1e9 && seconds < 1e10 {
			c.StartAt = time.UnixMicro(int64(seconds * 1e6))
			return nil
		}
		if c.StartAt, err = time.Parse(time.RFC3339, strings.Replace(s, " ", "T", 1)); err != nil {
			return errors.New("give a time with its zone, such as 2030-01-31T12:00:00Z, or Unix seconds")
		}
		return nil
	}
}
