package main

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/internal/sim"
)

func simSections(address *string, c *sim.Config) []section {
	return []section{{"", []option{
		{name: "listen", set: toAddress(address), fallback: "127.0.0.1:8000", usage: "`HOST:PORT`; port 0 picks a free one"},
		{name: "model", set: toText(&c.Model), fallback: sim.DefaultModel, usage: "`NAME` of the model served"},
		{name: "max-model-len", set: toCount(&c.MaxModelLen, 2), fallback: "32768", usage: "`TOKENS` of prompt and reply that fit"},
		{name: "block-size", set: toCount(&c.BlockSize, 1), fallback: "16", usage: "`TOKENS` in a cache block"},
		{name: "cache-tokens", set: toCount(&c.CacheTokens, 1), fallback: "262144", usage: "`TOKENS` that the KV cache holds"},
		{name: "max-num-seqs", set: toCount(&c.MaxNumSeqs, 1), fallback: "64", usage: "run `N` requests at once and queue the rest"},
		{name: "speed", set: toFactor(&c.Speed, "2x or 0.8x"), fallback: "1x", usage: "`FACTOR`: 2x halves every cost"},
	}}}
}

func simCommand() *cli.Command {
	return &cli.Command{
		Name:      "sim",
		Usage:     "serve a simulated vLLM, for trying things out",
		UsageText: "tokentape sim [--listen HOST:PORT] [options]",
		Flags:     flagsOf(simSections(new(string), &sim.Config{})),
		Action: func(c *cli.Context) error {
			address, cfg := "127.0.0.1:8000", sim.Config{}
			if err := cmp.Or(noArgs(c), readOptions(c, simSections(&address, &cfg))); err != nil {
				return err
			}
			listener, err := listen(address)
			if err != nil {
				return err
			}
			server := sim.New(cfg)
			closeServer := sync.OnceFunc(server.Close)
			defer closeServer()
			context.AfterFunc(c.Context, closeServer) // simulated replies are not worth draining
			fmt.Fprintf(c.App.ErrWriter, "listening on http://%s\nserving %s; every figure it gives is simulated\n",
				listener.Addr(), cmp.Or(cfg.Model, sim.DefaultModel))
			return serve(c.Context, listener, server)
		},
	}
}
