package main

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/cli/completion"
	"github.com/tokentape/tokentape/internal/compare"
	"github.com/tokentape/tokentape/internal/metric"
)

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:      "completion",
		Usage:     "print the script that completes commands and flags in a shell",
		UsageText: "tokentape completion bash|zsh|fish",
		Description: "In ~/.bashrc:                   eval \"$(tokentape completion bash)\"\n" +
			"In ~/.zshrc, after compinit:    eval \"$(tokentape completion zsh)\"\n" +
			"In ~/.config/fish/config.fish:  tokentape completion fish | source",
		Action: func(c *cli.Context) error {
			for _, script := range completion.Scripts() {
				if c.NArg() == 1 && c.Args().First() == script.Shell {
					_, err := io.WriteString(c.App.Writer, script.Text)
					return err
				}
			}
			return usageErrorf("name one shell: bash, zsh or fish")
		},
	}
}

// answerShell prints the candidates if the arguments are a completion script's request.
func answerShell(w io.Writer, app *cli.App, args []string) bool {
	if len(args) != 5 || args[1] != completion.Request {
		return false
	}
	for _, c := range candidates(app, args[2], args[3], args[4]) {
		if strings.HasPrefix(c.word, args[4]) {
			fmt.Fprintf(w, "%s\t%s\n", c.word, strings.ReplaceAll(c.description, "`", ""))
		}
	}
	return true
}

type candidate struct{ word, description string }

func candidates(app *cli.App, name, previous, current string) (found []candidate) {
	help := candidate{"--help", "show help"}
	command := app.Command(name)
	switch {
	case name == "" && strings.HasPrefix(current, "-"):
		return []candidate{help, {"--version", "print the version"}}
	case name == "", name == "help" && previous == name:
		for _, c := range app.Commands {
			found = append(found, candidate{c.Name, c.Usage})
		}
	case command == nil:
	case strings.HasPrefix(current, "-"):
		for _, flag := range command.Flags {
			found = append(found, candidate{"--" + flag.Names()[0], usageOf(flag)})
		}
		found = append(found, help)
	case strings.HasPrefix(previous, "-"):
		flag := findFlag(command, previous)
		for _, choice := range choicesOf(flag) {
			found = append(found, candidate{word: choice})
		}
		found = append(found, figuresOf(flag)...)
	case name == "completion" && previous == name:
		for _, script := range completion.Scripts() {
			found = append(found, candidate{word: script.Shell})
		}
	}
	return found
}

func usageOf(flag cli.Flag) string {
	return flag.(cli.DocGenerationFlag).GetUsage()
}

// flagChoices has the values of each flag that takes one of a few words.
var flagChoices = map[string]string{
	"api":              "chat completions",
	"by":               "users speed rate concurrency class model api source",
	"cache":            "cold warm hot keep",
	"class-from":       "api-key user user-agent",
	"compress":         "zstd none",
	"date-order":       "dmy mdy",
	"decimal-mark":     "point comma",
	"history":          "auto recorded",
	"log-format":       "text json",
	"mode":             "shape redact raw",
	"nested-times":     "relative absolute",
	"output-length":    "recorded natural",
	"pacing":           "open causal",
	"peak-by":          "tokens requests",
	"question":         "expected-demand capacity regression overhead",
	"ramp-up-strategy": "linear exponential",
	"session-mode":     "recorded unique shared",
	"time-unit":        "s ms us ns",
	"to":               "jsonl zstd parquet mooncake vllm-custom openai-batch",
	"too-long":         "skip clip",
}

var usageWord = regexp.MustCompile(`[\w-]+(:NAME)?`)

// choicesOf keeps the choices that the flag's help names, since flags of one name differ between commands.
func choicesOf(flag cli.Flag) []string {
	if flag == nil {
		return nil
	}
	named := usageWord.FindAllString(usageOf(flag), -1)
	return slices.DeleteFunc(strings.Fields(flagChoices[flag.Names()[0]]), func(choice string) bool {
		return !slices.Contains(named, choice)
	})
}

// figuresOf offers the start of an objective or a gate; the limit is the user's to add.
func figuresOf(flag cli.Flag) (found []candidate) {
	if flag == nil {
		return nil
	}
	switch flag.Names()[0] {
	case "slo":
		for _, m := range metric.ForObjectives() {
			found = append(found, candidate{m.Tail(), fmt.Sprintf("%s, as in '%s'", m.Noun(), m.Example())})
		}
	case "fail-on":
		for _, m := range metric.ForGates() {
			found = append(found, candidate{m.Tail(), fmt.Sprintf("%s, as in '%s>10%%'", m.Noun(), m.Tail())})
		}
		for _, name := range compare.GateCounts() {
			found = append(found, candidate{name, fmt.Sprintf("as in '%s>1%%'", name)})
		}
	}
	return found
}
