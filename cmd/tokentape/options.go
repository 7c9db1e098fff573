package main

import (
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// option is a flag that knows where its value goes. The flag library only
// collects the text, so that every bad value gets the same kind of message.
type option struct {
	name, alias string
	usage       string
	fallback    string // the default, for help
	variable    string // read if the flag is absent; not by the library, which shows values in help
	repeatable  bool
	isSwitch    bool
	secret      bool // never repeated in a message or a stored command
	scrubbed    bool // repeated only in a stored command, and without its credentials
	set         func(string) error
}

// section is a heading in a command's help.
type section struct {
	title   string
	options []option
}

// withVariables lets TOKENTAPE_KEY_FILE stand for --key-file, and so on.
func withVariables(options []option) []option {
	for i := range options {
		o := &options[i]
		o.variable = "TOKENTAPE_" + strings.ToUpper(strings.ReplaceAll(o.name, "-", "_"))
		o.usage += " [$" + o.variable + "]"
	}
	return options
}

func flagsOf(sections []section) []cli.Flag {
	var flags []cli.Flag
	for _, s := range sections {
		for _, o := range s.options {
			switch {
			case o.isSwitch:
				flags = append(flags, switchFlag(o.name, s.title, o.usage))
			case o.repeatable:
				flags = append(flags, &cli.StringSliceFlag{Name: o.name, Category: s.title, Usage: o.usage})
			default:
				f := &cli.StringFlag{Name: o.name, Category: s.title, Usage: o.usage, DefaultText: o.fallback}
				if o.alias != "" {
					f.Aliases = []string{o.alias}
				}
				flags = append(flags, f)
			}
		}
	}
	return flags
}

// isSet is c.IsSet, which for each flag that was left out runs a regexp over all the names.
func (o option) isSet(c *cli.Context) bool { return slices.Contains(c.LocalFlagNames(), o.name) }

// given returns the values that the user gave an option.
func (o option) given(c *cli.Context) []string {
	switch {
	case !o.isSet(c) && os.Getenv(o.variable) != "":
		return []string{os.Getenv(o.variable)}
	case !o.isSet(c), o.variable != "" && c.String(o.name) == "": // as from an unfilled template
		return nil
	case o.repeatable:
		return c.StringSlice(o.name)
	default:
		return []string{c.String(o.name)}
	}
}

// readOptions stores each value that the user gave.
func readOptions(c *cli.Context, sections []section) error {
	for _, s := range sections {
		for _, o := range s.options {
			origin := "--" + o.name
			if !o.isSet(c) {
				origin = o.variable
			}
			for _, value := range o.given(c) {
				err := o.set(value)
				switch {
				case err != nil && (o.secret || o.scrubbed):
					return usageErrorf("%s: %w", origin, err)
				case err != nil:
					return usageErrorf("%s cannot be %q: %w", origin, value, err)
				}
			}
		}
	}
	return nil
}

// keepOptions returns sections with only some of their options, and none that is then empty.
func keepOptions(sections []section, keep func(option) bool) (kept []section) {
	for _, s := range sections {
		if s.options = slices.DeleteFunc(slices.Clone(s.options), func(o option) bool { return !keep(o) }); len(s.options) > 0 {
			kept = append(kept, s)
		}
	}
	return kept
}
