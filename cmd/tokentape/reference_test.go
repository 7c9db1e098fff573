package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

var update = flag.Bool("update", false, "rewrite docs/commands.md from the help")

// The page's own text ends at this line.
const generatedMark = "<!-- The rest is made from the help: go test ./cmd/tokentape -run TestReference -update -->\n"

func TestReferenceHasWhatTheHelpSays(t *testing.T) {
	path := filepath.Join("..", "..", "docs", "commands.md")
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	opening, got, found := strings.Cut(strings.ReplaceAll(string(page), "\r\n", "\n"), generatedMark)
	if !found {
		t.Fatalf("%s lacks the line %s", path, generatedMark)
	}
	want := reference(newApp().Commands)
	if *update {
		if err := os.WriteFile(path, []byte(opening+generatedMark+want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if got != want {
		t.Error("docs/commands.md differs from the help; run: go test ./cmd/tokentape -run TestReference -update")
	}
}

func reference(commands []*cli.Command) string {
	var page strings.Builder
	page.WriteString("\n| Command | Job |\n|---|---|\n")
	for _, c := range commands {
		fmt.Fprintf(&page, "| [`%s`](#%[1]s) | %s |\n", c.Name, sentence(c.Usage))
	}
	firstUser := map[string]string{} // from a flag's line of help to the first command that has it
	for _, c := range commands {
		fmt.Fprintf(&page, "\n## %s\n\n```text\n%s\n```\n", c.Name, c.UsageText)
		var rows string
		shared := map[string][]string{}
		for _, f := range c.Flags {
			line := f.String()
			if first, seen := firstUser[line]; seen {
				shared[first] = append(shared[first], "`--"+f.Names()[0]+"`")
			} else {
				firstUser[line] = c.Name
				rows += flagRow(line)
			}
		}
		if rows != "" {
			page.WriteString("\n| Flag | Default | Meaning |\n|---|---|---|\n" + rows)
		}
		if len(shared) > 0 {
			page.WriteString("\n")
		}
		for _, earlier := range commands {
			if names := shared[earlier.Name]; names != nil {
				fmt.Fprintf(&page, "- As for [`%s`](#%[1]s): %s\n", earlier.Name, strings.Join(names, ", "))
			}
		}
	}
	return page.String()
}

var (
	flagHelp = regexp.MustCompile(`^(.+?)( \[ .+ \])?\t(.+?)(?: \[\$\w+\])?(?: \(default: (.+)\))?$`)
	literal  = regexp.MustCompile(`\B'[^']+'\B|\B--[\w-]+|\$\w+`)
)

func flagRow(help string) string {
	part := flagHelp.FindStringSubmatch(help)
	names, meaning, fallback := part[1], sentence(part[3]), part[4]
	if part[2] != "" {
		meaning += ". Repeatable"
	}
	return fmt.Sprintf("| `%s` | %s |\n", names, literal.ReplaceAllString(fallback+" | "+meaning, "`$0`"))
}

func sentence(text string) string {
	return strings.ToUpper(text[:1]) + strings.ReplaceAll(text[1:], "|", `\|`)
}
