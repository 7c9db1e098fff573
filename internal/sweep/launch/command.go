// Package launch runs a server, or a command that applies a setting, and leaves none of its processes behind.
package launch

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
)

// Command is a program's words. They are split before any value is put in, so a value stays within its word.
type Command []string

var (
	placeholder = regexp.MustCompile(`\$?\{[A-Za-z][\w.-]*\}`)
	assignment  = regexp.MustCompile(`^[A-Za-z_]\w*=`)
	operator    = regexp.MustCompile(`^(?:\|\|?|&&?|;|\d?>>?|<|\d?>&\d|&>)$`)
)

// Parse splits a command as a shell would, and expands nothing. No error quotes it, since it can hold a key.
func Parse(text string) (Command, error) {
	words, err := shellquote.Split(text)
	if err != nil {
		return nil, errors.New("a quote is not closed")
	}
	if i := slices.IndexFunc(words, operator.MatchString); i >= 0 {
		return nil, fmt.Errorf("no shell runs it, so %s means nothing; put that in a script", words[i])
	}
	if _, program := Command(words).split(); len(program) == 0 {
		return nil, errors.New("it names no program")
	}
	return words, nil
}

// split takes off the variables that are set before the program.
func (c Command) split() (variables, program []string) {
	n := 0
	for n < len(c) && assignment.MatchString(c[n]) {
		n++
	}
	return c[:n], c[n:]
}

// Program is the name of its file.
func (c Command) Program() string {
	_, program := c.split()
	return filepath.Base(program[0])
}

func namesIn(word string) (names []string) {
	for _, found := range placeholder.FindAllString(word, -1) {
		if found[0] != '$' { // that is a shell's own
			names = append(names, strings.Trim(found, "{}"))
		}
	}
	return names
}

// Names lists its placeholders.
func (c Command) Names() []string { return namesIn(strings.Join(c, " ")) }

var (
	shell      = regexp.MustCompile(`^(?:ba|da|z|k|a|fi)?sh$`)
	scriptFlag = regexp.MustCompile(`^(?:-[A-Za-z]*c[A-Za-z]*|--command)$`)
	// These take the next word, as in -o pipefail.
	shellSetting = regexp.MustCompile(`^[-+][A-Za-z]*[oO]$`)
)

// InScripts lists the placeholders that stand in the script of a shell which the command itself starts.
func (c Command) InScripts() (names []string) {
	inShell, hasScript := false, false
	for i, word := range c {
		switch {
		case !inShell:
			inShell = shell.MatchString(filepath.Base(word))
		case strings.HasPrefix(word, "-"), strings.HasPrefix(word, "+"), shellSetting.MatchString(c[i-1]):
			hasScript = hasScript || scriptFlag.MatchString(word)
		case hasScript:
			names, inShell, hasScript = append(names, namesIn(word)...), false, false
		default:
			inShell = false // a script in a file
		}
	}
	return names
}

// shortestSecret keeps ordinary words from being taken out of a log.
const shortestSecret = 6

// Secrets lists the parts of the command that a function which removes credentials does not leave.
func (c Command) Secrets(scrub func(string) string) []string {
	left := scrub(c.String())
	parts := strings.FieldsFunc(strings.Join(c, " "), func(r rune) bool { return strings.ContainsRune(` =:,@"'`, r) })
	return slices.DeleteFunc(parts, func(part string) bool {
		return len(part) < shortestSecret || strings.Contains(left, part) || strings.Contains(left, shellquote.Join(part))
	})
}

// Fill puts values in a text's placeholders, and looks for none in the values. The function
// reports false for a name that is to stay.
func Fill(text string, value func(name string) (string, bool)) string {
	return placeholder.ReplaceAllStringFunc(text, func(found string) string {
		if filled, known := value(strings.Trim(found, "{}")); known && found[0] != '$' {
			return filled
		}
		return found
	})
}

// With fills every word. One that an empty value leaves empty is dropped, so that a switch can be varied.
func (c Command) With(value func(name string) (string, bool)) (filled Command) {
	for _, word := range c {
		if after := Fill(word, value); after != "" || word == "" {
			filled = append(filled, after)
		}
	}
	return filled
}

func (c Command) String() string { return shellquote.Join(c...) }
