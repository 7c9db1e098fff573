package redact

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tokentape/tokentape/internal/transport"
)

const (
	presidioTimeout  = 5 * time.Minute
	presidioMaxText  = 32 << 10 // spaCy refuses a million characters, and needs gigabytes well before
	presidioOverlap  = 256
	presidioMaxReply = 16 << 20
	// Below this are guesses such as "any eight digits may be a bank account".
	presidioLeastScore = 0.4
)

// Presidio's names for the types that have stand-ins of their own form.
var presidioTypes = map[string]string{
	"EMAIL_ADDRESS": Email, "PHONE_NUMBER": Phone, "CREDIT_CARD": Card, "IBAN_CODE": IBAN, "IP_ADDRESS": IP, "US_SSN": SSN,
}

// Presidio takes "today" for a date and "os.path" for a URL. Without those, and
// without JSON's own words, a prompt no longer asks what it did.
var (
	presidioIgnored = []string{"DATE_TIME", "URL"}
	jsonWords       = strings.Fields("true false null type object array string number integer boolean properties items required enum")
)

type presidio struct {
	ctx    context.Context
	url    string
	client *http.Client
	cache  *cache
}

// Presidio returns an analyzer that asks the Presidio service at an address
// about each distinct text once. Its errors quote neither a text nor the address.
func Presidio(ctx context.Context, address string) (Analyzer, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("give the Presidio analyzer's URL, such as http://127.0.0.1:5002")
	}
	u.Path = strings.TrimSuffix(strings.TrimSuffix(u.Path, "/"), "/analyze") + "/analyze"
	pool := transport.NewPool()
	pool.DisableKeepAlives = true // an analysis takes far longer than a connection, and nothing is left to close
	p := &presidio{ctx: ctx, url: u.String(), cache: newCache(), client: &http.Client{
		Transport: pool,
		Timeout:   presidioTimeout,
		// The text is not yet redacted, so it goes only where the user said.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	return p.analyze, nil
}

func (p *presidio) analyze(text string) (all []Finding, err error) {
	for start := 0; start < len(text); {
		end := runeStart(text, min(len(text), start+presidioMaxText))
		found, err := p.cache.get(text[start:end], p.ask)
		if err != nil {
			return nil, fmt.Errorf("the Presidio analyzer failed: %w", err)
		}
		for _, f := range found {
			all = append(all, Finding{f.Type, start + f.Start, start + f.End})
		}
		start = end
		if end < len(text) {
			start = runeStart(text, end-presidioOverlap)
		}
	}
	return all, nil
}

func runeStart(text string, i int) int {
	for limit := i - utf8.UTFMax; i > limit && i < len(text) && !utf8.RuneStart(text[i]); {
		i--
	}
	return i
}

type presidioSpan struct {
	EntityType string `json:"entity_type"`
	Start, End int
}

func (p *presidio) ask(text string) ([]Finding, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil // which Presidio answers with an error
	}
	spans, err := p.post(text)
	if err != nil {
		return nil, err
	}
	// Presidio counts code points.
	offsets := make([]int, 0, len(text)+1)
	for i := range text {
		offsets = append(offsets, i)
	}
	offsets = append(offsets, len(text))

	var found []Finding
	for _, s := range spans {
		if s.Start < 0 || s.End <= s.Start || s.End >= len(offsets) || s.EntityType == "" {
			return nil, errors.New("it reported a finding that does not fit the text")
		}
		f := Finding{cmp.Or(presidioTypes[s.EntityType], s.EntityType), offsets[s.Start], offsets[s.End]}
		if !labelSet.all(f.Type) || len(f.Type) > maxLabel {
			f.Type = "REDACTED"
		}
		if !slices.Contains(presidioIgnored, f.Type) && !slices.Contains(jsonWords, strings.Trim(text[f.Start:f.End], `{}[]":, `)) {
			found = append(found, f)
		}
	}
	return found, nil
}

func (p *presidio) post(text string) ([]presidioSpan, error) {
	body, _ := json.Marshal(map[string]any{"text": text, "language": "en", "score_threshold": presidioLeastScore})
	request, err := http.NewRequestWithContext(p.ctx, http.MethodPost, p.url, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("its URL is not valid")
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := p.client.Do(request)
	if err != nil {
		return nil, cmp.Or(p.ctx.Err(), errors.New(transport.Cause(err)))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		// Its message can quote the text.
		return nil, fmt.Errorf("it answered POST /analyze with status %d; see its log", response.StatusCode)
	}
	var spans []presidioSpan
	if json.NewDecoder(io.LimitReader(response.Body, presidioMaxReply)).Decode(&spans) != nil || spans == nil {
		return nil, errors.New("its answer is not a list of findings; is the URL the analyzer's?")
	}
	return spans, nil
}
