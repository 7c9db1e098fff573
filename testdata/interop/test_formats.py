"""Other tools' traces replay on a real server, and our exports run in the real tools."""

import json
import os
import shlex
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
from engines import HERE, MODEL
from witness import watch

BENCHMARKS = HERE / "benchmarks.sh"
SAMPLES = HERE.parent / "import"


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def known_blocks(rows):
    """How many of each row's leading ids came before."""
    seen = set()
    for row in rows:
        ids = row["hash_ids"]
        yield next((i for i, block in enumerate(ids) if block not in seen), len(ids))
        seen.update(ids)


@pytest.fixture
def mooncake_slice(tmp_path, full):
    """The first three turns of the first few conversations that a small server can take."""
    folder, name = os.environ.get("TOKENTAPE_TEST_DATA"), "mooncake_conversation_trace.jsonl"
    if not folder:
        pytest.skip(f"set TOKENTAPE_TEST_DATA to the absolute path of a folder that holds {name}")
    conversations = defaultdict(list)
    for row in rows_of(Path(folder, name)):
        if 4096 < row["input_length"] < 16384 and row["output_length"] < 400:
            conversations[row["hash_ids"][1]].append(row)
    chosen = [turns[:3] for turns in conversations.values() if len(turns) >= 3][: 12 if full else 4]
    path = tmp_path / "slice.jsonl"
    rows = sorted((row for turns in chosen for row in turns), key=lambda row: row["timestamp"])
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.mark.on("vllm")
def test_mooncake_replays_with_the_expected_hits(engine, tokentape, mooncake_slice, figure):
    rows = rows_of(mooncake_slice)
    run = tokentape.replay(mooncake_slice, engine, "--scale-lengths", str(1 / 32))

    expected = []
    for row, known in zip(rows, known_blocks(rows), strict=True):
        prompt, output = (max(1, (row[name] + 16) // 32) for name in ("input_length", "output_length"))
        shared = known * 512 // 32
        expected.append((prompt, output, min(shared // engine.block * engine.block, engine.most_cached(prompt))))
    assert run.counts == expected
    assert run.record["contract"]["workload"]["selection"]["scale_lengths"] == 1 / 32
    prompt, _, cached = map(sum, zip(*expected, strict=True))
    assert cached > prompt / 3
    figure(f"{len(rows)} requests, {prompt} prompt tokens, {cached} cached: each as the ids predict")


@pytest.mark.on("vllm")
def test_hash_trace_as_chats_keeps_its_lengths(engine, tokentape, tmp_path):
    chats = tmp_path / "chats.jsonl"
    done = tokentape("convert", SAMPLES / "mooncake.jsonl", "--api", "chat", "--scale-lengths", "0.25", "--out", chats)
    assert done.returncode == 0, done.stderr
    run = tokentape.replay(chats, engine)
    assert [c.prompt for c in run.counts] == [256, 175, 450]
    # The template's closing tokens come out of the shared part, which costs a block.
    assert [c.cached for c in run.counts] == [0, 96, 224]


@pytest.fixture
def run_export(tokentape, simulator, tmp_path):
    """Exports a trace, and runs the very command that convert prints for a tool."""

    def run(tool, trace, *flags, extra=()):
        if subprocess.run([BENCHMARKS, "installed", tool.lower()]).returncode:
            pytest.skip(f"{tool} is not installed; see {BENCHMARKS.name}")
        path = tmp_path / "export.jsonl"
        done = tokentape("convert", trace, "--out", path, "--json", *flags)
        assert done.returncode == 0, done.stderr
        (command,) = (c["command"] for c in json.loads(done.stdout)["commands"] if c["tool"] == tool)
        with watch(simulator) as witness:
            words = shlex.split(command.replace("$URL", witness.url).replace("$MODEL", MODEL))
            env = {**tokentape.env, "HF_DATASETS_CACHE": str(tmp_path / "datasets")}
            ran = subprocess.run(
                [BENCHMARKS, *words, *extra], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=600
            )
        assert ran.returncode == 0, (ran.stdout + ran.stderr)[-4000:]
        return rows_of(path), [e for e in witness.exchanges if e.path == "/v1/completions"]

    return run


@pytest.fixture(scope="module")
def conversations(tokentape):
    """A shape trace of three conversations that share a system prompt, over some seconds."""
    sizes = ["--context-tokens", "150", "--shared-prefix-tokens", "64", "--max-tokens", "6"]
    return tokentape.generate("--requests", "6", "--turns", "2", "--rate", "1", *sizes)


# Left alone, AIPerf looks for metrics exporters on other ports.
QUIET = {"AIPerf": ["--no-gpu-telemetry", "--no-server-metrics", "--ui-type", "none", "--workers-max", "2"]}


@pytest.mark.parametrize("tool", ["GuideLLM", "vLLM", "AIPerf"])
def test_mooncake_export_runs(tool, run_export, conversations, full, figure):
    if tool == "AIPerf" and not full:
        pytest.skip("AIPerf runs with --full")
    rows, sent = run_export(
        tool, conversations, "--to", "mooncake", "--out-block-size", "32", extra=QUIET.get(tool, ())
    )
    assert [e.counts.output for e in sent] == [row["output_length"] for row in rows]

    # A wrong unit would be off a thousandfold.
    span, recorded = sent[-1].arrival - sent[0].arrival, rows[-1]["timestamp"] / 1000
    assert recorded > 2 and recorded / 4 < span < recorded * 10

    prompts = [e.body["prompt"] for e in sent]
    prompts = [p[0] if isinstance(p[0], str) and isinstance(p, list) else p for p in prompts]
    if tool == "vLLM":  # it sends token ids
        assert [len(p) for p in prompts] == [row["input_length"] for row in rows]
    prompts.sort(key=len)
    shares = [max((len(os.path.commonprefix([p, q])) for q in prompts[:i]), default=0) for i, p in enumerate(prompts)]
    reuse = sum(shares) / sum(map(len, prompts))
    expected = sum(known_blocks(rows)) * 32 / sum(row["input_length"] for row in rows)
    assert expected > 0.4 and reuse == pytest.approx(expected, abs=0.06)
    figure(f"{len(sent)} requests over {span:.2f} s for {recorded:.2f} s; reuse {reuse:.1%} for {expected:.1%}")


def test_custom_export_runs_in_vllm(run_export, conversations):
    rows, sent = run_export("vLLM", conversations, "--to", "vllm-custom", extra=["--max-concurrency", "1"])
    assert [(e.body["prompt"], e.counts.output) for e in sent] == [(r["prompt"], r["output_tokens"]) for r in rows]
    assert [e.counts.prompt for e in sent] == pytest.approx([r["prompt_tokens"] for r in rows_of(conversations)], abs=1)
