package api

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

// ErrUnparsed means that a body is not a request of the API that it was sent to.
var ErrUnparsed = errors.New("the body is not a JSON request with a prompt")

// ErrOverlong means that a body has more than MaxItems.
var ErrOverlong = fmt.Errorf("the body has more than %d items", MaxItems)

// MaxItems bounds the elements and members of a body, since each takes hundreds of
// times its own bytes once parsed. A conversation of 10,000 messages has about 40,000.
const MaxItems = 250_000

// Overlong reports whether a body has more than MaxItems.
func Overlong(body []byte) bool { return jsonscan.MoreItemsThan(jsonscan.View(body), MaxItems) }

// Parse reads a request body. The result shares no memory with it.
func (a *API) Parse(body []byte) (*Request, error) {
	return a.ParseInPlace(bytes.Clone(body))
}

// ParseInPlace is Parse without the copy: the result's strings are cut from the
// body, which must not change while any of them is in use.
func (a *API) ParseInPlace(body []byte) (*Request, error) {
	return a.parse(jsonscan.View(body), func(string, gjson.Result) {})
}

// A parser is a request being read, with the values that have their place in it
// only once every field has been seen.
type parser struct {
	Request

	instructions             []Message
	queries                  []Message
	limit, preferredLimit    int
	session, metadataSession string
	extraKey                 string
}

// parse shows each top-level member to the caller too.
func (a *API) parse(body string, see func(name string, value gjson.Result)) (*Request, error) {
	if jsonscan.MoreItemsThan(body, MaxItems) {
		return nil, ErrOverlong
	}
	if !utf8.ValidString(body) {
		return nil, ErrUnparsed
	}
	p := &parser{Request: Request{API: a, Choices: 1}}
	valid := jsonscan.Walk(body, func(root gjson.Result) {
		for name, value := range jsonscan.Members(root) {
			see(name, value)
			p.readField(name, value)
		}
	})
	if !valid {
		return nil, ErrUnparsed
	}
	return p.finish()
}

func (p *parser) readField(name string, value gjson.Result) {
	f := findField(name, p.API.set)
	if f == nil {
		p.omitMember("", name, value)
		return
	}
	switch f.record.kind {
	case isParsed, isPseudonym:
		f.record.read(p, value)
	case isKept:
		p.keepSetting(f, value)
	default:
		if f.loss != 0 {
			p.omit(f, name, value)
		}
	}
}

func (p *parser) finish() (*Request, error) {
	r := &p.Request
	if r.API.Pairs() {
		r.Messages = pairUp(p.queries, r.Messages)
	}
	if len(r.Messages) == 0 {
		return nil, ErrUnparsed
	}
	r.Messages = slices.Insert(r.Messages, 0, p.instructions...)
	r.Instructed = len(p.instructions) > 0
	if r.API.Pools {
		r.Stream, r.Choices = false, 1
	}
	r.MaxTokens = cmp.Or(p.preferredLimit, p.limit)
	r.Session = p.bestSession()
	if p.extraKey != "" {
		r.CacheSalt += "\x00" + p.extraKey // SGLang keeps its cache apart by both
	}
	if r.Format == "other" {
		r.note(Omission{Name: otherGrammar, Known: true})
	}
	r.changeTools()
	return r, nil
}

func (p *parser) setInstructions(parts []Part, listed bool) {
	p.instructions = nil
	if len(parts) > 0 {
		p.instructions = []Message{{Role: RoleSystem, Parts: parts, Listed: listed}}
	}
}

const maxLimit = 1 << 24 // tokens

func readModel(p *parser, value gjson.Result)          { p.Model = str(value) }
func readStream(p *parser, value gjson.Result)         { p.Stream = value.Bool() }
func readCacheSalt(p *parser, value gjson.Result)      { p.CacheSalt = str(value) }
func readExtraKey(p *parser, value gjson.Result)       { p.extraKey = textOf(value).Value }
func readPreferredLimit(p *parser, value gjson.Result) { p.preferredLimit = bounded(value, maxLimit) }
func readChoices(p *parser, value gjson.Result)        { p.Choices = max(1, bounded(value, maxChoices)) }

func readLimit(p *parser, value gjson.Result) {
	p.limit, p.unlimited = bounded(value, maxLimit), p.API == Completions && value.Type == gjson.Null
}

func readSeed(p *parser, value gjson.Result) {
	if value.Type == gjson.Number {
		p.Seed = value.Raw
	}
}

// ModelOf returns the model that a body names, without parsing the rest.
func ModelOf(body []byte) string {
	var model string
	for _, value := range jsonscan.Named(gjson.Parse(jsonscan.View(body)), "model") {
		model = str(value)
	}
	return strings.Clone(model)
}
