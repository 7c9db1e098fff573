package result

// The values of [Row.Error] for a request that the load generator's own machine
// could not carry. It is skipped, or cancelled if its reply had begun.
const (
	ReasonNoDescriptors = "no_descriptors" // the limit on open files was reached
	ReasonNoPorts       = "no_ports"       // no local port was free
	ReasonNoMemory      = "no_memory"      // the system had none for a connection
)
