package sanitize_test

import (
	"strings"
	"testing"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/sanitize"
)

func TestFieldsOfTheClientsDesignKeepNoMediaOrLabelledSecret(t *testing.T) {
	const (
		private = "aHVudGVyMnh5eg"
		image   = `"data:image/png;base64,` + private + `"`
		chat    = `"messages":[{"role":"user","content":"a"}],`
	)
	s, err := sanitize.New(sanitize.NewKey(), "redact")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ api, members, mode string }{
		{"chat", chat + `"documents":[null,{"text":"a","password":"` + private + `"}]`, "redact"},
		{"chat", chat + `"documents":[{"text":"a","scan":` + image + `}]`, "shape"},
		{"chat", chat + `"chat_template_kwargs":{"logo":` + strings.ReplaceAll(image, "/", `\/`) + `}`, "shape"},
		{"chat", chat + `"chat_template_kwargs":{"note":"data: none"}`, "redact"},
		{"chat", chat + `"chat_template_kwargs":{"ids":[` + strings.Repeat("1917,", 20) + `2]}`, "shape"},
		{"chat", `"messages":[{"role":"system","content":"a","tools":[{"headers":{"X-Gate":"` + private + `"}}]}]`, "shape"},
		{"responses", `"input":"a","previous_input_messages":[{"role":"user","content":[{"image_url":` + image + `}]}]`, "shape"},
	} {
		out := s.Record(&format.Record{Kind: "request", API: c.api, Mode: "raw", Body: []byte("{" + c.members + "}")})
		if out.Mode != c.mode || strings.Contains(string(out.Body), private) {
			t.Errorf("%s became, in %s mode, %s", c.members, out.Mode, out.Body)
		}
	}
}
