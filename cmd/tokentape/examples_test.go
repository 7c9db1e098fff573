package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"
)

func TestEveryHelpBeginsWithExamplesOfItsOwnFlags(t *testing.T) {
	for _, command := range newApp().Commands {
		var help strings.Builder
		app := newApp()
		app.Writer = &help
		if err := app.Run([]string{"tokentape", command.Name, "--help"}); err != nil || !strings.HasPrefix(help.String(), "EXAMPLES:\n   tokentape "+command.Name) {
			t.Errorf("%v: %.80s", err, &help)
		}
		for _, example := range examplesOf(command.Name) {
			words, _ := shellquote.Split(example)
			unknown := func(word string) bool { return strings.HasPrefix(word, "--") && findFlag(command, word) == nil }
			if slices.ContainsFunc(words, unknown) {
				t.Errorf("%s has an unknown flag", example)
			}
		}
	}
}
