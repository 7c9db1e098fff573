package api

import "github.com/tidwall/gjson"

// A field is a row of requestFields. A name has several rows if it means
// something else from one API to another.
type field struct {
	name    string
	aliases []string // are read as name is, and never written
	apis    apiSet   // whose bodies it is read from
	effect  effect
	record  treatment
	loss    Loss // of a field that a record lacks; if there is one, the record says so

	// These two are replay's edits to a body, which can be a raw one.
	removed   removal // from a body of any API
	notSentTo apiSet  // these APIs lack it, or it would act beyond the request
}

// An apiSet holds APIs. A field that servers or gateways accept beyond the API
// that defines it is in all of them.
type apiSet uint8

const (
	inChat apiSet = 1 << iota
	inCompletions
	inResponses
	inMessages
	inEmbeddings
	inRerank
	inScore

	inPairs   = inRerank | inScore
	inPooling = inEmbeddings | inPairs
	inAll     = inChat | inCompletions | inResponses | inMessages | inPooling
)

// An effect is what a field does on the server.
type effect int

const (
	onPrompt     effect = iota + 1 // decides the prompt's tokens
	onTemplate                     // does so through the chat template, which replay probes for each value
	onGrammar                      // limits what may be generated
	onLength                       // decides where a reply ends
	onDecoding                     // decides which tokens are drawn, and at what cost
	onReply                        // decides what a reply holds, and how it is sent and stored
	onScheduling                   // decides when and where a request runs, and what cache it sees
	namesSession
	credential // no mode records it, and replay never sends it
	noEffect
)

// A treatment is what shape and redact records hold of a field.
type treatment struct {
	kind treatmentKind
	read func(*parser, gjson.Result) // for isParsed and isPseudonym
	keep func(gjson.Result) string   // for isKept
}

type treatmentKind int

const (
	isParsed treatmentKind = iota + 1
	isPseudonym
	isKept
	isRedactOnly
	isLeftOut
)

// parsed is for a field that has a place in Request. Shape mode hashes the text
// in it, and redact mode rewrites that.
func parsed(read func(*parser, gjson.Result)) treatment { return treatment{kind: isParsed, read: read} }

// pseudonym is for an id, which a record holds beside the body, under the key.
func pseudonym(read func(*parser, gjson.Result)) treatment {
	return treatment{kind: isPseudonym, read: read}
}

// kept is for a Setting. The rule returns the JSON to record, or "" for none.
func kept(rule func(gjson.Result) string) treatment { return treatment{kind: isKept, keep: rule} }

var (
	// redactOnly is for text, or JSON of the client's design, that shape mode has no place for.
	redactOnly = treatment{kind: isRedactOnly}
	// leftOut is for a field that only raw mode records.
	leftOut = treatment{kind: isLeftOut}
	// switched is for a setting that is on or off.
	switched = kept(boolean)
)

// A removal says when replay removes a field.
type removal int

const (
	whenReplayed removal = iota + 1
	whenForced           // to a length
	whenGreedy
)

var fieldsByName = indexFields()

func indexFields() map[string][]*field {
	index := map[string][]*field{}
	for i := range requestFields {
		f := &requestFields[i]
		for _, name := range f.names() {
			index[name] = append(index[name], f)
		}
	}
	return index
}

func (f *field) names() []string { return append([]string{f.name}, f.aliases...) }

// findField returns the row that a name has in one of the APIs, or nil.
func findField(name string, apis apiSet) *field {
	for _, f := range fieldsByName[name] {
		if f.apis&apis != 0 {
			return f
		}
	}
	return nil
}

// fieldNames lists the names of the rows that match, in the table's order.
func fieldNames(match func(*field) bool) (names []string) {
	for i := range requestFields {
		if f := &requestFields[i]; match(f) {
			names = append(names, f.names()...)
		}
	}
	return names
}
