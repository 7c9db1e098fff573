package main

import (
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/run"
)

// flagsFirst moves a command's flags ahead of its arguments, because urfave/cli
// silently takes everything after the first argument for more arguments.
func flagsFirst(app *cli.App, args []string) []string {
	if len(args) < 3 || app.Command(args[1]) == nil {
		return args
	}
	command := app.Command(args[1])
	ordered, operands := slices.Clone(args[:2]), []string{"--"}
	for rest := args[2:]; len(rest) > 0; {
		width := 1
		switch arg := rest[0]; {
		case arg == "--":
			return slices.Concat(ordered, operands, rest[1:])
		case arg == "-h", arg == "--help":
			return append(ordered[:2], arg)
		case arg == "-", !strings.HasPrefix(arg, "-"):
			operands = append(operands, arg)
		case !takesValue(command, strings.TrimLeft(arg, "-")):
			ordered = append(ordered, arg)
		case len(rest) == 1:
			return append(ordered, arg) // so that the parser reports the missing value
		default:
			ordered, width = append(ordered, arg, rest[1]), 2
		}
		rest = rest[width:]
	}
	return append(ordered, operands...)
}

func takesValue(command *cli.Command, name string) bool {
	return slices.ContainsFunc(command.Flags, func(f cli.Flag) bool {
		described, ok := f.(cli.DocGenerationFlag)
		return ok && described.TakesValue() && slices.Contains(f.Names(), name)
	})
}

var oneDashFlag = regexp.MustCompile(` -([a-z][a-z0-9-]+)`)

// explainUsage turns the parser's complaint into one line with the usual dashes.
func explainUsage(c *cli.Context, err error, _ bool) error {
	message := strings.Replace(err.Error(), "flag provided but not defined:", "unknown flag", 1)
	return usageErrorf("%s; see '%s --help'", oneDashFlag.ReplaceAllString(message, " --$1"), c.Command.HelpName)
}

// show prints a command's result: as one JSON object under --json, else for people.
func show[T any](c *cli.Context, result T, text func(io.Writer, T) error) error {
	if c.Bool("json") {
		return run.WriteJSON(c.App.Writer, result)
	}
	return text(c.App.Writer, result)
}

func jsonFlag() cli.Flag { return switchFlag("json", "", "print one JSON object") }

func forceFlag() cli.Flag { return switchFlag("force", "", "replace what is at --out") }

func switchFlag(name, category, usage string) cli.Flag {
	return &cli.BoolFlag{Name: name, Category: category, Usage: usage, DisableDefaultText: true}
}

// traceArgs returns the traces that a command was given.
func traceArgs(c *cli.Context) ([]string, error) {
	if !c.Args().Present() {
		return nil, usageErrorf("name a trace: a file, a directory, or - for standard input")
	}
	return c.Args().Slice(), nil
}

func noArgs(c *cli.Context) error {
	if c.Args().Present() {
		return usageErrorf("%s takes flags only; see '%s --help'", c.Command.Name, c.Command.HelpName)
	}
	return nil
}
