package result

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"
)

// namedSelection is a Selection without its JSON methods.
type namedSelection Selection

// MarshalJSON writes the keys of Other beside the rest.
func (s Selection) MarshalJSON() ([]byte, error) {
	named, err := json.Marshal(namedSelection(s))
	if err != nil || len(s.Other) == 0 {
		return named, err
	}
	all := maps.Clone(s.Other)
	if err := json.Unmarshal(named, &all); err != nil {
		return nil, err
	}
	return json.Marshal(all)
}

// UnmarshalJSON keeps the keys that have no field in Other.
func (s *Selection) UnmarshalJSON(text []byte) error {
	if err := json.Unmarshal(text, (*namedSelection)(s)); err != nil {
		return err
	}
	var other map[string]any
	if err := json.Unmarshal(text, &other); err != nil {
		return err
	}
	for field := range reflect.TypeFor[Selection]().Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		delete(other, key)
	}
	if len(other) > 0 {
		s.Other = other
	}
	return nil
}
