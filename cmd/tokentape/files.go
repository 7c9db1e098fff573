package main

import (
	"io"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/storage"
)

// fileFlag names a file that a command writes beside its usual output.
func fileFlag(name, content string) cli.Flag {
	return &cli.StringFlag{Name: name, Usage: "write " + content + " to `FILE`, or - for standard output"}
}

func runOutFlag() cli.Flag {
	return &cli.StringFlag{Name: "out", Usage: "`FOLDER` for the results", DefaultText: "runs/TIME"}
}

// checkStdout refuses two claims on standard output.
func checkStdout(c *cli.Context, fileFlags ...string) error {
	var claims []string
	if c.Bool("json") {
		claims = append(claims, "--json")
	}
	for _, name := range fileFlags {
		if c.String(name) == "-" {
			claims = append(claims, "--"+name+" -")
		}
	}
	if len(claims) > 1 {
		return usageErrorf("%s and %s cannot be combined: both write to standard output", claims[0], claims[1])
	}
	return nil
}

// writeFlagFile writes the file that a fileFlag names, if it names one.
func writeFlagFile(c *cli.Context, name string, write func(io.Writer) error) error {
	switch path := c.String(name); path {
	case "":
		return nil
	case "-":
		return write(c.App.Writer)
	default:
		return storage.WriteFile(c.Context, path, c.Bool("force"), write)
	}
}
