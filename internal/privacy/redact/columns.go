package redact

import (
	"regexp"
	"strings"
)

// A span is a line or a cell.
type span struct{ start, end int }

const maxHeader = 512

// lineAround returns the line that holds i, as far as a table's header could reach.
func lineAround(text string, i int) span {
	from := max(0, i-maxHeader)
	return span{from + strings.LastIndexByte(text[from:i], '\n') + 1, lineEnd(text[:min(len(text), i+maxHeader)], i)}
}

// rowAround is lineAround for a table, which may begin with a string, as in a tool's result.
func rowAround(text string, i int) span {
	line := lineAround(text, i)
	for quote := i - 1; quote >= line.start; quote-- {
		if text[quote] != '"' {
			continue
		}
		// A quoted cell has a delimiter on one side.
		before, after := byteAt(text, spaceSet.before(text, quote, 1)-1), text[quote+1]
		if !delimiterSet[before] && (!delimiterSet[after] || after == '|') {
			return span{quote + 1, line.end}
		}
	}
	return line
}

var ruleSet = setOf("|+-=: \t\r")

func isRule(line string) bool { return ruleSet.all(line) && strings.Contains(line, "-") }

// headsTable reports whether a rule follows a line.
func headsTable(text string, line span) bool {
	if line.end == len(text) {
		return false
	}
	return isRule(text[line.end+1 : lineAround(text, line.end+1).end])
}

// A column is the cells under a name in a table's header.
type column struct {
	header, end int // where the header and the table's last row are
	cells       []span
	ruled       bool // it is a table for certain, and not only lines with commas
}

var (
	delimiterSet = setOf("|,;\t")
	paddingSet   = setOf(" *_`\"\r")
)

// columnUnder reads the table that has the name in its header, in Markdown, CSV
// or HTML. The last is the table that was read before, whose rows head no other.
func columnUnder(text string, n name, last column) column {
	after := paddingSet.after(text, n.end)
	for _, word := range [...]string{"number", "号码", "番号", "号"} {
		if startsWithFold(text[after:], word) {
			after = paddingSet.after(text, after+len(word))
		}
	}
	delimiter := byteAt(text, after)
	if delimiter == '\n' {
		delimiter = byteAt(text, spacedCellSet.before(text, n.start, maxName)-1)
	}
	if delimiter == '<' {
		return htmlColumn(text, n, last)
	}
	if !delimiterSet[delimiter] {
		return column{}
	}
	line := rowAround(text, n.start)
	header := text[line.start:line.end]
	c := column{header: line.start, end: line.end, ruled: delimiter == '|' && headsTable(text, line)}
	if c.header != last.header && c.header < last.end || !c.ruled && !isPlainHeader(header, delimiter) {
		return column{}
	}
	index := strings.Count(text[line.start:n.start], string(delimiter))
	width := strings.Count(header, string(delimiter)) + 1
	for c.end < len(text) && text[c.end] == '\n' {
		row := span{c.end + 1, lineEnd(text, c.end+1)}
		cells := cellsOf(text, row, delimiter)
		rule := isRule(text[row.start:row.end])
		if !rule && (len(cells) <= index || len(cells) < 2 || !c.ruled && len(cells) < width) {
			break
		}
		if c.end = row.end; !rule {
			c.cells = append(c.cells, cells[index])
		}
	}
	return c
}

// isPlainHeader tells the first line of a CSV file from a line of code.
func isPlainHeader(line string, delimiter byte) bool {
	line = strings.TrimSpace(line)
	last := strings.LastIndexByte(line, delimiter)
	return delimiter != '|' && last > 0 && last < len(line)-1 && !strings.ContainsAny(line, "(={[")
}

var spacedCellSet = setOf(letterChars + " *_`\"")

// cellsOf splits a line at the delimiters that are not in a quoted cell.
func cellsOf(text string, line span, delimiter byte) []span {
	var cells []span
	start, quoted := line.start, false
	for i := line.start; i < line.end; i++ {
		switch {
		case text[i] == '"' && delimiter != '|':
			quoted = !quoted
		case text[i] == delimiter && !quoted:
			cells, start = append(cells, span{start, i}), i+1
		}
	}
	return append(cells, span{start, line.end})
}

var cellTag = regexp.MustCompile(`(?i)<(?:t[rdh]|/table)\b[^<>]*>`)

func htmlColumn(text string, n name, last column) column {
	from := max(0, n.start-4*maxHeader)
	row := strings.LastIndex(text[from:n.start], "<tr")
	if row < 0 || !strings.Contains(text[from+row:n.start], "<th") || from+row != last.header && from+row < last.end {
		return column{}
	}
	c := column{header: from + row, end: from + row, ruled: true}
	index, place := -1, 0
	for {
		m := cellTag.FindStringIndex(text[c.end:])
		if m == nil {
			return c
		}
		tag := strings.ToLower(text[c.end+m[0]+1 : c.end+m[0]+3])
		c.end += m[1]
		switch place++; {
		case tag == "/t":
			return c
		case tag == "tr":
			place = 0
		case c.end <= n.start:
			index = place
		case tag == "td" && index == 1 && place == 2 && len(c.cells) == 0 && !strings.Contains(text[n.end:c.end], "<tr"):
			return column{} // the name heads its row
		case tag == "td" && place == index:
			c.cells = append(c.cells, cellText(text, c.end))
		}
	}
}

// cellText returns the first text after a cell's opening tag.
func cellText(text string, start int) span {
	for {
		start = blankSet.after(text, start)
		tag, end := tagAt(text, start)
		if tag == "" || tag[0] == '/' {
			break
		}
		start = end
	}
	return span{start, start + max(0, strings.IndexAny(text[start:], "<\n"))}
}

// trimmed leaves out a cell's padding, quotes and emphasis.
func (s span) trimmed(text string) span {
	s.start = min(s.end, paddingSet.after(text, s.start))
	if quote := strings.IndexByte(text[s.start:s.end], '"'); quote >= 0 {
		s.end = s.start + quote
	}
	return span{s.start, paddingSet.before(text, s.end, s.end-s.start)}
}

// continues reports whether the line that starts at i needs the one before it,
// being a row of the same table or a field of the same record.
func continues(text string, i int) bool {
	previous, next := text[lineAround(text, i-1).start:i], strings.TrimSpace(text[i:lineAround(text, i).end])
	if strings.HasPrefix(next, "|") || strings.HasPrefix(next, "<t") || strings.HasPrefix(next, "</t") || strings.Contains(previous, "alue") {
		return true
	}
	for _, delimiter := range [...]string{",", ";", "\t"} {
		if strings.Contains(strings.TrimSpace(previous), delimiter) && strings.Contains(next, delimiter) && !strings.Contains(next, ", ") {
			return true
		}
	}
	return false
}
