// Package redact finds secrets and personal data in text, and replaces each
// value by a keyed stand-in of the same form. docs/redaction.md says what it
// finds, and what it cannot.
package redact

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// The built-in types. A rules file and an analyzer add their own.
const (
	Secret = "SECRET"
	Email  = "EMAIL"
	Phone  = "PHONE"
	Card   = "CARD"
	IBAN   = "IBAN"
	IP     = "IP"
	SSN    = "SSN"
)

// Finding is the type of a value and its place, in bytes.
type Finding struct {
	Type       string
	Start, End int
}

// Redactor applies the built-in rules and the user's under one key. It is safe
// for concurrent use.
type Redactor struct {
	key     [32]byte
	secrets *secretRules
	rules   *Rules
	cache   *cache
	counts  map[string]int // see Counting

	onlySecrets bool
}

// New returns a redactor. The rules may be nil.
func New(key [32]byte, rules *Rules) (*Redactor, error) {
	secrets, err := loadSecretRules()
	if err != nil {
		return nil, err
	}
	return &Redactor{key: key, secrets: secrets, rules: cmp.Or(rules, &Rules{}), cache: newCache()}, nil
}

// Credentials returns the places of the secrets in a text that has no personal
// data to hide, such as a command line. It leaves out the rule for any "key =
// value", which takes the name of a tokenizer for one.
func Credentials(text string) ([]Finding, error) {
	all, err := loadSecretRules()
	if err != nil {
		return nil, err
	}
	specific := *all
	specific.withoutGeneric = true
	r := Redactor{secrets: &specific, rules: &Rules{}, onlySecrets: true}
	return r.scan(text), nil
}

// Counting returns a redactor for one goroutine, which adds each replacement
// that it makes to counts, by type.
func (r *Redactor) Counting(counts map[string]int) *Redactor {
	counting := *r
	counting.counts = counts
	return &counting
}

// Text returns the text with everything that Find reports replaced.
func (r *Redactor) Text(text string) string {
	// A replacement can bring a label and a value close enough to be found.
	const passes = 4
	for range passes {
		found := r.Find(text)
		if len(found) == 0 {
			break
		}
		text = r.replace(text, found)
	}
	return text
}

// Find returns the values in a text, in order and without overlap. Stand-ins,
// whichever key made them, and values on the allow-list are not reported.
func (r *Redactor) Find(text string) []Finding {
	var all []Finding
	for p := range pieces(text, len(r.rules.patterns) > 0) {
		found, _ := r.cache.get(text[p.context:p.end], func(text string) ([]Finding, error) { return r.scan(text), nil })
		for _, f := range found {
			f.Start, f.End = f.Start+p.context, f.End+p.context
			if f.End > p.start {
				all = append(all, f)
			}
		}
	}
	return merge(all)
}

func (r *Redactor) scan(text string) []Finding {
	v := decode(text)
	found := r.detect(v.text)
	var taken, respelled []Finding
	for _, plain := range readings(v.text) {
		more := r.detect(plain.text())
		taken = append(taken, plain.toSource(r.rules.allowed(plain.text(), more))...)
		taken = append(taken, plain.toSource(findStandIns(plain.text()))...)
		respelled = append(respelled, plain.toSource(more)...)
	}
	found = withRespelled(found, respelled)
	found = v.toSource(r.settle(v.text, found, taken))
	if v.differs() && r.rules.words != nil {
		found = merge(append(found, r.wordsBehindBackslashes(text)...))
	}
	return found
}

// withRespelled leaves out the address that ://user:a%20b@host seems to end in once it is decoded.
func withRespelled(found, respelled []Finding) []Finding {
	if len(respelled) == 0 {
		return found
	}
	known := merge(slices.Clone(found))
	for _, f := range respelled {
		i, _ := slices.BinarySearchFunc(known, f.Start+1, func(k Finding, at int) int { return k.End - at })
		if inSecret := i < len(known) && known[i].Start <= f.Start && known[i].Type == Secret; f.Type != Email || !inSecret {
			found = append(found, f)
		}
	}
	return found
}

var foldRooms = sync.Pool{New: func() any { return new([2 * maxPiece]byte) }}

func (r *Redactor) detect(text string) []Finding {
	room := foldRooms.Get().(*[2 * maxPiece]byte)
	defer foldRooms.Put(room)
	lower := foldInto(room[:], text)
	found := r.secrets.find(text, lower)
	found = findPersonal(found, text, lower)
	if r.onlySecrets {
		return slices.DeleteFunc(found, func(f Finding) bool { return f.Type != Secret })
	}
	return r.rules.find(found, text, lower)
}

// wordsBehindBackslashes finds the name in C:\tom, which decoding reads as a tab.
func (r *Redactor) wordsBehindBackslashes(text string) []Finding {
	found := slices.DeleteFunc(r.rules.findWords(nil, text, fold(text)), func(f Finding) bool {
		return f.Start == 0 || text[f.Start-1] != '\\'
	})
	found = r.settle(text, found, nil)
	for i, f := range found {
		// It may be a tab after all, and half an escape would break the JSON.
		firstBackslash := len(strings.TrimRight(text[:f.Start], `\`))
		escaped := (f.Start-firstBackslash)%2 == 1
		if escaped && strings.IndexByte("bfnrtu", text[f.Start]) >= 0 {
			found[i].Start = firstBackslash
		}
	}
	return found
}

// settle turns what the detectors saw into what must be replaced. The spans
// that are taken have been dealt with already.
func (r *Redactor) settle(text string, found, taken []Finding) []Finding {
	if len(found) == 0 {
		return nil
	}
	keep := slices.Concat(taken, findStandIns(text), r.rules.allowed(text, found))
	var settled []Finding
	kept := merge(keep)
	for _, f := range merge(found) {
		for _, part := range outside(f, kept) {
			settled = splitAtQuotes(settled, text, part, part != f)
		}
	}
	return settled
}

// merge sorts findings and joins those that overlap. The longest gives the
// type, or the first found of two that are equal.
func merge(found []Finding) []Finding {
	slices.SortStableFunc(found, func(a, b Finding) int { return cmp.Or(a.Start-b.Start, b.End-a.End) })
	merged, longest := found[:0], 0
	for _, f := range found {
		if len(merged) == 0 || f.Start >= merged[len(merged)-1].End {
			merged, longest = append(merged, f), f.End-f.Start
			continue
		}
		last := &merged[len(merged)-1]
		last.End = max(last.End, f.End)
		if f.End-f.Start > longest {
			last.Type, longest = f.Type, f.End-f.Start
		}
	}
	return merged
}

// outside returns the parts of f that no span covers. The spans are merged.
func outside(f Finding, spans []Finding) []Finding {
	var parts []Finding
	first, _ := slices.BinarySearchFunc(spans, f.Start+1, func(s Finding, at int) int { return s.End - at })
	for _, s := range spans[first:] {
		if s.Start >= f.End {
			break
		}
		if s.Start > f.Start {
			parts = append(parts, Finding{f.Type, f.Start, s.Start})
		}
		f.Start = s.End
	}
	if f.Start < f.End {
		parts = append(parts, f)
	}
	return parts
}

// splitAtQuotes keeps a finding from swallowing the end of a JSON string. Of a
// finding that has been cut, the punctuation at each cut stays.
func splitAtQuotes(into []Finding, text string, f Finding, cut bool) []Finding {
	value := text[f.Start:f.End]
	if !cut && !strings.Contains(value, `"`) {
		return append(into, f)
	}
	filler := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) }
	at := f.Start
	for part := range strings.SplitSeq(value, `"`) {
		if core := strings.TrimFunc(part, filler); core != "" {
			start := at + len(part) - len(strings.TrimLeftFunc(part, filler))
			into = append(into, Finding{f.Type, start, start + len(core)})
		}
		at += len(part) + 1
	}
	return into
}

func (r *Redactor) replace(text string, found []Finding) string {
	if len(found) == 0 {
		return text
	}
	var b strings.Builder
	b.Grow(len(text) + 32*len(found))
	done := 0
	for _, f := range found {
		b.WriteString(text[done:f.Start])
		b.WriteString(r.standIn(f.Type, spelling(f.Type, text[f.Start:f.End])))
		done = f.End
		if r.counts != nil {
			r.counts[f.Type]++
		}
	}
	b.WriteString(text[done:])
	return b.String()
}

// spelling gives a value the form from which its stand-in is made. Only a
// number's is certain: in anything else, %20 may be meant as it is written.
func spelling(kind, value string) string {
	value = decode(value).text
	if kind == Card || kind == Phone || kind == SSN || kind == IBAN || kind == IP {
		return read(value, 0).text()
	}
	return value
}

// An Analyzer finds what no rule can describe, such as names.
type Analyzer func(text string) ([]Finding, error)

// Analyzed is Text with an analyzer's findings added. Where the two overlap the
// rules win, so that a value has the same stand-in with and without it.
func (r *Redactor) Analyzed(text string, analyze Analyzer) (string, error) {
	v := decode(text)
	extra, err := analyze(v.text)
	if err != nil {
		return "", err
	}
	own := r.Find(text)
	extra = v.toSource(r.settle(v.text, extra, v.toView(own)))
	return r.Text(r.replace(text, merge(append(own, extra...)))), nil
}

// Rekey replaces each stand-in by another of its type, so that the text can no
// longer be matched against traces made with the first key.
func (r *Redactor) Rekey(text string) string {
	v := decode(text)
	standIns := findStandIns(v.text)
	for _, plain := range readings(v.text) {
		standIns = append(standIns, plain.toSource(findStandIns(plain.text()))...)
	}
	return r.replace(text, v.toSource(merge(standIns)))
}
