package evaluate

import (
	"slices"

	"github.com/tokentape/tokentape/replay/result"
)

// Shortage is something that the load generator's machine can run out of.
type Shortage struct{ reason, What, Advice string }

var shortages = []Shortage{
	{result.ReasonNoDescriptors, "file descriptors", "raise ulimit -n, or use more shards"},
	{result.ReasonNoPorts, "local ports", "widen net.ipv4.ip_local_port_range, or use shards on more machines"},
	{result.ReasonNoMemory, "memory for connections", "give it more, or use shards on more machines"},
}

// Shortages returns those that cost a run any request.
func Shortages(r *result.Record) []Shortage {
	return slices.DeleteFunc(slices.Clone(shortages), func(s Shortage) bool { return !r.StoppedBy(s.reason) })
}

func isShortage(reason string) bool {
	return slices.ContainsFunc(shortages, func(s Shortage) bool { return s.reason == reason })
}
