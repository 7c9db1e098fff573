package main

import (
	"strings"
	"testing"
)

// A choice or a flag that leaves the help would silently leave the completion.
func TestEveryChoiceIsOfferedBySomeCommand(t *testing.T) {
	offered := map[string]bool{}
	for _, command := range newApp().Commands {
		for _, flag := range command.Flags {
			for _, choice := range choicesOf(flag) {
				offered[flag.Names()[0]+" "+choice] = true
			}
		}
	}
	for name, choices := range flagChoices {
		for choice := range strings.FieldsSeq(choices) {
			if !offered[name+" "+choice] {
				t.Errorf("no command's help has --%s %s", name, choice)
			}
		}
	}
}
