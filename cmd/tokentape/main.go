// Command tokentape records traffic in front of an inference server and replays it.
package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/cli/headroom"
	"github.com/tokentape/tokentape/internal/trace/source/foreign"
	"github.com/tokentape/tokentape/replay"
)

// Exit codes.
const (
	exitFailed      = 1 // could not do the job
	exitUsage       = 2
	exitCheckFailed = 3 // ran, and a check failed
)

// exitError gives an error an exit code other than exitFailed.
type exitError struct {
	error
	code int
}

func usageErrorf(format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), exitUsage}
}

func main() {
	app := newApp()
	if answerShell(os.Stdout, app, os.Args) {
		return
	}
	args, err := flagsFirst(app, os.Args)
	if err == nil {
		err = app.RunContext(untilSignalled(), args)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "tokentape:", withOrigin(app, err))
		os.Exit(exitCode(err))
	}
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	if _, fromParser := errors.AsType[cli.ExitCoder](err); fromParser || errors.Is(err, replay.ErrConfig) {
		return exitUsage
	}
	return exitFailed
}

func newApp() *cli.App {
	app := &cli.App{
		Name:      "tokentape",
		Usage:     "record sanitized traffic in front of vLLM, and replay it",
		UsageText: "tokentape COMMAND [options]",
		Description: "Start with 'tokentape demo', which needs no server. 'tokentape COMMAND --help' lists a command's flags.\n" +
			"Exit codes: 0 fine; 1 could not do the job; 2 bad usage; 3 ran, and a check failed.",
		Version: version(),
		Commands: []*cli.Command{
			demoCommand(), captureCommand(), inspectCommand(), explainCommand(), predictCommand(), replayCommand(), capacityCommand(), sweepCommand(), compareCommand(), reportCommand(),
			sanitizeCommand(), auditCommand(), corpusCommand(), convertCommand(), generateCommand(), pseudonymCommand(), simCommand(), completionCommand(),
		},
		DisableSliceFlagSeparator: true,
		OnUsageError:              explainUsage,
		ExitErrHandler:            func(*cli.Context, error) {},
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return usageErrorf("there is no command %q; run 'tokentape --help' for the list", c.Args().First())
			}
			return cli.ShowAppHelp(c)
		},
	}
	for _, command := range app.Commands {
		command.HideHelpCommand, command.CustomHelpTemplate = true, helpWithExamples(command.Name)
		if slices.Contains([]string{"replay", "capacity", "sweep", "predict"}, command.Name) {
			command.Flags = append(command.Flags, configFlag())
		}
		if slices.Contains([]string{"inspect", "explain", "compare", "sanitize", "audit", "corpus", "convert", "generate"}, command.Name) {
			command.Flags = append(command.Flags, flagsOf(importSections(command.Name, new(foreign.Flags)))...)
		}
		command.OnUsageError = explainUsage
		if slices.Contains([]string{"capture", "replay", "capacity", "sweep", "inspect", "explain", "predict", "report", "compare", "corpus", "convert"}, command.Name) {
			command.Action = withHeadroom(command.Action)
		}
		if slices.Contains([]string{"replay", "capacity", "sweep"}, command.Name) {
			command.Action = savingOnSignals(command.Action)
		}
	}
	return app
}

// withHeadroom is for the commands that hold a large index, or must not be interrupted often.
func withHeadroom(action cli.ActionFunc) cli.ActionFunc {
	return func(c *cli.Context) error {
		defer headroom.Keep()()
		return action(c)
	}
}
