package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/cli/scenario"
)

func configFlag() cli.Flag {
	return &cli.StringFlag{Name: "config", Usage: "take flags, by their own names, and traces from this YAML or JSON `FILE`; those given here win"}
}

// originsKey is where the app keeps, by flag, the line of the file that gave it.
const originsKey = "origins"

// withConfig adds to a command's flags, and to its traces if it has none, what its --config holds.
func withConfig(app *cli.App, command *cli.Command, path string, given map[cli.Flag]bool, flags, traces []string) ([]string, error) {
	entries, err := scenario.Read(path)
	if err != nil {
		return nil, usageErrorf("--config: %w", err)
	}
	origins, fromFile := map[string]string{}, map[cli.Flag]bool{}
	app.Metadata = map[string]any{originsKey: origins}
	for _, e := range entries {
		flag := findFlag(command, "--"+e.Name)
		switch {
		case e.Name == "traces" || e.Name == "trace":
			if len(traces) == 0 {
				traces = e.Values
			}
			continue
		case flag == nil || e.Name == "config":
			return nil, usageErrorf("%s: %s has no flag %s; see '%s %[2]s --help'", e.Place, command.Name, flagName.FindString("--"+e.Name), app.Name)
		case fromFile[flag]:
			return nil, usageErrorf("%s: %s is given twice; keep one", e.Place, e.Name)
		}
		if fromFile[flag] = true; given[flag] {
			continue
		}
		values := e.Values
		if _, repeatable := flag.(*cli.StringSliceFlag); !repeatable {
			values = []string{strings.Join(values, ",")}
		}
		if _, isSwitch := flag.(*cli.BoolFlag); isSwitch {
			on, known := scenario.Switch(values[0])
			if !known {
				return nil, usageErrorf("%s: %s is true or false", e.Place, e.Name)
			} else if on {
				flags = append(flags, "--"+e.Name)
			}
			continue
		}
		origins[flag.Names()[0]] = e.Place
		for _, value := range values {
			flags = append(flags, "--"+e.Name+"="+value)
		}
	}
	return slices.Concat(flags, []string{"--"}, traces), nil
}

// withOrigin puts its line before an error that begins with a flag from the file.
func withOrigin(app *cli.App, err error) error {
	origins, _ := app.Metadata[originsKey].(map[string]string)
	if place, inFile := origins[strings.TrimPrefix(flagName.FindString(err.Error()), "--")]; inFile {
		return fmt.Errorf("%s: %w", place, err)
	}
	return err
}
