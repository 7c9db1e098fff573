package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"
)

// untilSignalled ends at the first signal, which asks the command to finish. A second ends the process.
func untilSignalled() context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx
}

// savingOnSignals makes the loss of the terminal an interruption, except under nohup. A shell
// repeats that signal, so a second one ends nothing. A dry run has nothing to save, and ends at once.
func savingOnSignals(action cli.ActionFunc) cli.ActionFunc {
	return func(c *cli.Context) error {
		if c.Bool("dry-run") {
			signal.Reset(os.Interrupt, syscall.SIGTERM)
			return action(c)
		}
		if signal.Ignored(syscall.SIGHUP) {
			return action(c)
		}
		ctx, stop := signal.NotifyContext(c.Context, syscall.SIGHUP)
		defer stop()
		// Whatever read the log may have gone too, and the results are still to be saved.
		defer context.AfterFunc(ctx, func() { signal.Ignore(syscall.SIGPIPE) })()
		c.Context = ctx
		return action(c)
	}
}
