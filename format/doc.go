// Package format reads and writes tokentape traces: one [Record] a request,
// stored as JSON Lines, as zstd-compressed JSON Lines or as Parquet.
//
// Every encoding holds the same fields and returns the same records. A [Reader]
// recognises the encoding by content and yields records in file order, which
// for a live recording is the order in which requests finished.
//
// The specification is docs/format.md.
package format
