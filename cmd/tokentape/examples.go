package main

import (
	"strings"

	"github.com/urfave/cli/v2"
)

const localServer = "http://127.0.0.1:8000"

// examples open each command's help.
var examples = map[string][]string{
	"demo":    {""},
	"capture": {"--upstream " + localServer, "--upstream " + localServer + " --class-from api-key --out traces"},
	"inspect": {"traces --by class", "traces --peak 15m --html traffic.html"},
	"explain": {"traces", "traces --only-class agents --html misses.html"},
	"predict": {
		"traces --slo 'ttft.p95<2s' --demand 3x --cost-per-hour 2.5",
		"traces --cache-only --cache-tokens 1M,4M --fleet 4 --routing round-robin,prefix",
	},
	"replay": {
		"traces --target " + localServer + " --speed 2x",
		"traces --target " + localServer + " --peak 10m --cache warm --slo 'ttft.p95<2s'",
		"--config scenario.yaml --out runs/after",
	},
	"capacity": {
		"traces --peak 2m --target " + localServer + " --slo 'ttft.p95<2s'",
		"traces --peak 2m --target " + localServer + " --slo 'ttft.p95<2s' --demand 3x --dry-run",
	},
	"sweep": {
		"traces --peak 2m --serve 'vllm serve MODEL --port {port} --max-num-seqs {seqs}' --vary seqs=16,64,256 --slo 'ttft.p95<2s'",
		"--config scenario.yaml --out sweeps/seqs --resume",
	},
	"compare":  {"runs/before runs/after --fail-on 'ttft.p95>10%'", "runs/a runs/b runs/c --html comparison.html"},
	"report":   {"runs/before"},
	"sanitize": {"raw --mode shape --out traces.jsonl.zst"},
	"audit":    {"traces"},
	"corpus":   {"redacted --size 200 --out corpus.jsonl"},
	"convert":  {"traces --peak 15m --out peak.parquet"},
	"generate": {
		"--out chats.jsonl --requests 500 --turns 4 --shared-prefix-tokens 512",
		"--out mixed.jsonl --duration 10m --context-tokens p50=800,p95=4000,max=8000 --turns 1-6 --think-time exponential:20s",
		"--out synthetic.jsonl.zst --like traces --duration 8h",
	},
	"pseudonym":  {"--name search < search.key"},
	"sim":        {"--listen 127.0.0.1:8000 --max-num-seqs 8"},
	"completion": {"bash"},
}

func examplesOf(command string) (lines []string) {
	for _, args := range examples[command] {
		lines = append(lines, strings.TrimSpace("tokentape "+command+" "+args))
	}
	return lines
}

func helpWithExamples(command string) string {
	return "EXAMPLES:\n   " + strings.Join(examplesOf(command), "\n   ") + "\n\n" + cli.CommandHelpTemplate
}
