// Command tokentape records traffic in front of an inference server and replays it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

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
	// The first signal asks the command to finish; the second ends the process.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)

	app := newApp()
	err := app.RunContext(ctx, flagsFirst(app, os.Args))
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "tokentape:", err)
	exit := exitError{code: exitFailed}
	if errors.As(err, &exit); errors.Is(err, replay.ErrConfig) {
		exit.code = exitUsage
	}
	os.Exit(exit.code)
}

func newApp() *cli.App {
	app := &cli.App{
		Name:  "tokentape",
		Usage: "record sanitized traffic in front of vLLM, and replay it",
		Commands: []*cli.Command{
			demoCommand(), captureCommand(), inspectCommand(), replayCommand(), convertCommand(), generateCommand(), simCommand(),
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
		command.HideHelpCommand = true
		command.OnUsageError = explainUsage
	}
	return app
}
