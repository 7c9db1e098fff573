// Package fidelity holds only tests. Each sends a workload through the proxy to
// the simulator, replays the shape trace, and compares what the simulator
// counted both times. Run them with -v for the figures in docs/fidelity.md.
package fidelity
