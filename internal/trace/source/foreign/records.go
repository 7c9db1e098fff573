package foreign

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"unicode/utf8"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/api/jsonscan"
	"github.com/tokentape/tokentape/internal/trace"
)

// globalScope holds the block ids that a file declares to be the same in all files.
const globalScope = "0000000000000000"

// counted starts a record that has lengths and no text. It is a text completion
// by default, since a chat template would add a shared prefix of its own.
func (f *File) counted(clock string, arrival int64, prompt, output *int) *format.Record {
	f.uses(apiFlag)
	to := cmp.Or(api.ByName(f.options.API), api.Completions)
	return &format.Record{
		V: format.Version, Kind: trace.KindRequest, Clock: clock, Arrival: arrival, API: to.Name, Path: to.Path,
		Mode: trace.ModeShape, BodyState: trace.BodyAbsent, PromptTokens: prompt, OutputTokens: output,
	}
}

func setCounts(rec *format.Record, prompt, output, cached *int) {
	rec.PromptTokens, rec.OutputTokens, rec.CachedTokens, rec.Cache = prompt, output, cached, trace.Marker(prompt, cached)
}

// untimed starts a record for the nth request of a file that has no times.
func untimed(n int) *format.Record {
	return &format.Record{V: format.Version, Kind: trace.KindRequest, Clock: trace.ClockNone, Arrival: int64(n)}
}

// setBody makes a raw record, without the secrets that raw mode never keeps.
func setBody(r *row, rec *format.Record, to *api.API, body []byte) {
	request, err := to.Parse(body)
	switch {
	case !utf8.Valid(body):
		r.fail("the text is not UTF-8; save the file as UTF-8")
		return
	case errors.Is(err, api.ErrOverlong):
		r.fail("the request %s", overlong)
		return
	case err != nil:
		r.fail("the request has no prompt or messages")
		return
	}
	secrets := api.Fields{}
	secrets.DropCredentials()
	secrets.DropToolCredentials(body)
	secrets.DropCacheSalt()
	if request.CacheSalt != "" {
		rec.CacheSalt = digest(request.CacheSalt)
		secrets.SetCacheSalt(rec.CacheSalt)
	}
	rec.API, rec.Path, rec.Mode, rec.BodyState = to.Name, to.Path, trace.ModeRaw, trace.BodyComplete
	rec.Model, rec.Stream = cmp.Or(rec.Model, request.Model), new(request.Stream)
	rec.Session = cmp.Or(rec.Session, digest(request.Session))
	rec.PreviousResponseID = digest(request.PreviousID)
	rec.Body = secrets.Apply([]byte(jsonscan.Compact(string(body))))
}

// digest keeps a client's name for something off the disk until it can be keyed.
func digest(name string) string {
	if name == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:8])
}

func message(role, text string) api.Message {
	return api.Message{Role: role, Parts: []api.Part{{Text: api.Text{Value: text}}}}
}
