// Package result holds what a replay measured. Start with [Record], which is
// run.json and has every figure, and [Row], which is one request.
//
// replay.Run returns a record. replay.ReadResult and replay.ReadRows read a run
// directory. docs/results.md defines the figures.
//
// Throughout, a nil pointer is a figure that is not known, which is not the same
// as zero, and a share is a fraction from 0 to 1. Latencies are in milliseconds
// and longer spans in seconds, as each field's key says.
package result
