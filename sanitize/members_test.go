package sanitize_test

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/privacy/redact"
	"github.com/tokentape/tokentape/internal/privacy/shape"
)

// stringsIn visits each exported string under a value, by a name such as
// "Messages.Role". It gives an empty list one item.
func stringsIn(v reflect.Value, name string, visit func(name string, s reflect.Value)) {
	switch v.Kind() {
	case reflect.String:
		visit(strings.TrimPrefix(name, "."), v)
	case reflect.Slice:
		if v.Len() == 0 {
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		}
		stringsIn(v.Index(0), name, visit)
	case reflect.Struct:
		for i := range v.NumField() {
			if member := v.Type().Field(i); member.IsExported() {
				stringsIn(v.Field(i), name+"."+member.Name, visit)
			}
		}
	}
}

// Both modes go through a parsed request member by member. A string that is
// added to it fails here until each deals with it, or it is given a reason below.
func TestBothModesDealWithEveryStringOfARequest(t *testing.T) {
	const text = "CLIENTS_TEXT"
	ours := []string{"ToolChoice", "Format", "Settings.Name", "Settings.JSON", "Sources.Key"} // words that parsing chose
	ours = append(ours, "Omitted.Place", "Omitted.Name", "Omitted.Value")                     // never encoded
	hide := func(s string) string { return strconv.Itoa(len(s)) }

	for mode, c := range map[string]struct {
		apply  func(*api.Request)
		exempt []string
	}{
		"shape": {
			func(r *api.Request) { shape.Hasher{}.Apply(r, nil) },
			nil,
		},
		"redact": {
			func(r *api.Request) { _ = redact.Rewrite(r, nil, hide, hide) },
			[]string{"Model", "CacheSalt", "Session", "PreviousID"}, // replaced by the sanitizer, or never encoded
		},
	} {
		r := &api.Request{API: api.Chat}
		stringsIn(reflect.ValueOf(r).Elem(), "", func(_ string, s reflect.Value) { s.SetString(text) })
		// One text part; media have tests of their own, and redact mode refuses them.
		r.Messages[0].Parts[0].Media, r.Messages[0].Parts[0].URL, r.Messages[0].Parts[0].Picture = "", "", api.Picture{}
		r.ToolChoice = "named"
		c.apply(r)
		stringsIn(reflect.ValueOf(r).Elem(), "", func(name string, s reflect.Value) {
			if strings.Contains(s.String(), text) && !slices.Contains(ours, name) && !slices.Contains(c.exempt, name) {
				t.Errorf("%s mode leaves the client's text in Request.%s", mode, name)
			}
		})
	}
}
