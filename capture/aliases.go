package capture

import (
	"cmp"
	"strings"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/api/jsonscan"
)

// attribute returns the name of the model that served a request if it may be stored,
// and in any case if the request had another name for it. A server has one cache for
// all of a model's names, so their prompts must be hashed alike.
func (s *servedModels) attribute(body []byte, answered string, sender credentials) (readable, renamed string) {
	if len(body) == 0 {
		return "", ""
	}
	asked := api.ModelOf(body)
	if name := s.resolve(asked, answered, sender); name != asked {
		return s.readable(name, name, sender), name
	}
	return s.readable(asked, answered, sender), ""
}

func withModel(body []byte, name string) []byte {
	if !jsonscan.Valid(jsonscan.View(body)) {
		return body
	}
	fields := api.Fields{}
	fields.SetModel(name)
	return fields.Apply(body)
}

// resolve returns the model that a name stands for.
func (s *servedModels) resolve(asked, answered string, sender credentials) string {
	switch {
	case s.listed[asked], len(asked) > maxModelName, len(answered) > maxModelName:
		return asked
	case answered == "": // it failed, or was cancelled early
		return cmp.Or(s.aliases[asked], asked)
	case answered == asked:
		// After a colon, SGLang takes the name of an adapter.
		if s.lists(asked, sender) || s.sole == "" || strings.Contains(asked, ":") {
			return asked
		}
		answered = s.sole
	}
	if _, known := s.aliases[asked]; known || len(s.aliases) < maxModels {
		s.aliases[asked] = strings.Clone(answered)
	}
	return answered
}
