package api

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

// Source is one of a chat's documents, which the template places in the prompt.
type Source struct {
	Key   string // the member that holds Text: one of sourceKeys
	Text  Text
	Title Text // all its other members
}

// sourceKeys are where templates look for a document's text, the usual one first.
var sourceKeys = []string{"text", "content", "contents", "snippet", "page_content", "body"}

func readSources(p *parser, value gjson.Result) {
	p.Sources = nil
	for document := range jsonscan.Items(value) {
		p.Sources = append(p.Sources, parseSource(document))
	}
}

func parseSource(document gjson.Result) Source {
	s := Source{Key: sourceKeys[0]}
	var others []string
	for name, value := range jsonscan.Members(document) {
		if s.Text.Value == "" && slices.Contains(sourceKeys, name) {
			s.Key, s.Text = name, textOf(value)
		} else {
			others = append(others, textOf(value).Value)
		}
	}
	s.Title.Value = strings.Join(others, " ")
	switch {
	case !document.IsObject():
		s.Text = textOf(document)
	case s.Text.Value == "":
		s.Text, s.Title = s.Title, Text{}
	}
	return s
}

func encodeSource(o *Object, s *Source) {
	if s.Title.Value != "" {
		o.String("title", s.Title.Value)
	}
	o.String(s.Key, s.Text.Value)
}
