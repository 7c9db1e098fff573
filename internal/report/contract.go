package report

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/render/document"
	"github.com/tokentape/tokentape/internal/render/words"
	"github.com/tokentape/tokentape/replay/result"
)

func describeTarget(d result.Deployment) string {
	details := slices.Clone(d.Models)
	switch {
	case d.Simulated:
		details = append(details, "SIMULATED")
	case d.Engine != nil && d.Version != nil:
		details = append(details, *d.Engine+" "+*d.Version)
	}
	return fmt.Sprintf("%s (%s)", d.Target, strings.Join(details, ", "))
}

func describeShards(o result.Output) string {
	switch {
	case o.Shard != nil:
		return fmt.Sprintf("this is %s alone; 'tokentape report' merges them and judges the objectives", o.Shard)
	case o.Shards > 0:
		return fmt.Sprintf("merged from a replay in %d", o.Shards)
	}
	return ""
}

// Environment is the section on the deployment that was measured.
func Environment(c result.Contract, notes []string) document.Section {
	d := c.Deployment
	var facts document.Facts
	facts.Add("Target", "%s", describeTarget(d))
	facts.Add("Started", "%s UTC", c.Output.Started.Format(time.DateTime))
	if d.ContextLength != nil {
		facts.Add("Context length", "%s tokens", words.Total(d.ContextLength))
	}
	var settings []string
	for _, name := range slices.Sorted(maps.Keys(d.CacheSettings)) {
		settings = append(settings, name+"="+d.CacheSettings[name])
	}
	facts.Add("Cache settings", "%s", strings.Join(settings, ", "))
	for _, name := range slices.Sorted(maps.Keys(d.Labels)) {
		facts.Add(name, "%s", d.Labels[name])
	}
	facts.Add("Attachments", "%s", strings.Join(c.Output.Attachments, ", "))

	blocks := []document.Block{{Facts: facts}}
	if len(d.MissingLabels) > 0 {
		blocks[0].Note = "Not recorded: " + strings.Join(d.MissingLabels, ", ") + ". Add them with --label NAME=VALUE."
	}
	for _, note := range notes {
		blocks = append(blocks, document.Block{Note: document.Sentence(note)})
	}
	return document.Section{Title: "Environment", Blocks: blocks}
}

// Configuration is the section on what was sent, and how.
func Configuration(c result.Contract) document.Section {
	w, l := c.Workload, c.Load
	var facts document.Facts
	facts.Add("Question", "%s", c.Question)
	facts.Add("Workload", "%s of %s, in %s mode", words.Some(w.Records, "request"), strings.Join(w.APIs, " and "), strings.Join(w.Modes, " and "))
	facts.Add("Workload hash", "%s", w.Hash)

	var selection []string
	text, _ := json.Marshal(w.Selection) // of plain fields
	gjson.ParseBytes(text).ForEach(func(name, value gjson.Result) bool {
		selection = append(selection, name.Str+"="+value.String())
		return true
	})
	facts.Add("Selection", "%s", strings.Join(selection, ", "))
	facts.Add("Load", "%s", evaluate.DescribeLoad(l, w))

	facts.Add("Shards", "%s", describeShards(c.Output))

	cache := "no salt"
	if l.Salt != "" {
		cache = fmt.Sprintf("salt %s, applied as %s", l.Salt, l.Salting)
	}
	if l.Reset != "" {
		cache += "; reset " + l.Reset
	}
	facts.Add("Cache", "%s: %s; %s", l.Cache, cache, words.Some(l.Primed, "priming request"))
	facts.Add("Content", "%s sessions, %s reply lengths, %s history", l.SessionMode, l.OutputLength, l.History)
	facts.Add("Method", "%s, %s, seed %d", words.Some(l.Warmup, "warm-up request"), words.Some(l.Repeats, "run"), l.Seed)
	return document.Section{Title: "Configuration", Blocks: []document.Block{{Facts: facts}}}
}

// Reproduce is the section with the command that repeats a run.
func Reproduce(c result.Contract) document.Section {
	block := document.Block{Code: c.Output.Command, Note: "API keys and header values are not stored. A new run draws a new salt."}
	if block.Code == "" {
		block.Note = "This run was started from a program. run.json holds its contract."
	}
	return document.Section{Title: "Reproduce", Blocks: []document.Block{block}}
}
