package result

// Objectives is the verdict on a run's objectives.
type Objectives struct {
	Met bool `json:"met"`
	// Judged counts the requests that failed or that some objective measured.
	Judged int `json:"judged"`
	// Attainment is the share of those that each met every limit by themselves,
	// and Goodput is how many did so a second. Both are null if there are none.
	Attainment *float64  `json:"attainment"`
	Goodput    *float64  `json:"goodput"`
	Each       []Verdict `json:"each"`
}

// Verdict is how one objective fared.
type Verdict struct {
	Objective string  `json:"objective"`
	Metric    string  `json:"metric"`
	Met       bool    `json:"met"`
	Limit     float64 `json:"limit"`
	// Value is null if it covers no request, or if failures decide it.
	Value      *float64 `json:"value"`
	Covered    int      `json:"covered"`
	Attainment *float64 `json:"attainment"`
	// Thin is set if the percentile has too few samples behind it.
	Thin bool `json:"thin"`
}
