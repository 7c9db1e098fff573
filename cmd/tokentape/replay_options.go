package main

import (
	"errors"
	"net/http"
	"regexp"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/transport"
	"github.com/tokentape/tokentape/replay"
)

const defaultWaitReady = "30m"

// replaySections ties replay's flags to a Config. The library checks their
// choices and combinations.
func replaySections(c *replay.Config) []section {
	return []section{
		{"1. Target", []option{
			{name: "target", alias: "base-url", secret: true, set: toText(&c.Target), usage: "`URL` of the server, with or without /v1"},
			{name: "model", set: toText(&c.Model), fallback: "as recorded", usage: "send every request to the model `NAME`"},
			{name: "api-key", secret: true, set: toText(&c.APIKey), fallback: "$TOKENTAPE_API_KEY, else $VLLM_API_KEY", usage: "bearer `KEY`"},
			{name: "ca-file", set: toText(&c.CAFile), usage: "PEM `FILE` of authorities to trust, besides the system's"},
			{name: "header", secret: true, repeatable: true, set: toHeader(&c.Header), usage: "add a `HEADER`, such as 'X-Route: blue'"},
			{name: "session-header", set: toText(&c.SessionHeader), fallback: "X-Session-Id", usage: "`NAME` of the header that your router keeps sessions by"},
			{name: "context-length", set: toCount(&c.ContextLength, 2), fallback: "the server's", usage: "`TOKENS` of prompt and reply that fit"},
			{name: "block-size", set: toCount(&c.BlockSize, 1), fallback: "the server's, else 16", usage: "`TOKENS` in a cache block"},
			{name: "wait-ready", set: toDuration(&c.WaitReady), usage: "wait up to this `TIME` for a model that is loading; " + defaultWaitReady + " if no time is given"},
			{name: "metrics", secret: true, repeatable: true, set: toList(&c.Metrics), usage: "`URL` of a replica or a DCGM exporter to scrape; by default the target"},
		}},
		{"2. Load", []option{
			{name: "speed", set: toFactor(&c.Speed, "2x or 0.5x"), fallback: "1x", usage: "`FACTOR`: 2x sends the same requests in half the time"},
			{name: "users", set: toFactor(&c.Users, "2x or 0.5x"), fallback: "1x", usage: "`FACTOR`: 2x sends twice the sessions at the recorded pace"},
			{name: "pacing", set: toText(&c.Pacing), fallback: "open", usage: "`MODE`: open keeps to the clock; causal holds a turn until the one before it ends"},
			{name: "rate", set: toRate(&c.Rate), usage: "ignore the recorded times and send `N` requests a second, or inf for all at once"},
			{name: "burstiness", set: toRate(&c.Burstiness), fallback: "1, Poisson", usage: "gamma `SHAPE` of the gaps; lower is burstier, inf is even"},
			{name: "ramp-up-strategy", set: toText(&c.RampUpStrategy), usage: "ramp the rate by request index; `KIND` is linear or exponential"},
			{name: "ramp-up-start-rps", set: toRate(&c.RampUpStartRPS), usage: "the ramp's first `RATE`"},
			{name: "ramp-up-end-rps", set: toRate(&c.RampUpEndRPS), usage: "the ramp's last `RATE`"},
			{name: "concurrency", set: toCount(&c.Concurrency, 1), usage: "ignore the recorded times and keep `N` requests open"},
			{name: "max-concurrency", set: toCount(&c.MaxConcurrency, 1), usage: "never have more than `N` open; the wait is reported"},
		}},
		{"3. Cache and content", []option{
			{name: "cache", set: toText(&c.Cache), fallback: "cold", usage: "`STATE` at the start: cold, warm (steady state), hot (best case) or keep (as found)"},
			{name: "reset-cache", isSwitch: true, set: toSwitch(&c.ResetCache), usage: "also flush the server's cache, for all its users"},
			{name: "session-mode", set: toText(&c.SessionMode), fallback: "recorded", usage: "what sessions share; `MODE` is recorded, unique (nothing) or shared (copies are duplicates)"},
			{name: "history", set: toText(&c.History), fallback: "auto", usage: "`MODE`: auto sends back the reply just generated; recorded never does"},
			{name: "output-length", set: toText(&c.OutputLength), fallback: "recorded", usage: "`MODE`: recorded forces each reply's length; natural lets the model stop"},
			scaleOption(&c.ScaleLengths),
			{name: "too-long", set: toText(&c.TooLong), fallback: "skip", usage: "`ACTION` for requests beyond the context: skip or clip"},
			{name: "remote-media", isSwitch: true, set: toSwitch(&c.RemoteMedia), usage: "also send the requests that make the server fetch a URL from the trace"},
			{name: "warmup", set: toCount(&c.Warmup, 0), fallback: "10", usage: "first send `N` requests that are not counted"},
		}},
		{"4. Selection", append(filterOptions(&c.Filter),
			option{name: "sample", set: toFactor(&c.Sample, "10%"), usage: "keep this `SHARE` of whole sessions"},
			option{name: "replicas", set: toText(&c.Replicas), usage: "`N:M`: recorded on N replicas, replayed on M"},
			option{name: "max-gap", set: toDuration(&c.MaxGap), usage: "shorten silences to this `TIME`, before --speed"},
			option{name: "limit", set: toCount(&c.Limit, 1), usage: "take the first `N` requests, before --users copies them; with --loop, N in all"},
			option{name: "duration", set: toDuration(&c.Duration), usage: "stop sending after this `TIME`"},
			option{name: "loop", isSwitch: true, set: toSwitch(&c.Loop), usage: "repeat, with a fresh salt each pass, up to --duration or --limit"},
			option{name: "skip-bad", isSwitch: true, set: toSwitch(&c.SkipBad), usage: skipBadUsage},
			option{name: "seed", set: toSeed(&c.Seed), fallback: "0", usage: "`N` that fixes samples, shifts and generated arrivals"},
		)},
		{"5. Stopping and judging", []option{
			{name: "slo", repeatable: true, set: toList(&c.SLO), usage: "`OBJECTIVE`, such as 'ttft.p95<2s' or 'errors<1%'"},
			{name: "fail-fast", isSwitch: true, set: toSwitch(&c.FailFast), usage: "stop as soon as an --slo can no longer be met"},
			{name: "repeat", set: toCount(&c.Repeat, 1), fallback: "1", usage: "measure `N` times, each with a fresh salt, and report the spread"},
			{name: "max-error-rate", set: toFactor(&c.MaxErrorRate, "5%"), usage: "stop when more than this `SHARE` has failed, once 20 have finished"},
			{name: "grace", set: toDuration(&c.Grace), fallback: "5s after a signal, else no limit", usage: "`TIME` that open requests get when the run stops early"},
			{name: "first-byte-timeout", set: toDuration(&c.FirstByteTimeout), fallback: "10m", usage: "longest `TIME` to wait for a reply's first output"},
			{name: "idle-timeout", set: toDuration(&c.IdleTimeout), fallback: "2m", usage: "longest `TIME` of silence after that"},
		}},
		{"6. Record", []option{
			{name: "question", set: toText(&c.Question), fallback: "expected-demand", usage: "`KIND` of run: expected-demand, capacity, regression or overhead"},
			{name: "label", secret: true, repeatable: true, set: toLabel(&c.Labels), usage: "`NAME=VALUE` that the server does not tell, such as gpu=H100"},
			{name: "attach", repeatable: true, set: toList(&c.Attach), usage: "keep this `FILE` with the run; lm-evaluation-harness scores appear in the report"},
		}},
	}
}

// filterOptions cut a trace without changing its requests; convert has them too.
func filterOptions(c *replay.Filter) []option {
	return []option{
		{name: "from", set: toOffset(&c.From), usage: "begin this `TIME` after the trace's first request"},
		{name: "to", set: toDuration(&c.To), usage: "end this `TIME` after the trace's first request"},
		{name: "peak", set: toDuration(&c.Peak), usage: "take the busiest window of this `LENGTH`, such as 15m"},
		{name: "peak-by", set: toText(&c.PeakBy), fallback: "tokens", usage: "`MEASURE` of busy: tokens or requests"},
		{name: "only-model", repeatable: true, set: toList(&c.OnlyModels), usage: "keep the requests recorded for this `MODEL`"},
		{name: "only-api", repeatable: true, set: toList(&c.OnlyAPIs), usage: "keep the requests of this `API`"},
		{name: "only-class", repeatable: true, set: toList(&c.OnlyClasses), usage: "keep the requests of this `CLASS`"},
		{name: "only-source", repeatable: true, set: toList(&c.OnlySources), usage: "keep the requests that this `SOURCE` recorded"},
	}
}

func toHeader(into *http.Header) func(string) error {
	return func(s string) error {
		name, value, found := strings.Cut(s, ":")
		if !found || strings.TrimSpace(value) == "" { // unquoted, its value would be taken for a trace
			return errors.New("write it in quotes, like 'X-Route: blue'")
		}
		if *into == nil {
			*into = http.Header{}
		}
		into.Add(strings.TrimSpace(name), strings.TrimSpace(value))
		return nil
	}
}

func toLabel(into *map[string]string) func(string) error {
	return func(s string) error {
		name, value, _ := strings.Cut(s, "=")
		if name = rundir.LabelKey(name); name == "" || value == "" {
			return errors.New("write it like gpu=H100")
		}
		if (*into)[name] != "" {
			return errors.New(name + " is given twice; keep one")
		}
		if *into == nil {
			*into = map[string]string{}
		}
		(*into)[name] = value
		return nil
	}
}

// repeatCommand is the command line again, without its key, header values, URL
// password and query, or where it wrote to.
func repeatCommand(c *cli.Context, sections []section) string {
	words := []string{"tokentape", c.Command.Name}
	for _, arg := range c.Args().Slice() {
		if strings.HasPrefix(arg, "-") && arg != "-" {
			arg = "./" + arg
		}
		words = append(words, shellQuote(arg))
	}
	for _, s := range sections {
		for _, o := range s.options {
			for _, value := range o.given(c) {
				switch {
				case o.isSwitch && value == "true":
					words = append(words, "--"+o.name)
				case o.name == "label":
					name, text, _ := strings.Cut(value, "=")
					words = append(words, "--label", shellQuote(name+"="+rundir.Scrub(text)))
				case o.name == "target", o.name == "metrics":
					if endpoint, err := transport.ParseEndpoint(value); err == nil {
						words = append(words, "--"+o.name, shellQuote(endpoint.String()))
					}
				case o.name == "header":
					name, _, _ := strings.Cut(value, ":")
					words = append(words, "--header", shellQuote(name+": REDACTED"))
				case !o.secret && !o.isSwitch:
					words = append(words, "--"+o.name, shellQuote(value))
				}
			}
		}
	}
	return strings.Join(words, " ")
}

var shellSafe = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func shellQuote(word string) string {
	if shellSafe.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
