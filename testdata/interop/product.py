"""The tokentape binary, driven as an operator would."""

import contextlib
import csv
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engines import HERE, Engine
from witness import Counts, Exchange, watch

ONE_AT_A_TIME = ("--concurrency", "1", "--warmup", "0")


@dataclass(frozen=True)
class Capture:
    url: str
    out: Path
    log: Path

    @property
    def jsonl(self) -> Path:
        (path,) = self.out.rglob("*.jsonl.zst")
        return path

    @property
    def parquet(self) -> Path:
        (path,) = self.out.rglob("*.parquet")
        return path


@dataclass(frozen=True)
class Run:
    out: Path
    printed: str
    record: dict[str, Any]
    rows: list[dict[str, str]]  # requests.csv, in the order sent
    exchanges: list[Exchange]  # all that reached the server

    @property
    def seen(self) -> list[Exchange]:
        return [exchange for exchange in self.exchanges if exchange.phase == "measure"]

    @property
    def counts(self) -> list[Counts]:
        return [exchange.counts for exchange in self.seen]


def cached_share(counts: Sequence[Counts]) -> float:
    return sum(c.cached for c in counts) / sum(c.prompt for c in counts)


class Tokentape:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.binary = folder / "tokentape"
        settings = ("TOKENTAPE_", "VLLM_", "AWS_")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(settings)}
        self.env["AWS_EC2_METADATA_DISABLED"] = "true"
        subprocess.run(["go", "build", "-o", self.binary, "./cmd/tokentape"], cwd=HERE.parents[1], check=True)

    def scratch(self, prefix: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=prefix + "-", dir=self.folder))

    def __call__(self, *args: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.binary, *args], cwd=self.folder, env=self.env, capture_output=True, text=True, timeout=900
        )

    def generate(self, *flags: str | Path) -> Path:
        trace = self.scratch("generate") / "trace.jsonl"
        done = self("generate", "--out", trace, *flags)
        assert done.returncode == 0, done.stderr
        return trace

    @contextlib.contextmanager
    def capture(self, upstream: str, *flags: str) -> Iterator[Capture]:
        """Run the proxy. Its files are whole once the block has ended."""
        folder = self.scratch("capture")
        out, log = folder / "traces", folder / "log"
        places = ["--listen", "127.0.0.1:0", "--out", str(out), "--key-file", str(self.folder / "key")]
        with log.open("wb") as output:
            process = subprocess.Popen(
                [self.binary, "capture", "--upstream", upstream, *places, *flags],
                env=self.env,
                stdout=output,
                stderr=output,
            )
        try:
            deadline = time.monotonic() + 60
            while not (listening := re.search(r"listening on (\S+)\n", log.read_text())):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.02)
            yield Capture(listening[1], out, log)
            process.terminate()
            assert process.wait(60) == 0, log.read_text()
        finally:
            process.kill()
            process.wait()

    def replay(self, trace: Path, engine: Engine, *flags: str, pace: Sequence[str] = ONE_AT_A_TIME) -> Run:
        """Replay through a witness, and check that the run is valid and reports the server's own counts."""
        out = self.scratch("replay") / "run"
        with watch(engine.url) as witness:
            done = self("replay", trace, "--target", witness.url, "--out", out, *pace, *flags)
        printed = done.stdout + done.stderr
        assert done.returncode in (0, 3), printed
        with (out / "requests.csv").open(newline="") as file:
            rows = sorted(csv.DictReader(file), key=lambda row: float(row["sent_ms"] or "inf"))
        run = Run(out, printed, json.loads((out / "run.json").read_text()), rows, witness.exchanges)
        (out.parent / "sent.log").write_bytes(b"".join(e.request + b"\n" + e.reply + b"\n" for e in run.seen))

        # A busy machine can make the generator late, which says nothing about counts.
        assert [why for why in run.record["invalid_reasons"] if "fell behind" not in why] == [], printed
        assert {row["result"] for row in rows} == {"completed"}, printed
        # Only a pooling server leaves a count out.
        blank = "0" if engine.kind in ("embedder", "reranker") else ""
        reported = [Counts(*(int(row[f"{name}_tokens"] or blank) for name in Counts._fields)) for row in rows]
        assert sorted(reported) == sorted(run.counts)
        return run
