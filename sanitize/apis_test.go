package sanitize_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/sanitize"
)

// markedBody is an API's sample with a different text wherever the client can put one.
func markedBody(t testing.TB, name string, text func() string) []byte {
	body, err := os.ReadFile(filepath.Join("../testdata/bodies", name+".json"))
	if err != nil {
		t.Fatal(err)
	}
	return regexp.MustCompile("@").ReplaceAllFunc(body, func([]byte) []byte { return []byte(text()) })
}

func inMode(t testing.TB, key sanitize.Key, mode, name string, body []byte) *format.Record {
	s, err := sanitize.New(key, mode)
	if err != nil {
		t.Fatal(err)
	}
	return s.Record(&format.Record{Kind: "request", API: name, Model: "m", Body: body})
}

func TestNoStringOfAnyAPISurvivesShapeMode(t *testing.T) {
	key, random := sanitize.NewKey(), rand.New(rand.NewPCG(1, 2))
	for _, name := range api.Names() {
		for range 20 {
			body := markedBody(t, name, func() string { return fmt.Sprintf("MARKER%x", random.Uint64()>>random.IntN(60)) })
			shaped := inMode(t, key, "shape", name, body)
			if all := fmt.Sprintf("%+v %s", *shaped, shaped.Body); shaped.BodyState != "complete" || regexp.MustCompile("MARKER|iVBOR|example").MatchString(all) {
				t.Fatalf("%s: %s", name, shaped.Body)
			}
			if raw := inMode(t, key, "raw", name, body); !bytes.Contains(raw.Body, []byte("MARKER")) {
				t.Fatalf("%s: the search would not have found a marker", name)
			}
		}
	}
}

func TestEveryTextOfAnyAPIIsRedacted(t *testing.T) {
	image := regexp.MustCompile(`,\{"type":"(input_image|image)",[^]]*`)
	for _, name := range api.Names() {
		// A record with an image falls back to shape.
		body := image.ReplaceAll(markedBody(t, name, func() string { return "private.person@mailbox.org" }), nil)
		r := inMode(t, sanitize.NewKey(), "redact", name, body)
		if bytes.Contains(r.Body, []byte("mailbox")) || r.BodyState != "complete" || (r.Mode == "redact") != (name != "chat") {
			t.Errorf("%s, in mode %s: %s", name, r.Mode, r.Body)
		}
	}
}

func TestAnImageKeepsItsSizeAndIsEqualWhereTheOriginalWas(t *testing.T) {
	key := sanitize.NewKey()
	shaped := func(name, text, path string) gjson.Result {
		return gjson.GetBytes(inMode(t, key, "shape", name, markedBody(t, name, func() string { return text })).Body, path)
	}
	one, other := shaped("chat", "a", "messages.1.content"), shaped("messages", "b", "messages.0.content.1")
	if got := one.Get("[0.width,0.height,1.remote,1.width]").Raw; got != "[6,4,true]" || one.Get("0.id").Str != other.Get("id").Str || one.Get("0.id").Str == one.Get("1.id").Str {
		t.Errorf("%s and %s", one, other)
	}
}

// Shape mode writes JSON that parses, and holds no string that the input chose.
func FuzzShape(f *testing.F) {
	names := api.Names()
	for i, name := range names {
		f.Add(uint8(i), markedBody(f, name, func() string { return "MARKERMARKER" }))
	}
	s, _ := sanitize.New(sanitize.NewKey(), "shape")
	f.Fuzz(func(t *testing.T, which uint8, body []byte) {
		name := names[int(which)%len(names)]
		r := s.Record(&format.Record{Kind: "request", API: name, Body: body})
		if r.BodyState != "complete" {
			return
		}
		if _, err := api.ByName(name).Parse(r.Body); err != nil || bytes.Contains(r.Body, []byte("MARKERM")) {
			t.Errorf("%v: %s", err, r.Body)
		}
	})
}
