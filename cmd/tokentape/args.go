package main

import (
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/replayflag"

	"github.com/tokentape/tokentape/internal/rundir"
)

// flagsFirst moves a command's flags ahead of its arguments, because urfave/cli
// silently takes everything after the first argument for more arguments. It also
// refuses what that library would misread without a word.
func flagsFirst(app *cli.App, args []string) ([]string, error) {
	if len(args) < 3 || app.Command(args[1]) == nil {
		return args, nil
	}
	command := app.Command(args[1])
	ordered, operands := slices.Clone(args[:2]), []string{}
	seen := map[cli.Flag]bool{}
	for rest := args[2:]; len(rest) > 0; rest = rest[1:] {
		arg := rest[0]
		switch {
		case arg == "--":
			operands, rest = append(operands, rest[1:]...), rest[len(rest)-1:]
			continue
		case arg == "-h", arg == "--help":
			return append(ordered[:2], arg), nil
		case arg == "-", !strings.HasPrefix(arg, "-"):
			operands = append(operands, arg)
			continue
		}
		flag := findFlag(command, arg)
		if flag == nil {
			return nil, usageErrorf("unknown flag %s; see '%s %s --help'", flagName.FindString(arg), app.Name, command.Name)
		}
		if _, repeatable := flag.(*cli.StringSliceFlag); seen[flag] && !repeatable {
			return nil, usageErrorf("--%s is given twice; keep one", strings.Join(flag.Names(), " or --"))
		}
		seen[flag], ordered = true, append(ordered, arg)
		if _, isSwitch := flag.(*cli.BoolFlag); isSwitch || strings.Contains(arg, "=") {
			continue
		}
		if flag.Names()[0] == "wait-ready" && (len(rest) == 1 || !likeDuration.MatchString(rest[1])) {
			ordered = append(ordered, replayflag.DefaultWaitReady) // the one flag whose value is optional
			continue
		}
		if rest = rest[1:]; len(rest) == 0 || strings.HasPrefix(rest[0], "--") {
			return nil, usageErrorf("%s needs a value", arg)
		}
		ordered = append(ordered, rest[0])
	}
	if path, found := configIn(ordered); found {
		return withConfig(app, command, path, seen, ordered, operands)
	}
	return slices.Concat(ordered, []string{"--"}, operands), nil
}

// configIn finds the value of --config among flags that have been checked.
func configIn(flags []string) (path string, found bool) {
	for i, arg := range flags {
		if name, value, joined := strings.Cut(arg, "="); (name == "--config" || name == "-config") && joined {
			return value, true
		} else if (name == "--config" || name == "-config") && i+1 < len(flags) {
			return flags[i+1], true
		}
	}
	return "", false
}

var likeDuration = regexp.MustCompile(`^\d[\d.hms]*$`)

// flagName stops short of a value, which can be a secret.
var flagName = regexp.MustCompile(`^-[\w-]*`)

func findFlag(command *cli.Command, arg string) cli.Flag {
	name, _, _ := strings.Cut(strings.TrimPrefix(arg[1:], "-"), "=")
	for _, f := range command.Flags {
		if slices.Contains(f.Names(), name) {
			return f
		}
	}
	return nil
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
		return rundir.WriteJSON(c.App.Writer, result)
	}
	return text(c.App.Writer, result)
}

func jsonFlag() cli.Flag { return switchFlag("json", "", "print one JSON object") }

func forceFlag() cli.Flag { return switchFlag("force", "", "replace earlier output") }

func switchFlag(name, category, usage string) cli.Flag {
	return &cli.BoolFlag{Name: name, Category: category, Usage: usage, DisableDefaultText: true}
}

const traceHelp = "TRACE is a file, a directory, either as s3://BUCKET/KEY, or - for standard input. A record met twice counts once."

// traceArgs returns the traces that a command was given.
func traceArgs(c *cli.Context) ([]string, error) {
	if !c.Args().Present() {
		return nil, usageErrorf("name a trace: a file, a directory, or - for standard input")
	}
	for _, arg := range c.Args().Slice() {
		if strings.HasPrefix(arg, "http://") || strings.HasPrefix(arg, "https://") {
			// Not repeated, since a URL can hold a password.
			return nil, usageErrorf("a trace cannot be a URL; download it first, or if it names a server, put it after replay's --target")
		}
	}
	return c.Args().Slice(), nil
}

func noArgs(c *cli.Context) error {
	if c.Args().Present() {
		return usageErrorf("%s takes flags only; see '%s --help'", c.Command.Name, c.Command.HelpName)
	}
	return nil
}
