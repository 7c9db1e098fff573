// Package completion holds the scripts that complete tokentape's command line.
//
// A script knows no commands or flags, so it suits every version. It runs
//
//	tokentape __complete COMMAND PREVIOUS CURRENT
//
// with the first word after the program's name, the word before the cursor's and
// the cursor's own. COMMAND is empty while the cursor is in it. Each line of the
// answer is a candidate, a tab and a description; no lines mean file names.
package completion

import _ "embed"

// Request is the first argument with which a script asks for candidates.
const Request = "__complete"

// Script is one shell's completion.
type Script struct {
	Shell string
	File  string // the name under which that shell finds it
	Text  string
}

var (
	//go:embed tokentape.bash
	bash string
	//go:embed tokentape.zsh
	zsh string
	//go:embed tokentape.fish
	fish string
)

// Scripts returns a script for each shell.
func Scripts() []Script {
	return []Script{{"bash", "tokentape.bash", bash}, {"zsh", "_tokentape", zsh}, {"fish", "tokentape.fish", fish}}
}
