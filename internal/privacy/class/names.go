package class

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/storage/textfile"
)

const maxNamesFile = 16 << 20

var (
	pseudonymForm = regexp.MustCompile(fmt.Sprintf(`(?i)^(key|user)-[0-9a-f]{%d}$`, pseudonymDigits))
	// Whatever parts the cells of a list, a table or a mapping.
	separators = regexp.MustCompile(`[\s\p{Z},;=:|"'{}]+`)
	// A title or a header has words alone.
	mayBeKey = regexp.MustCompile(`\w[-_]\w|\d\pL|\pL\d|\w{24}`)
)

// ReadNames reads the operator's names for pseudonyms. Its errors quote nothing,
// since a line may hold a key by mistake.
func (p Pseudonyms) ReadNames(path, from string) (map[string]string, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > maxNamesFile {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxNamesFile>>20)
	}
	lines, err := textfile.Lines(path)
	if err != nil {
		return nil, err
	}
	names := map[string]string{}
	for i, line := range lines {
		line, _, _ = strings.Cut(line, "#")
		cells := strings.Fields(separators.ReplaceAllString(line, " "))
		isHeading := len(names) == 0 && !mayBeKey.MatchString(line)
		if len(cells) == 0 || isHeading {
			continue
		}
		if err := p.addName(names, cells); err != nil {
			return nil, fmt.Errorf("%s line %d: %w", path, i+1, err)
		}
	}
	for pseudonym := range names {
		if strings.HasPrefix(pseudonym, prefixes[from]) {
			return names, nil
		}
	}
	return nil, fmt.Errorf("%s names no class taken from %s; 'tokentape pseudonym --class-from %s --name NAME' prints a line for it", path, from, from)
}

func (p Pseudonyms) addName(names map[string]string, cells []string) error {
	at := slices.IndexFunc(cells, pseudonymForm.MatchString)
	switch {
	case at < 0:
		return errors.New("it has no pseudonym, such as key-0123456789ab; 'tokentape pseudonym' finds that of a key, and # begins a comment")
	case len(cells) != 2:
		return errors.New("give one pseudonym and one name, with no space in it")
	}
	pseudonym, name := strings.ToLower(cells[at]), cells[1-at]
	if err := p.CheckName(pseudonym, name); err != nil {
		return err
	}
	if earlier, named := names[pseudonym]; named && earlier != name {
		return errors.New("an earlier line gives this pseudonym another name")
	}
	names[pseudonym] = name
	return nil
}

// CheckName says why a pseudonym cannot have a name.
func (p Pseudonyms) CheckName(pseudonym, name string) error {
	switch {
	case p.Of(FromKey, name) == pseudonym:
		return errors.New("the name is the key itself, and would be stored; choose another")
	case !IsName(name):
		return errors.New("a name has at most 32 letters without accents, digits, dots, dashes and underscores")
	}
	return nil
}
