package main

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
)

// option is a flag that knows where its value goes. The flag library only
// collects the text, so that every bad value gets the same kind of message.
type option struct {
	name, alias string
	usage       string
	fallback    string // the default, for help
	repeatable  bool
	isSwitch    bool
	secret      bool // never repeated in a message or a stored command
	set         func(string) error
}

// section is a heading in a command's help.
type section struct {
	title   string
	options []option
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

// given returns the values that the user gave an option.
func (o option) given(c *cli.Context) []string {
	switch {
	case !c.IsSet(o.name):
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
			for _, value := range o.given(c) {
				err := o.set(value)
				switch {
				case err != nil && o.secret:
					return usageErrorf("--%s: %w", o.name, err)
				case err != nil:
					return usageErrorf("--%s cannot be %q: %w", o.name, value, err)
				}
			}
		}
	}
	return nil
}

func toText(into *string) func(string) error {
	return func(s string) error {
		if *into = s; s == "" {
			return errors.New("give it a value, or leave it out")
		}
		return nil
	}
}

func toList(into *[]string) func(string) error {
	return func(s string) error {
		*into = append(*into, s)
		return nil
	}
}

func toSwitch(into *bool) func(string) error {
	return func(s string) (err error) {
		*into, err = strconv.ParseBool(s)
		return err
	}
}

func toCount(into *int, least int) func(string) error {
	return func(s string) (err error) {
		if *into, err = strconv.Atoi(s); err != nil || *into < least {
			return errors.New("give a whole number, " + strconv.Itoa(least) + " or more")
		}
		return nil
	}
}

func toSeed(into *uint64) func(string) error {
	return func(s string) (err error) {
		if *into, err = strconv.ParseUint(s, 10, 64); err != nil {
			return errors.New("give a whole number, 0 or more")
		}
		return nil
	}
}

// toFactor reads 2, 2x and 200% alike.
func toFactor(into *float64, example string) func(string) error {
	return func(s string) (err error) {
		number, percent := strings.CutSuffix(strings.ToLower(s), "%")
		if !percent {
			number = strings.TrimSuffix(number, "x")
		}
		if *into, err = strconv.ParseFloat(number, 64); percent {
			*into /= 100
		}
		if err != nil || !(*into > 0) || math.IsInf(*into, 0) {
			return errors.New("give a number above zero, such as " + example)
		}
		return nil
	}
}

// toRate reads a number above zero, which may be "inf".
func toRate(into *float64) func(string) error {
	return func(s string) (err error) {
		if *into, err = strconv.ParseFloat(s, 64); err != nil || !(*into > 0) {
			return errors.New("give a number above zero")
		}
		return nil
	}
}

func toDuration(into *time.Duration) func(string) error {
	return func(s string) error {
		if err := toOffset(into)(s); err != nil || *into == 0 {
			return errors.New("give a time above zero, with a unit, such as 90s or 15m")
		}
		return nil
	}
}

// toOffset is toDuration, but allows zero.
func toOffset(into *time.Duration) func(string) error {
	return func(s string) (err error) {
		if *into, err = time.ParseDuration(s); err != nil || *into < 0 {
			return errors.New("give the time since the trace's first request, such as 90s or 1h15m")
		}
		return nil
	}
}
