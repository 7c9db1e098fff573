package capture

import (
	"cmp"
	"os"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/api"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/sanitize"
)

// A recordBuilder turns observations into records that are safe to keep. Only the
// recorder's worker uses it.
type recordBuilder struct {
	sanitize func(*format.Record) *format.Record
	source   string
	rate     float64
	raw      bool // bodies are kept as they were sent
	notices  *notices
	models   *servedModels
	classes  *classifier

	sanitizer *sanitize.Sanitizer
	series    *sanitize.Series // of the open segment

	// In redact mode: what to use when there is no time, and how many records
	// were stored as shape for want of it or because they could not be redacted.
	shape              *sanitize.Sanitizer
	late, unredactable atomic.Int64
}

func newRecordBuilder(cfg Config) (*recordBuilder, error) {
	var options []sanitize.Option
	if cfg.Rules != "" {
		options = append(options, sanitize.WithRules(cfg.Rules))
	}
	sanitizer, err := sanitize.New(cfg.Key, cfg.Mode, options...)
	if err != nil {
		return nil, err
	}
	b := &recordBuilder{sanitizer: sanitizer, series: sanitizer.NewSeries(), source: cfg.Source, rate: cfg.Sample}
	if b.classes, err = newClassifier(cfg); err != nil {
		return nil, err
	}
	b.raw = cfg.Mode == trace.ModeRaw
	b.sanitize = func(r *format.Record) *format.Record { return b.series.Record(r) }
	if b.source == "" {
		b.source, _ = os.Hostname() // unknown is a valid source
	}
	if cfg.Mode == trace.ModeRedact {
		b.shape, err = sanitize.New(cfg.Key, trace.ModeShape)
	}
	return b, err
}

// forget has later records spell their history out once more, so that they need no earlier one.
func (b *recordBuilder) forget() { b.series = b.sanitizer.NewSeries() }

func (b *recordBuilder) blank(kind string, arrival int64) *format.Record {
	return &format.Record{
		V:          format.Version,
		ID:         uuid.Must(uuid.NewV7()), // crypto/rand cannot fail
		Kind:       kind,
		Arrival:    arrival,
		Clock:      trace.ClockUTC,
		Source:     b.source,
		SampleRate: new(b.rate),
	}
}

func (b *recordBuilder) gap(gap format.Gap) *format.Record {
	r := b.blank(trace.KindGap, gap.From)
	r.Gap = &gap
	return r
}

func (b *recordBuilder) request(o *observation, behind bool) *format.Record {
	body, state := o.request()
	result := o.result()
	usage := result.Usage

	r := b.blank(trace.KindRequest, o.arrival)
	r.API, r.Path = o.route()
	r.Class, r.Replica = b.classes.classOf(o, body, b.notices), b.classes.replicaOf(o, b.notices)
	var renamed string
	r.Model, renamed = b.models.attribute(body, result.Model, o.credentials)
	if renamed != "" && !b.raw {
		body = withModel(body, renamed)
	}
	r.Session, r.ParentSession, r.ResponseID = o.session, o.parentSession, result.ID
	r.Body, r.LeftOut = o.steering.Apply(body)
	r.BodyState = state
	if len(result.Choices) > 0 {
		r.Reply = api.EncodeReply(result.Choices)
		r.Stream = new(result.Streamed) // stands if the request cannot be read
	}
	if o.status != 0 {
		r.Status = new(cmp.Or(result.Refusal, o.status))
	}
	r.Outcome, r.FinishReason = result.Outcome, result.FinishReason
	r.PromptTokens, r.OutputTokens = usage.Prompt, usage.Output
	r.ReasoningTokens, r.CachedTokens = usage.Reasoning, usage.Cached
	r.Cache = trace.Marker(usage.Prompt, usage.Cached)
	r.E2EMillis = millis(o.elapsed)
	if result.Streamed {
		r.OutputEvents = new(result.Events)
		if result.Events > 0 && o.replyEncoding == "" {
			r.TTFTMillis = millis(result.FirstOutput)
		}
	}
	if b.shape == nil {
		return b.sanitize(r)
	}
	return b.redact(r, behind)
}

// redact gives up the text before it gives up the record.
func (b *recordBuilder) redact(r *format.Record, behind bool) *format.Record {
	if behind {
		b.notices.warnThrottled("redacting cannot keep up; records are stored as shape, without text", "records", b.late.Add(1))
		return b.shape.Record(r)
	}
	r = b.sanitize(r)
	if r.Mode == trace.ModeShape {
		b.notices.warnThrottled("a request cannot be redacted, as with images and token ids; it is stored as shape", "records", b.unredactable.Add(1))
	}
	return r
}

func millis(d time.Duration) *float64 { return new(float64(d.Microseconds()) / 1000) }
