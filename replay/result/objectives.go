package result

// Objectives is the verdict on a run's objectives, which --slo sets.
type Objectives struct {
	// Met is set if every objective was met.
	Met bool `json:"met"`
	// Judged counts the requests that failed or that some objective measured.
	Judged int `json:"judged"`
	// Attainment is the share of the judged requests that each met every limit by
	// themselves. It is nil if none was judged.
	Attainment *float64 `json:"attainment"`
	// Goodput is how many requests a second met every limit. It is nil if none was judged.
	Goodput *float64 `json:"goodput"`
	// Each has a verdict for each objective, in the order given.
	Each []Verdict `json:"each"`
}

// Verdict is how one objective fared. A request that failed counts as the worst
// possible value, and TTFT and total latency include the lag.
type Verdict struct {
	// Objective is as it was written, such as "ttft.p95<2s".
	Objective string `json:"objective"`
	// Metric is the name of what it limits, such as "ttft" or "errors".
	Metric string `json:"metric"`
	// Met is set if the value is at the limit or better. An objective that covers
	// no request is missed.
	Met bool `json:"met"`
	// Limit is in the metric's unit: milliseconds, tokens a second, or a share.
	Limit float64 `json:"limit"`
	// Value is the statistic that was held against the limit. It is nil if the
	// objective covers no request, or if failures or lumps decide a latency.
	Value *float64 `json:"value"`
	// Covered counts the requests that it measured.
	Covered int `json:"covered"`
	// Lumped counts those of them that missed for being [Row.Lumped].
	Lumped int `json:"lumped"`
	// Attainment is the share of those that met the limit by themselves.
	Attainment *float64 `json:"attainment"`
	// Thin is set if the percentile has fewer than five values beyond it.
	Thin bool `json:"thin"`
}
