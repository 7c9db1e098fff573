package main

import (
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/replayflag"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/transport"
	"github.com/tokentape/tokentape/internal/workload/schedule"
	"github.com/tokentape/tokentape/replay"
)

// replaySections ties replay's flags, but for those of some traits, to a Config.
// The library checks their choices and combinations.
func replaySections(c *replay.Config, without replayflag.Trait) []section {
	var sections []section
	for _, group := range replayflag.Groups {
		s := section{title: group.Title}
		for _, f := range group.Flags {
			if !f.Is(without) {
				s.options = append(s.options, optionIn(f, c))
			}
		}
		sections = append(sections, s)
	}
	return sections
}

// filterOptions cut a trace without changing its requests.
func filterOptions(filter *schedule.Filter) []option {
	var options []option
	for f := range replayflag.All {
		if f.Is(replayflag.Cuts) {
			options = append(options, optionIn(f, filter))
		}
	}
	return options
}

// optionIn is replayOption for the flag's own field of a struct.
func optionIn(f replayflag.Flag, config any) option {
	o := replayOption(f, f.In(config))
	if f.TimeField != "" {
		o.set = toMoment(f.TimeIn(config), o.set)
	}
	return o
}

// replayOption reads a flag's value into a field, as the field's type suggests.
func replayOption(f replayflag.Flag, field any) option {
	o := option{name: f.Name, alias: f.Alias, usage: f.Usage, fallback: f.Default, secret: f.Is(replayflag.Secret)}
	switch into := field.(type) {
	case *bool:
		o.set, o.isSwitch = toSwitch(into), true
	case *string:
		o.set = toText(into)
		if f.Is(replayflag.Imports) && len(f.Choices) > 0 { // not every command has the library check them
			o.set = toChoice(into, f.Choices...)
		}
	case *int:
		o.set = toCount(into, f.Least)
	case *uint64:
		o.set = toSeed(into)
	case *float64:
		o.set = toRate(into)
		if f.Example != "" {
			o.set = toFactor(into, f.Example)
		}
	case *time.Duration:
		o.set = toDuration(into)
		if f.Is(replayflag.MayBeZero) {
			o.set = toOffset(into)
		}
	case *[]string:
		o.set, o.repeatable = toList(into), true
	case *http.Header:
		o.set, o.repeatable = toHeader(into), true
	case *map[string]string:
		o.set, o.repeatable = toLabel(into), true
	default:
		panic("no way to read --" + f.Name)
	}
	return o
}

func toHeader(into *http.Header) func(string) error {
	return func(s string) error {
		name, value, found := strings.Cut(s, ":")
		if !found || strings.TrimSpace(value) == "" { // unquoted, its value would be taken for a trace
			return errors.New("write it in quotes, like 'X-Route: blue'")
		}
		if *into == nil {
			*into = http.Header{}
		}
		into.Add(strings.TrimSpace(name), strings.TrimSpace(value))
		return nil
	}
}

func toLabel(into *map[string]string) func(string) error {
	return func(s string) error {
		name, value, _ := strings.Cut(s, "=")
		if rundir.Scrub(name) != name {
			return errors.New("it has no name; write it like server_command='vllm serve ...'")
		}
		whole := rundir.ScrubLabel(name, value) == rundir.Redacted // the key loses the words of dbPass
		if name = rundir.LabelKey(name); name == "" || value == "" {
			return errors.New("write it like gpu=H100")
		}
		if (*into)[name] != "" {
			return errors.New(name + " is given twice; keep one")
		}
		if *into == nil {
			*into = map[string]string{}
		}
		if whole {
			value = rundir.Redacted
		}
		(*into)[name] = value
		return nil
	}
}

// repeatCommand is the command line again, without its key, header values, URL
// password and query, or where it wrote to.
func repeatCommand(c *cli.Context, sections []section) string {
	words := []string{"tokentape", c.Command.Name}
	for _, arg := range c.Args().Slice() {
		if strings.HasPrefix(arg, "-") && arg != "-" {
			arg = "./" + arg
		}
		words = append(words, shellQuote(arg))
	}
	for _, s := range sections {
		for _, o := range s.options {
			isURL := slices.Contains([]string{"target", "metrics", "replica-url"}, o.name)
			for _, value := range o.given(c) {
				switch {
				case o.isSwitch && value == "true":
					words = append(words, "--"+o.name)
				case o.name == "label":
					name, text, _ := strings.Cut(value, "=")
					words = append(words, "--label", shellQuote(name+"="+rundir.ScrubLabel(name, text)))
				case o.scrubbed:
					words = append(words, "--"+o.name, shellQuote(rundir.Scrub(value)))
				case isURL && strings.Contains(value, "{"): // a sweep fills it in
					words = append(words, "--"+o.name, shellQuote(rundir.Scrub(value)))
				case isURL:
					if endpoint, err := transport.ParseEndpoint(value); err == nil {
						words = append(words, "--"+o.name, shellQuote(endpoint.String()))
					}
				case o.name == "header":
					name, _, _ := strings.Cut(value, ":")
					words = append(words, "--header", shellQuote(name+": REDACTED"))
				case !o.secret && !o.isSwitch:
					words = append(words, "--"+o.name, shellQuote(value))
				}
			}
		}
	}
	return strings.Join(words, " ")
}

// replayCommandFor is a replay of another command's traces, with some of its flags.
func replayCommandFor(c *cli.Context, sections []section) string {
	return "tokentape replay" + strings.TrimPrefix(repeatCommand(c, sections), "tokentape "+c.Command.Name)
}

var shellSafe = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func shellQuote(word string) string {
	if shellSafe.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
