package replayflag

import (
	"math"

	"github.com/tokentape/tokentape/internal/evaluate"
	"github.com/tokentape/tokentape/internal/rundir"
	"github.com/tokentape/tokentape/internal/trace/source/foreign"
	"github.com/tokentape/tokentape/internal/workload/plan"
	"github.com/tokentape/tokentape/internal/workload/schedule"
)

// DefaultWaitReady is the value of --wait-ready when it is given without one.
const DefaultWaitReady = "30m"

// Groups is the table.
var Groups = []Group{
	{"1. Target", []Flag{
		{
			Name: "target", Alias: "base-url", Field: "Target", Traits: Secret | Local | Live,
			Usage: "`URL` of the server, with or without /v1",
		},
		{
			Name: "model", Field: "Model", Default: "as recorded", Traits: Live,
			Usage: "send every request to the model `NAME`",
		},
		{
			Name: "api-key", Field: "APIKey", Default: "$TOKENTAPE_API_KEY, else $VLLM_API_KEY", Traits: Secret | Local | Live,
			Usage: "bearer `KEY`",
		},
		{
			Name: "ca-file", Field: "CAFile", Traits: Local | Live,
			Usage: "PEM `FILE` of authorities to trust, besides the system's",
		},
		{
			Name: "header", Field: "Header", Traits: Secret | Local | Live,
			Usage: "add a `HEADER`, such as 'X-Route: blue'",
		},
		{
			Name: "session-header", Field: "SessionHeader", Default: "X-Session-Id", Traits: Live,
			Usage: "`NAME` of the header that your router keeps sessions by",
		},
		{
			Name: "context-length", Field: "ContextLength", Default: "the server's", Least: 2,
			Usage: "`TOKENS` of prompt and reply that fit",
		},
		{
			Name: "block-size", Field: "BlockSize", Default: "the server's, else 16", Least: 1,
			Usage: "`TOKENS` in a cache block",
		},
		{
			Name: "cache-tokens", Field: "CacheTokens", Default: "the server's", Least: 1, Most: math.MaxInt32,
			Usage: "`TOKENS` that the prefix cache holds, which decides what --cache warm primes",
		},
		{
			Name: "wait-ready", Field: "WaitReady", Traits: Local | Live,
			Usage: "wait up to this `TIME` for a model that is loading; " + DefaultWaitReady + " if no time is given",
		},
		{
			Name: "metrics", Field: "Metrics", Traits: Secret | Local | Live,
			Usage: "`URL` of a replica or a DCGM exporter to scrape; by default the target",
		},
		{
			Name: "replica-url", Field: "ReplicaURLs", Traits: Secret | Local | Live,
			Usage: "`URL` of a replica behind the target, to prime, reset and scrape; it is sent the key, headers and prompts",
		},
	}},
	{"2. Load", []Flag{
		{
			Name: "speed", Field: "Speed", Default: "1x", Example: "2x or 0.5x",
			Key: Load + "speed", AsRecorded: "1", Traits: ShapesLoad | NeedsTimes | BendsTimes,
			Usage: "`FACTOR`: 2x sends the same requests in half the time",
		},
		{
			Name: "users", Field: "Users", Default: "1x", Example: "2x or 0.5x",
			Key: Load + "users", AsRecorded: "1", Traits: NeedsTimes,
			Usage: "`FACTOR`: 2x sends twice the sessions at the recorded pace",
		},
		{
			Name: "class-users", Field: "ClassUsers", Key: Selection + "class_users", Traits: NeedsTimes,
			Usage: "`CLASS=FACTOR`: agents=3x triples that class's sessions alone; multiplies with --users",
		},
		{
			Name: "pacing", Field: "Pacing", Default: "open",
			Choices: []string{"open", "causal"}, Key: Load + "pacing", Traits: ShapesLoad | NeedsTimes | BendsTimes | RunsOnly,
			Usage: "`MODE`: open keeps to the clock; causal holds a turn until the one before it ends",
		},
		{
			Name: "rate", Field: "Rate", Most: math.Inf(1), Key: Load + "rate", Traits: ShapesLoad | RunsOnly,
			Usage: "ignore the recorded times and send `N` requests a second, or inf for all at once",
		},
		{
			Name: "burstiness", Field: "Burstiness", Default: "1, Poisson",
			Most: math.Inf(1), Key: Load + "burstiness", Traits: ShapesLoad | RunsOnly,
			Usage: "gamma `SHAPE` of the gaps; lower is burstier, inf is even",
		},
		{
			Name: "ramp-up-strategy", Field: "RampUpStrategy",
			Choices: []string{schedule.Linear, schedule.Exponential}, Key: Load + "ramp_up_strategy", Traits: OneRun | RunsOnly,
			Usage: "ramp the rate by request index; `KIND` is linear or exponential",
		},
		{
			Name: "ramp-up-start-rps", Field: "RampUpStartRPS", Key: Load + "ramp_up_start_rps", Traits: OneRun | RunsOnly,
			Usage: "the ramp's first `RATE`",
		},
		{
			Name: "ramp-up-end-rps", Field: "RampUpEndRPS", Key: Load + "ramp_up_end_rps", Traits: OneRun | RunsOnly,
			Usage: "the ramp's last `RATE`",
		},
		{
			Name: "concurrency", Field: "Concurrency", Least: 1,
			Most: 1e6, Key: Load + "concurrency", Traits: ShapesLoad | RunsOnly,
			Usage: "ignore the recorded times and keep `N` requests open",
		},
		{
			Name: "max-concurrency", Field: "MaxConcurrency", Least: 1,
			Most: 1e6, Key: Load + "max_concurrency", Traits: ShapesLoad | NeedsTimes,
			Usage: "never have more than `N` open; the wait is reported",
		},
	}},
	{"3. Cache and content", []Flag{
		{
			Name: "cache", Field: "Cache", Default: "cold",
			Choices: []string{plan.CacheCold, plan.CacheWarm, plan.CacheHot, plan.CacheKeep}, Key: Load + "cache", Traits: RunsOnly,
			Usage: "`STATE` at the start: cold, warm (steady state), hot (best case) or keep (as found)",
		},
		{
			Name: "reset-cache", Field: "ResetCache", Traits: Live,
			Usage: "also flush the server's cache, for all its users",
		},
		{
			Name: "session-mode", Field: "SessionMode", Default: "recorded",
			Choices: []string{plan.SessionsRecorded, plan.SessionsUnique, plan.SessionsShared}, Key: Load + "session_mode", AsRecorded: "recorded",
			Usage: "what sessions share; `MODE` is recorded, unique (nothing) or shared (copies are duplicates)",
		},
		{
			Name: "history", Field: "History", Default: "auto",
			Choices: []string{"auto", "recorded"}, Key: Load + "history", Traits: RunsOnly,
			Usage: "`MODE`: auto sends back the reply just generated; recorded never does",
		},
		{
			Name: "output-length", Field: "OutputLength", Default: "recorded",
			Choices: []string{"recorded", "natural"}, Key: Load + "output_length", AsRecorded: "recorded",
			Usage: "`MODE`: recorded forces each reply's length; natural lets the model stop",
		},
		{
			Name: "scale-lengths", Field: "ScaleLengths", Example: "0.25 or 25%",
			Key: Selection + "scale_lengths", Traits: RunsOnly,
			Usage: "multiply the lengths of prompts, shared prefixes and replies by `FACTOR`; not for text",
		},
		{
			Name: "too-long", Field: "TooLong", Default: "skip",
			Choices: []string{"skip", "clip"}, Key: Selection + "too_long", Traits: RunsOnly,
			Usage: "`ACTION` for requests beyond the context: skip or clip",
		},
		{
			Name: "remote-media", Field: "RemoteMedia",
			Usage: "also send the requests that make the server fetch a URL from the trace",
		},
		{
			Name: "warmup", Field: "Warmup", Default: "10", Most: 1e6, Key: Load + "warmup", Traits: Incidental | Live,
			Usage: "first send `N` requests that are not counted",
		},
	}},
	{"4. Selection", []Flag{
		{
			Name: "from", Field: "From", TimeField: "FromTime", Key: Selection + "from_s", Traits: Cuts | MayBeZero | RunsOnly,
			Usage: "begin at this `TIME`: since the first request (90s), of day (14:05, in UTC) or with a date (2026-03-31T14:05+02:00)",
		},
		{
			Name: "to", Field: "To", TimeField: "ToTime", Key: Selection + "to_s", Traits: Cuts | RunsOnly,
			Usage: "end at this `TIME`, written likewise",
		},
		{
			Name: "peak", Field: "Peak", Key: Selection + "peak_s", Traits: Cuts | RunsOnly,
			Usage: "take the busiest window of this `LENGTH`, such as 15m",
		},
		{
			Name: "peak-by", Field: "PeakBy", Default: "tokens", Key: Selection + "peak_by", Traits: Cuts | RunsOnly,
			Usage: "`MEASURE` of busy: tokens or requests",
		},
		{
			Name: "only-model", Field: "OnlyModels", Key: Selection + "models", Traits: Cuts,
			Usage: "keep the requests recorded for this `MODEL`",
		},
		{
			Name: "only-api", Field: "OnlyAPIs", Key: Selection + "apis", Traits: Cuts,
			Usage: "keep the requests of this `API`",
		},
		{
			Name: "only-class", Field: "OnlyClasses", Key: Selection + "classes", Traits: Cuts,
			Usage: "keep the requests of this `CLASS`",
		},
		{
			Name: "only-source", Field: "OnlySources", Key: Selection + "sources", Traits: Cuts,
			Usage: "keep the requests that this `SOURCE` recorded",
		},
		{
			Name: "sample", Field: "Sample", Example: "10%", Most: 1, Key: Selection + "sample",
			Usage: "keep this `SHARE` of whole sessions",
		},
		{
			Name: "replicas", Field: "Replicas", Key: Selection + "replicas",
			Usage: "`N:M`: recorded on N replicas, replayed on M",
		},
		{
			Name: "max-gap", Field: "MaxGap", Key: Selection + "max_gap_s", Traits: ShapesLoad | NeedsTimes | BendsTimes,
			Usage: "shorten silences to this `TIME`, before --speed",
		},
		{
			Name: "limit", Field: "Limit", Least: 1, Key: Selection + "limit", Traits: RunsOnly,
			Usage: "take the first `N` requests, before --users copies them; with --loop, N in all",
		},
		{
			Name: "duration", Field: "Duration", Key: Selection + "duration_s", Traits: ShapesLoad | RunsOnly,
			Usage: "stop sending after this `TIME`",
		},
		{
			Name: "loop", Field: "Loop", Key: Selection + "loop", Traits: ShapesLoad | RunsOnly,
			Usage: "repeat, with a fresh salt each pass, up to --duration or --limit",
		},
		{
			Name: "skip-bad", Field: "SkipBad",
			Usage: "leave out what is damaged in a trace, and say how much",
		},
		{
			Name: "seed", Field: "Seed", Default: "0", Key: Load + "seed", Traits: RunsOnly,
			Usage: "`N` that fixes samples, shifts and generated arrivals",
		},
	}},
	{"5. Stopping and judging", []Flag{
		{
			Name: "slo", Field: "SLO",
			Usage: "`OBJECTIVE`, such as 'ttft.p95<2s' or 'errors<1%'; the metrics are " + evaluate.ObjectiveMetrics(),
		},
		{
			Name: "fail-fast", Field: "FailFast", Traits: Local | OneRun | Live,
			Usage: "stop as soon as an --slo can no longer be met",
		},
		{
			Name: "repeat", Field: "Repeat", Default: "1", Least: 1,
			Most: rundir.MaxRepeats, Key: Load + "repeats", Traits: Local | Incidental | Live,
			Usage: "measure `N` times, each with a fresh salt, and report the spread",
		},
		{
			Name: "max-error-rate", Field: "MaxErrorRate", Example: "5%",
			Most: 1, Key: Load + "max_error_rate", Traits: Incidental | Live,
			Usage: "stop when more than this `SHARE` has failed, once 20 have finished",
		},
		{
			Name: "grace", Field: "Grace", Default: "5s after a signal, else no limit", Traits: Live,
			Usage: "`TIME` that open requests get when the run stops early",
		},
		{
			Name: "first-byte-timeout", Field: "FirstByteTimeout", Default: "10m", Traits: Live,
			Usage: "longest `TIME` to wait for a reply's first output",
		},
		{
			Name: "idle-timeout", Field: "IdleTimeout", Default: "2m", Traits: Live,
			Usage: "longest `TIME` of silence after that",
		},
	}},
	{"6. Record", []Flag{
		{
			Name: "question", Field: "Question", Default: "expected-demand", Traits: Live,
			Usage: "`KIND` of run: expected-demand, capacity, regression or overhead",
		},
		{
			Name: "label", Field: "Labels", Traits: Secret | Local | Live,
			Usage: "`NAME=VALUE` that the server does not tell, such as gpu=H100",
		},
		{
			Name: "attach", Field: "Attach", Traits: Local | Live,
			Usage: "keep this `FILE` with the run; lm-evaluation-harness scores appear in the report",
		},
	}},
	{"Reading other tools' files", []Flag{
		{
			Name: "columns", Field: "Columns", Traits: Imports,
			Usage: "`FIELD=COLUMN,...` of a log in no known format, such as arrival=ts,prompt_tokens=in,output_tokens=out",
		},
		{
			Name: "time-unit", Field: "TimeUnit", Default: "the format's", Choices: []string{"s", "ms", "us", "ns"}, Traits: Imports,
			Usage: "`UNIT` of times that are bare numbers: s, ms, us or ns",
		},
		{
			Name: "hash-block-size", Field: "HashBlockSize", Default: "what fits every row", Least: 1, Traits: Imports,
			Usage: "`TOKENS` that each of the hash_ids stands for",
		},
		{
			Name: "date-order", Field: "DateOrder", Choices: []string{foreign.DayFirst, foreign.MonthFirst}, Traits: Imports,
			Usage: "`ORDER` of a date like 01/02/2024: dmy or mdy",
		},
		{
			Name: "decimal-mark", Field: "DecimalMark", Choices: []string{"point", "comma"}, Traits: Imports,
			Usage: "`MARK` before a table's decimals: point or comma",
		},
		{
			Name: "nested-times", Field: "NestedTimes", Choices: []string{foreign.Relative, foreign.Absolute}, Traits: Imports,
			Usage: "`KIND` of the times in Weka's subagents: relative or absolute",
		},
		{
			Name: "api", Field: "ImportAPI", Default: "completions for lengths, chat for text", Choices: []string{"chat", "completions"}, Traits: Imports,
			Usage: "`API` for requests whose format names none: chat or completions",
		},
	}},
}
