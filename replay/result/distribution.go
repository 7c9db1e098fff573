package result

// Distribution describes a sample, in the unit of its values. With no values,
// all but Count are nil. Percentiles interpolate between ranks, as NumPy's do.
type Distribution struct {
	Count int      `json:"count"` // how many values there are
	Mean  *float64 `json:"mean"`  // their arithmetic mean
	P50   *float64 `json:"p50"`   // the median
	P90   *float64 `json:"p90"`   // the 90th percentile
	P95   *float64 `json:"p95"`   // the 95th percentile
	P99   *float64 `json:"p99"`   // the 99th percentile
	P999  *float64 `json:"p999"`  // the 99.9th percentile
	Max   *float64 `json:"max"`   // the greatest value
	// Thin names the percentiles, such as "p99", that have fewer than five values
	// beyond them and should not be relied on.
	Thin []string `json:"thin,omitempty"`
}
