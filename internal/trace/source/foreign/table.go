package foreign

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const maxTitleLines = 30

// eachTableRow reads CSV as spreadsheets save it.
func eachTableRow(text *lines, f *File, visit func(*row) error) error {
	in := bufio.NewReader(text)
	names, separator, err := findHeader(in, f)
	if err != nil {
		return err
	}
	f.uses(decimalMarkFlag)
	if separator == ',' && f.options.DecimalMark == "" {
		f.options.DecimalMark = "."
	}
	for i, name := range names {
		if name != "" && slices.Index(names, name) != i {
			return fmt.Errorf("line %d: two columns have the same name; remove one", text.line)
		}
	}
	table := newTable(in, separator)
rows:
	for {
		start := text.line + 1
		cells, err := table.Read()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			if err := f.skip(text.explain(err, start), max(1, text.line-start+1)); err != nil {
				return err
			}
			text.rowEnded()
			continue
		}
		text.rowEnded()
		r := &row{file: f, place: place{line: text.line}, names: names, values: make([]gjson.Result, len(names))}
		filled, header := 0, true // files that were joined repeat it
		for i, cell := range cells {
			if cell = strings.TrimSpace(cell); cell == "" {
				continue
			}
			if filled++; i >= len(names) {
				r.fail("the row has more cells than the header has names; is a separator in a cell without quotation marks?")
				if err := f.skip(RowError{r.err}, 1); err != nil {
					return err
				}
				continue rows
			}
			r.values[i], header = gjson.Result{Type: gjson.String, Str: cell}, header && fold(cell) == names[i]
		}
		if header || filled == 1 && (strings.HasPrefix(cells[0], "#") || cells[0] == "```") {
			continue
		}
		if err := visit(r); err != nil {
			return err
		}
	}
}

func newTable(in io.Reader, separator rune) *csv.Reader {
	table := csv.NewReader(in)
	table.Comma, table.FieldsPerRecord, table.ReuseRecord, table.TrimLeadingSpace = separator, -1, true, separator != '\t'
	return table
}

// findHeader passes over titles to the first line that names a format's columns.
func findHeader(in *bufio.Reader, f *File) (names []string, separator rune, err error) {
	var likeliest []string
	isData := false
	for range maxTitleLines {
		line, err := in.ReadSlice('\n')
		titles := !isData // a later line of words is data too
		for _, separator := range ",;\t|" {
			spelled, _ := newTable(bytes.NewReader(line), separator).Read()
			names := make([]string, len(spelled))
			for i, name := range spelled {
				names[i] = fold(name)
			}
			if len(spelled) > len(likeliest) && looksLikeHeader(spelled) && titles {
				likeliest = spelled
			}
			isData = isData || len(spelled) > 1 && slices.ContainsFunc(spelled, plainNumber.MatchString)
			if d := recognise(&row{file: f, names: names, values: make([]gjson.Result, len(names))}); d != nil && (len(names) > 1 || len(f.options.Columns) == 1) {
				f.Format = d.name
				for _, name := range spelled {
					f.fold(strings.TrimSpace(name)) // for warnings, which spell it so
				}
				return names, separator, nil
			}
		}
		if err != nil {
			break
		}
	}
	if len(likeliest) == 0 {
		return nil, 0, ErrUnknown
	}
	for i := range likeliest {
		likeliest[i] = strings.TrimSpace(likeliest[i])
	}
	return nil, 0, UnknownColumnsError{likeliest, f.options.Columns != nil}
}
