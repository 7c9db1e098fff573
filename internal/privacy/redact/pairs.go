package redact

import (
	"regexp"
	"strings"
)

// namingFields are those whose value is the name of something else.
var namingFields = strings.Fields("name key id type label field variable var param header property")

var spacedNameSet = setOf(letterChars + digitChars + "_.-/ ")

// namingField returns the start of the field whose value is the name, as "name"
// is in {"name": "DB_PASSWORD"}, and the sign between the two. That is zero if there is none.
func namingField(text string, n name) (start int, sign byte) {
	before := strings.TrimRight(text[:spacedNameSet.before(text, n.start, maxName)], "\"' \t")
	sign = byteAt(before, len(before)-1)
	if sign != ':' && sign != '=' && sign != '>' {
		return 0, 0
	}
	if before = strings.TrimRight(before[:len(before)-1], "\"' \t="); !endsWithAny(before, namingFields) {
		return 0, 0
	}
	return identifierSet.before(before, len(before), maxName), sign
}

const recordReach = 256

var (
	valueField = regexp.MustCompile(`(?i)(?:^|[^\w/])(\w*(?:value|default)|val|content)["']?[ \t]*[:=>]`)
	// What lies between two records in JSON, YAML or XML.
	recordBreak = regexp.MustCompile(`[{}]|/>|\n[ \t\r]*\n|(?:^|\n)[ \t]*- |<(?:name|key)>`)
)

// pairedSlot finds the value of a record that gives a name and a value as two
// fields, in either order. The naming field starts at field, and the name ends at end.
func pairedSlot(text string, field, end int, sign byte) slot {
	from, to := max(0, field-recordReach), min(len(text), end+recordReach)
	open := strings.LastIndexAny(text[from:field], "<>")
	if sign == '=' && open >= 0 && text[from+open] == '<' {
		return slotOfTag(text, from+open)
	}
	if next := recordBreak.FindStringIndex(text[end:to]); next != nil {
		to = end + next[0]
	}
	if s := valueFieldIn(text, end, to); s.bond != unrelated {
		return s
	}
	if sign == '>' {
		// Only an element just before the name is surely of the same record.
		if !endsWithAny(strings.TrimRight(text[from:field], "< \t\r\n"), []string{"</value>"}) {
			return slot{}
		}
		from += max(0, strings.LastIndex(string(fold(text[from:field])), "<value>"))
	} else if breaks := recordBreak.FindAllStringIndex(text[from:field], -1); breaks != nil {
		from += breaks[len(breaks)-1][1]
	}
	return valueFieldIn(text, from, field)
}

// slotOfTag finds the value attribute of the tag that starts at open, or else the element's text.
func slotOfTag(text string, open int) slot {
	tag, end := tagAt(text, open)
	if tag == "" {
		// An attribute has an angle bracket in it.
		return valueFieldIn(text, open, lineEnd(text[:min(len(text), open+maxTag)], open))
	}
	if s := valueFieldIn(text, open, end-1); s.bond != unrelated || text[end-2] == '/' {
		return s
	}
	return contentSlot(text, end)
}

func valueFieldIn(text string, from, to int) slot {
	m := valueField.FindStringSubmatchIndex(text[from:to])
	if m == nil {
		return slot{}
	}
	if text[from+m[0]] == '<' {
		return contentSlot(text, from+m[1])
	}
	s := slotAfter(text, from+m[2], from+m[3])
	s.marked = true
	return s
}

var nestedValue = regexp.MustCompile(`\A["']?[ \t]*[:=]?\s*\{?\s*["']?(?i:value|default)["']?[ \t]*[:=]`)

// nestedSlot finds the value in password: {value: x}.
func nestedSlot(text string, end int) slot {
	near := text[end:min(len(text), end+maxName)]
	if !strings.Contains(near, "alue") && !strings.Contains(near, "efault") {
		return slot{}
	}
	return valueFieldIn(text, end, end+len(nestedValue.FindString(near)))
}

var labelledInput = regexp.MustCompile(`\A[ \t:*]*(?:</\w+>[\s:]*|<(?:br|td|dd|div|span|p)\b[^<>]*>\s*){0,4}<input\b`)

// inputSlot finds the value of a form's field that follows its label.
func inputSlot(text string, end int) slot {
	near := text[end:min(len(text), end+recordReach)]
	if !strings.Contains(near, "<input") {
		return slot{}
	}
	between := labelledInput.FindString(near)
	if between == "" {
		return slot{}
	}
	return slotOfTag(text, end+len(between)-len("<input"))
}
