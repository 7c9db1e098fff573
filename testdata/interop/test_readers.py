"""pyarrow and DuckDB read what tokentape writes."""

import json
import uuid
from datetime import UTC, datetime, timedelta

import duckdb
import numpy as np
import openai
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from clients import chat, connect, say, words
from engines import MODEL

EPOCH = datetime.fromtimestamp(0, UTC)
PERCENTILES = {"p50": 50, "p90": 90, "p95": 95, "p99": 99, "p999": 99.9, "max": 100}


def with_pyarrow(path):
    return pq.read_table(path).to_pylist()


def with_duckdb(path):
    # Through Arrow, since DuckDB needs pytz to make a datetime itself.
    return duckdb.read_parquet(str(path)).to_arrow_table().to_pylist()


def as_jsonl(row):
    """A Parquet row in the types that JSON has."""

    def plain(name, value):
        if isinstance(value, datetime):
            return (value - EPOCH) // timedelta(microseconds=1)
        if isinstance(value, uuid.UUID):
            return str(value)
        return json.loads(value) if name in ("body", "reply", "left_out") and value is not None else value

    return {name: plain(name, value) for name, value in row.items()}


@pytest.mark.on("vllm")
def test_parquet_trace_equals_jsonl(tokentape, engine, figure):
    with (
        tokentape.capture(engine.url, "--mode", "raw") as raw,
        tokentape.capture(raw.url, "--class-header", "X-Class") as shape,
        connect(shape.url) as client,
    ):
        text = [say("user", 'Zoë said "你好" 🙂\n\t\\ \u2028 <b>')]
        chat(client, text, False, max_tokens=3, seed=2**62 + 1)
        chat(client, text, True, max_tokens=3, extra_headers={"X-Session-Id": "one", "X-Class": "batch"})
        client.completions.create(model=MODEL, prompt=[11, 12, 13], max_tokens=1)
        with pytest.raises(openai.NotFoundError):
            chat(client, text, False, model="another")

    for capture in shape, raw:
        lines = pa.input_stream(capture.jsonl, compression="zstd").read().splitlines()
        # JSONL leaves these out where they are null.
        want = [{"replica": None, "left_out": None} | json.loads(line) for line in lines]
        assert len(want) == 4
        for read in with_pyarrow, with_duckdb:
            assert [as_jsonl(row) for row in read(capture.parquet)] == want, read.__name__
    figure(f"{len(want[0])} fields of {len(want)} records agree, in shape and raw traces")


def describe(values):
    values = [value for value in values if value is not None]
    percentiles = {name: np.percentile(values, p) for name, p in PERCENTILES.items()}
    return {"count": len(values), "mean": np.mean(values)} | percentiles


def test_summary_follows_from_the_rows(tokentape, engine, figure):
    with tokentape.capture(engine.url) as capture, connect(capture.url) as client:
        for i, length in enumerate([1, 6, 3, 4, 5, 2]):
            chat(client, [say("user", words(8))], i != 3, max_tokens=length, extra_body={"ignore_eos": True})
    run = tokentape.replay(capture.out, engine, pace=["--rate", "inf", "--max-concurrency", "2", "--warmup", "0"])
    summary, rows = run.record["summary"], with_pyarrow(run.out / "requests.parquet")
    assert [as_jsonl(row) for row in with_duckdb(run.out / "requests.parquet")] == [as_jsonl(row) for row in rows]

    duration = max(row["sent_ms"] + row["e2e_ms"] for row in rows) / 1000
    prompt, output = sum(c.prompt for c in run.counts), sum(c.output for c in run.counts)
    totals = {
        "scheduled": len(rows),
        "completed": len(run.counts),
        "duration_s": duration,
        "prompt_tokens": prompt,
        "output_tokens": output,
        "request_throughput": len(rows) / duration,
        "output_throughput": output / duration,
        "total_token_throughput": (prompt + output) / duration,
    }
    assert {name: summary[name] for name in totals} == pytest.approx(totals)

    decoded = [row for row in rows if row["gaps_ms"]]
    samples = {
        "ttft_ms": [row["ttft_ms"] for row in rows],
        "e2e_ms": [row["e2e_ms"] for row in rows],
        "itl_ms": [gap for row in rows for gap in row["gaps_ms"]],
        "lag_ms": [row["sent_ms"] - row["scheduled_ms"] for row in rows],
        "tpot_ms": [sum(row["gaps_ms"]) / (row["output_tokens"] - 1) for row in decoded],
        "tok_s": [1000 * (row["output_tokens"] - 1) / sum(row["gaps_ms"]) for row in decoded],
    }
    for name, sample in samples.items():
        want = describe(sample)
        assert {key: summary[name][key] for key in want} == pytest.approx(want, rel=1e-4), name
    figure(f"{len(totals)} totals and {len(samples)} distributions agree, over {len(rows)} requests")
