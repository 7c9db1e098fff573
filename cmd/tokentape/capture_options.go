package main

import (
	"cmp"
	"errors"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/internal/privacy/class"
	"github.com/tokentape/tokentape/internal/storage"
	"github.com/tokentape/tokentape/internal/trace"
	"github.com/tokentape/tokentape/internal/transport"
)

type captureJob struct {
	capture.Config
	upstream                   *transport.Endpoint
	address, keyFile, compress string
	adminAddress, logFormat    string
	tlsCert, tlsKey            string

	certificate    *transport.Certificate // nil without TLS
	traffic, admin net.Listener           // admin is nil unless asked for
	keyNotice      string
	keyRisk        string
}

func captureSections(j *captureJob) []section {
	toUpstream := func(s string) (err error) {
		j.Upstream = s
		j.upstream, err = transport.ParseEndpoint(s)
		return err
	}
	toRoots := func(s string) (err error) {
		j.UpstreamRoots, err = transport.LoadRoots(s)
		return err
	}
	toSample := func(s string) error {
		if toFactor(&j.Sample, "")(s) != nil || j.Sample > 1 {
			return errors.New("give a share above zero and up to 100%, such as 10% or 0.1")
		}
		return nil
	}
	return []section{{"", withVariables([]option{
		{name: "upstream", secret: true, set: toUpstream, usage: "`URL` of the inference server (required)"},
		{name: "listen", set: toAddress(&j.address), fallback: "127.0.0.1:8080", usage: "`HOST:PORT` for clients; port 0 picks a free one"},
		{name: "admin-listen", set: toAddress(&j.adminAddress), fallback: "none", usage: "`HOST:PORT` for /healthz, /readyz, /metrics, /pause and /resume"},
		{name: "tls-cert", set: toText(&j.tlsCert), usage: "PEM `FILE` with the certificate chain to show clients; read again when it changes"},
		{name: "tls-key", secret: true, set: toText(&j.tlsKey), usage: "PEM `FILE` with its private key"},
		{name: "upstream-ca", set: toRoots, usage: "PEM `FILE` of authorities to trust for the upstream, besides the system's"},
		{name: "sample", set: toSample, fallback: "100%", usage: "record this `SHARE` of whole sessions"},
		{name: "duration", set: toLimit(&j.Duration), fallback: "none", usage: "stop recording after this `TIME`, and keep relaying"},
		{name: "log-format", set: toChoice(&j.logFormat, "text", "json"), fallback: "text", usage: "`FORMAT` of the log: text or json"},
		{name: "out", set: toText(&j.Out), fallback: "traces", usage: "`FOLDER` for trace files, or s3://BUCKET/FOLDER"},
		{name: "spool", set: toText(&j.Spool), fallback: "spool", usage: "local `FOLDER` in which files wait for an s3:// --out"},
		{name: "mode", set: toChoice(&j.Mode, trace.ModeShape, trace.ModeRedact, trace.ModeRaw), fallback: trace.ModeShape, usage: "`MODE`: shape keeps no text; redact keeps it but for secrets and personal data; raw keeps it all"},
		rulesOption(&j.Rules),
		{name: "format", set: toEncodings(&j.Encodings), fallback: "jsonl,parquet", usage: "`LIST` of files to write"},
		{name: "compress", set: toChoice(&j.compress, "zstd", "none"), fallback: "zstd", usage: "`METHOD` for JSONL: zstd or none"},
		{name: "rotate-size", set: toSize(&j.RotateSize), fallback: "256MiB", usage: "`SIZE` at which a file is sealed and the next begun"},
		{name: "rotate-every", set: toDuration(&j.RotateEvery), fallback: "1h", usage: "`TIME` after which a file is sealed and the next begun"},
		{name: "max-disk", set: toSize(&j.MaxDisk), fallback: "none", usage: "stop recording while the traces in --out or --spool take this `SIZE`, such as 10GB"},
		{name: "key-file", set: toText(&j.keyFile), fallback: "tokentape/key in the user's configuration folder", usage: "`FILE` with the key for hashes (unless $TOKENTAPE_KEY holds it), made on first use"},
		{name: "source", set: toText(&j.Source), fallback: "the host name", usage: "`NAME` of this proxy in its records"},
		{name: "passive", isSwitch: true, set: toSwitch(&j.Passive), usage: "never change a request, even to ask for a stream's token counts"},
		{name: "model", repeatable: true, set: toList(&j.Models), usage: "`NAME` of a model to store readable although the upstream's /v1/models does not list it. Repeatable"},
		{name: "session-header", set: toText(&j.SessionHeader), usage: "`HEADER` that holds a conversation's id, besides the well-known ones"},
		{name: "class-header", set: toText(&j.ClassHeader), usage: "`HEADER` that holds a traffic class, which is stored readable"},
		{name: "class-from", set: toChoice(&j.ClassFrom, class.FromKey, class.FromUser, class.FromAgent), fallback: "none", usage: "`WHAT` classes the requests without that header: api-key or user, stored as a pseudonym, or user-agent"},
		{name: "class-names", set: toText(&j.ClassNames), usage: "`FILE` of lines such as 'key-0123456789ab search', which 'tokentape pseudonym' prints"},
		{name: "replica-header", set: toText(&j.ReplicaHeader), usage: "reply `HEADER` in which a router names its replica, which is stored as a pseudonym"},
		{name: "first-byte-timeout", set: toLimit(&j.FirstByteTimeout), fallback: "none", usage: "longest `TIME` to wait for a reply to begin, such as 10m"},
		{name: "idle-timeout", set: toLimit(&j.IdleTimeout), fallback: "none", usage: "longest `TIME` of silence within a reply"},
	})}}
}

func readCaptureJob(c *cli.Context) (*captureJob, error) {
	j := &captureJob{address: "127.0.0.1:8080"}
	j.Out, j.Mode, j.Encodings = "traces", trace.ModeShape, []format.Encoding{format.Zstd, format.Parquet}
	j.RotateSize, j.RotateEvery, j.Sample = 256<<20, time.Hour, 1
	if err := cmp.Or(noArgs(c), readOptions(c, captureSections(j))); err != nil {
		return nil, err
	}
	if j.upstream == nil {
		return nil, usageErrorf("name the inference server, like --upstream http://127.0.0.1:8000")
	}
	if j.Rules != "" && j.Mode != trace.ModeRedact {
		return nil, usageErrorf("--rules needs --mode redact")
	}
	if j.ClassNames != "" && j.ClassFrom != class.FromKey && j.ClassFrom != class.FromUser {
		return nil, usageErrorf("--class-names needs --class-from api-key or --class-from user")
	}
	if j.Spool != "" && !storage.IsRemote(j.Out) {
		return nil, usageErrorf("--spool needs an --out that begins with s3://")
	}
	if j.compress == "none" {
		lines := slices.Index(j.Encodings, format.Zstd)
		if lines < 0 {
			return nil, usageErrorf("--compress applies to JSONL only; add jsonl to --format, or leave it out")
		}
		j.Encodings[lines] = format.JSONL
	}
	if j.UpstreamRoots != nil && !strings.HasPrefix(j.upstream.String(), "https:") {
		return nil, usageErrorf("--upstream-ca needs an --upstream that begins with https://")
	}
	return j, j.loadCertificate()
}

func (j *captureJob) loadCertificate() (err error) {
	switch {
	case j.tlsCert == "" && j.tlsKey == "":
		return nil
	case j.tlsCert == "" || j.tlsKey == "":
		return usageErrorf("give --tls-cert and --tls-key together")
	case strings.Contains(j.tlsCert+j.tlsKey, "-----"): // an error about the path would print the key
		return usageErrorf("--tls-cert and --tls-key take the names of files, not their contents")
	}
	if j.certificate, err = transport.LoadCertificate(j.tlsCert, j.tlsKey); err != nil {
		return usageErrorf("--tls-cert and --tls-key: %w", err)
	}
	return nil
}

func toEncodings(into *[]format.Encoding) func(string) error {
	return func(s string) error {
		*into = nil
		for name := range strings.SplitSeq(s, ",") {
			encoding, known := map[string]format.Encoding{"jsonl": format.Zstd, "parquet": format.Parquet}[strings.TrimSpace(name)]
			if !known || slices.Contains(*into, encoding) {
				return errors.New("give jsonl, parquet or jsonl,parquet")
			}
			*into = append(*into, encoding)
		}
		return nil
	}
}

var sizeUnits = map[string]float64{
	"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	"k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40, // as in Kubernetes
}

// toSize wants a unit, since a bare 10 is never meant as ten bytes.
func toSize(into *int64) func(string) error {
	return func(s string) error {
		s = strings.ToLower(strings.TrimSpace(s))
		number := strings.TrimRight(s, "kmgtib")
		n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		if n *= sizeUnits[s[len(number):]]; err != nil || !(n >= 1) || n >= math.MaxInt64 {
			return errors.New("give a size above zero, with a unit, such as 10GB or 512MiB")
		}
		*into = int64(n)
		return nil
	}
}
