package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/tokentape/tokentape/internal/privacy/class"
	"github.com/tokentape/tokentape/internal/privacy/keyfile"
	"github.com/tokentape/tokentape/internal/storage/textfile"
)

type pseudonymJob struct{ from, name, keyFile string }

func pseudonymSections(j *pseudonymJob) []section {
	return []section{{"", append([]option{
		{name: "class-from", set: toChoice(&j.from, class.FromKey, class.FromUser), fallback: class.FromKey, usage: "`WHAT` the input is: api-key or user"},
		{name: "name", secret: true, set: toText(&j.name), usage: "print this `NAME` after each, which makes a line for capture's --class-names"},
	}, withVariables([]option{
		{name: "key-file", set: toText(&j.keyFile), fallback: "as for capture", usage: "`FILE` with the key that capture uses (unless $TOKENTAPE_KEY holds it)"},
	})...)}}
}

func pseudonymCommand() *cli.Command {
	return &cli.Command{
		Name:        "pseudonym",
		Usage:       "find the class under which capture records an API key or a user",
		UsageText:   "tokentape pseudonym [--name NAME] < KEYS",
		Description: "It reads one key a line from standard input. On a terminal it asks for one, and does not show it.",
		Flags:       flagsOf(pseudonymSections(&pseudonymJob{})),
		Action:      runPseudonym,
	}
}

func runPseudonym(c *cli.Context) error {
	j := pseudonymJob{from: class.FromKey}
	if c.Args().Present() {
		return usageErrorf("give the key on standard input; on a command line, it stays in the shell's history")
	}
	if err := readOptions(c, pseudonymSections(&j)); err != nil {
		return err
	}
	key, err := keyfile.Existing(j.keyFile)
	if err != nil {
		return err
	}
	pseudonyms, err := class.NewPseudonyms(key)
	if err != nil {
		return err
	}
	var lines []string
	input := bufio.NewScanner(secretInput(c, j.from))
	for n := 1; input.Scan(); n++ {
		if j.from == class.FromKey && !class.IsBareKey(input.Text()) {
			return fmt.Errorf("line %d of standard input has more than a key; leave out quotes, names and NAME=", n)
		}
		pseudonym := pseudonyms.Of(j.from, input.Text())
		if pseudonym == "" {
			continue
		}
		if err := pseudonyms.CheckName(pseudonym, cmp.Or(j.name, pseudonym)); err != nil {
			return usageErrorf("--name: %w", err)
		}
		lines = append(lines, strings.TrimSpace(pseudonym+" "+j.name))
	}
	if err := input.Err(); err != nil {
		return fmt.Errorf("standard input: %w", err)
	} else if len(lines) == 0 {
		return errors.New("standard input is empty; give one key a line")
	}
	_, err = fmt.Fprintln(c.App.Writer, strings.Join(lines, "\n"))
	return err
}

// secretInput is standard input, or one line that is typed unseen.
func secretInput(c *cli.Context, what string) io.Reader {
	terminal, isFile := c.App.Reader.(*os.File)
	if !isFile || !term.IsTerminal(int(terminal.Fd())) {
		return textfile.NewReader(c.App.Reader)
	}
	fmt.Fprintf(c.App.ErrWriter, "%s (not shown): ", what)
	typed, _ := term.ReadPassword(int(terminal.Fd())) // a failure leaves it empty
	fmt.Fprintln(c.App.ErrWriter)
	return strings.NewReader(string(typed))
}
