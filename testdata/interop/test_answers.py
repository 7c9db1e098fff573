"""Our figures against vLLM's own benchmark, and the answers that capacity and attribution give on vLLM."""

import json
import os
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest
from engines import MODEL
from witness import Relay, watch

pytestmark = pytest.mark.on("vllm")

SERVERS = Path(sys.prefix).parent

# What `vllm bench serve` calls, once for each line of flags, since importing it takes longer than a run.
BENCH = """
import json, sys
replies, sys.stdout = sys.stdout, sys.stderr
from vllm.benchmarks import serve
parser = serve.FlexibleArgumentParser()
serve.add_cli_args(parser)
for line in sys.stdin:
    serve.main(parser.parse_args(json.loads(line)))
    print("done", file=replies, flush=True)
"""

# The benchmark's Python client adds a few milliseconds to TTFT, so prefill must take far longer.
REQUESTS, PROMPT_TOKENS, OUTPUT_TOKENS = 4, 256, 8
COMPARED = ("mean_ttft_ms", "mean_tpot_ms", "mean_itl_ms", "output_throughput")
LEAST_ROUNDS, MOST_ROUNDS, TOLERANCE = 4, 8, 0.05


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """Returns a function that runs the benchmark on prompts that no server has seen, and reads its result file."""
    folder = tmp_path_factory.mktemp("bench")
    env = os.environ | {"VLLM_TARGET_DEVICE": "cpu", "HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1"}
    env |= {"VLLM_LOGGING_STREAM": "ext://sys.stderr", "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    log, result = folder / "log", folder / "result.json"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [SERVERS / "vllm/bin/python", "-c", BENCH],
            env=env,
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output,
        )

    def run(url):
        flags = {
            "backend": "openai",
            "base-url": url,
            "model": MODEL,
            "tokenizer": SERVERS / "model",
            "dataset-name": "random",
            "random-input-len": PROMPT_TOKENS,
            "random-output-len": OUTPUT_TOKENS,
            "num-prompts": REQUESTS,
            "max-concurrency": 1,
            "temperature": 0,
            "seed": random.randrange(2**31),
            "percentile-metrics": "ttft,tpot,itl,e2el",
            "result-filename": result,
        }
        words = [f"--{name}={value}" for name, value in flags.items()] + ["--save-result", "--disable-tqdm"]
        print(json.dumps(words), file=process.stdin, flush=True)
        assert process.stdout.readline() == "done\n", log.read_text()[-4000:]
        return json.loads(result.read_text())

    with process:
        yield run
        process.kill()


def replay(tokentape, trace, url, *flags):
    out = tokentape.scratch("answers") / "run"
    done = tokentape("replay", trace, "--target", url, "--out", out, "--concurrency", "1", "--warmup", "0", *flags)
    assert done.returncode in (0, 3), done.stderr
    record = json.loads((out / "run.json").read_text())
    assert [why for why in record["invalid_reasons"] if "fell behind" not in why] == []
    return out, record


def spread(values):
    return (max(values) - min(values)) / statistics.mean(values)


def test_figures_agree_with_vllm_bench_serve(tokentape, engine, bench, figure, full):
    # The benchmark's own requests, recorded, are the workload. This also warms the server up.
    with tokentape.capture(engine.url) as capture:
        proxied = bench(capture.url)

    def ours():
        out, _ = replay(tokentape, capture.jsonl, engine.url)
        return json.loads(tokentape("report", out, "--vllm-bench", "-").stdout)

    # The order alternates, so that a machine that drifts favours neither.
    tools = {"theirs": lambda: bench(engine.url), "ours": ours}
    results = {name: [] for name in tools}
    for n in range(1, MOST_ROUNDS + 1):
        for name in sorted(tools, reverse=n % 2 == 0):
            results[name].append(tools[name]())
        gaps = {}
        for key in COMPARED:
            theirs, our = ([result[key] for result in results[name]] for name in tools)
            # Other work on the machine only ever slows a run, so the best one is the truest.
            best = max if key == "output_throughput" else min
            gaps[key] = best(theirs), best(our), spread(theirs)
        agree = all(abs(our / theirs - 1) <= max(TOLERANCE, noise) for theirs, our, noise in gaps.values())
        if agree and n >= LEAST_ROUNDS and not full:
            break

    figure(f"the best of {n} runs each of {REQUESTS} requests, {PROMPT_TOKENS} tokens in and {OUTPUT_TOKENS} out")
    for key, (theirs, our, noise) in gaps.items():
        figure(f"{key}: vllm bench {theirs:.1f} (spread {noise:.1%}), tokentape {our:.1f} ({our / theirs - 1:+.1%})")
    assert agree

    exported = results["ours"][0]
    assert sorted(proxied.keys() - exported.keys()) == []
    for key in ("backend", "model_id", "num_prompts", "request_rate", "max_concurrency", "completed", "failed"):
        assert exported[key] == proxied[key], key
    for key in ("total_input_tokens", "total_output_tokens"):
        assert exported[key] == proxied[key], key
    figure(f"the export has all {len(proxied)} keys of the benchmark's result file")


class Timed(Relay):
    """Notes when each event with a token leaves, by a clock that neither tool shares."""

    def setup(self):
        super().setup()
        self.began, self.times, write = time.monotonic(), [], self.wfile.write
        self.server.timings.append(self.times)

        def timed(chunk):
            self.times.extend([time.monotonic() - self.began] * chunk.count(b'"text":'))
            return write(chunk)

        self.wfile.write = timed


def test_both_tools_read_the_same_clock(tokentape, engine, bench, figure):
    """A busy machine widens the spread above until anything agrees. Against a relay's times, its speed cancels out."""
    shape = ("--context-tokens", str(PROMPT_TOKENS), "--max-tokens", str(OUTPUT_TOKENS))
    trace = tokentape.generate("--api", "completions", "--requests", str(REQUESTS), *shape)

    def ours(url):
        return json.loads(tokentape("report", replay(tokentape, trace, url)[0], "--vllm-bench", "-").stdout)

    def over_relay(tool):
        with watch(engine.url) as witness:
            witness.RequestHandlerClass, witness.timings = Timed, []
            result = tool(witness.url)
        streams = [times for times in witness.timings if len(times) > 1][-REQUESTS:]
        ttft = 1000 * statistics.median(times[0] for times in streams)
        tpot = 1000 * statistics.median((times[-1] - times[0]) / (OUTPUT_TOKENS - 1) for times in streams)
        return result["median_ttft_ms"] / ttft, result["median_tpot_ms"] / tpot

    for _ in range(3):
        theirs, our = over_relay(bench), over_relay(ours)
        if agree := our == pytest.approx(theirs, rel=TOLERANCE):
            break
    for name, a, b in zip(("TTFT", "TPOT"), theirs, our, strict=True):
        figure(f"median {name} over the relay's own: vllm bench {a:.3f}, tokentape {b:.3f}")
    assert agree


class Late(Relay):
    def do_POST(self):
        time.sleep(0.2)
        super().do_POST()


@pytest.mark.timed
def test_a_delay_on_the_way_is_placed_outside_the_engine(tokentape, engine, figure):
    trace = tokentape.generate(
        "--api", "completions", "--requests", "10", "--context-tokens", "16", "--max-tokens", "2"
    )
    _, plain = replay(tokentape, trace, engine.url)
    with watch(engine.url) as witness:
        witness.RequestHandlerClass = Late
        out, delayed = replay(tokentape, trace, witness.url)

    for name, record in ("direct", plain), ("delayed", delayed):
        assert record["attribution"], record["server"]["notes"]
        figure(name + ": " + ", ".join(f"{part} {ms:.1f}" for part, ms in record["attribution"].items()))
    before, after = plain["attribution"], delayed["attribution"]
    # Both sides also hold the API server's own time, which a busy machine stretches.
    assert after["outside_ms"] >= 200
    assert after["outside_ms"] - before["outside_ms"] == pytest.approx(200, abs=max(30, before["outside_ms"]))
    assert after["prefill_ms"] > 0 and after["queue_ms"] < 100
    warned = any("outside the engine" in warning for warning in delayed["warnings"])
    assert warned == (after["outside_ms"] > after["ttft_ms"] / 2)
    assert f"{after['outside_ms']:.0f} ms is spent outside the engine" in (out / "report.md").read_text()


@pytest.mark.timed
def test_the_wait_behind_a_long_prompt_is_inside_the_server(tokentape, engine, figure):
    # Short requests arrive while the engine is in the one step that prefills a long prompt.
    trace = tokentape.scratch("mix") / "trace.jsonl"
    with trace.open("w") as file:
        for i in range(36):
            tokens = 2048 if i % 12 == 2 else 64
            ids = [4 * i + block for block in range(-(-tokens // 512))]
            row = {"timestamp": 400 * i, "input_length": tokens, "output_length": 8, "hash_ids": ids}
            print(json.dumps(row), file=file)
    out = tokentape.scratch("mix") / "run"
    done = tokentape("replay", trace, "--target", engine.url, "--out", out, "--warmup", "2")
    assert done.returncode in (0, 3), done.stderr
    record = json.loads((out / "run.json").read_text())

    split, summary = record["attribution"], record["summary"]
    assert split and summary["completed"] == 36, record["server"]["notes"]
    figure(", ".join(f"{part} {ms:.1f}" for part, ms in split.items()))
    assert split["outside_ms"] < 0.05 * split["ttft_ms"] < split["intake_ms"]
    assert summary["lumped"] == summary["tpot_estimated"] == 0


@pytest.mark.timed
def test_capacity_gives_an_answer(tokentape, engine, figure):
    shape = ("--api", "completions", "--requests", "8", "--context-tokens", "64", "--max-tokens", "1")
    # The trace keeps this machine busy a third of the time, and the objective allows a short queue.
    _, alone = replay(tokentape, tokentape.generate(*shape), engine.url, "--limit", "4")
    seconds = alone["summary"]["ttft_ms"]["p50"] / 1000
    trace = tokentape.generate(*shape, "--rate", f"{1 / (3 * seconds):.3f}")

    out = tokentape.scratch("capacity") / "search"
    search = ("--slo", f"ttft.p90<{6000 * seconds:.0f}ms", "--max-steps", "4", "--cost-per-hour", "1")
    done = tokentape("capacity", trace, "--target", engine.url, "--out", out, "--warmup", "0", *search)
    for line in done.stdout.splitlines():
        figure(line)
    assert done.returncode == 0, done.stderr
    result = json.loads((out / "capacity.json").read_text())
    assert result["highest_pass"] > 0 and result["cost_per_million_tokens"] > 0
    assert result["too_short"]
    if not result["generator_limited"]:
        assert result["highest_pass"] < result["lowest_fail"] and result["what_failed"]
