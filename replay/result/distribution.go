package result

// Distribution describes a sample. With no values, all but Count are null.
type Distribution struct {
	Count int      `json:"count"`
	Mean  *float64 `json:"mean"`
	P50   *float64 `json:"p50"`
	P90   *float64 `json:"p90"`
	P95   *float64 `json:"p95"`
	P99   *float64 `json:"p99"`
	P999  *float64 `json:"p999"`
	Max   *float64 `json:"max"`
	// Thin names the percentiles that have too few samples behind them.
	Thin []string `json:"thin,omitempty"`
}
