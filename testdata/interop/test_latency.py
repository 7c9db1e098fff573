"""Real text and its shape replay take turns on one server. The figures need the machine to itself."""

import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.parquet as pq
import pytest
from clients import airline_conversations, chat, connect, prompts, say, words
from engines import direct

ROUNDS = 5
FIGURES = [(column, rank) for column in ("ttft_ms", "e2e_ms") for rank in (50, 95)]


def ask(client, messages, length):
    # With ignore_eos alone the model can begin with end-of-turn tokens, which have no text and so delay the TTFT.
    chat(client, messages, True, max_tokens=length, extra_body={"ignore_eos": True, "min_tokens": length})


def turns_of(conversations):
    """Turn by turn across the conversations, with a reply length for each."""
    choose = random.Random(1)
    return [(m, choose.randint(4, 12)) for turn in zip(*map(prompts, conversations), strict=True) for m in turn]


def cache_system_prompt(engine, turns):
    """The state that replay's --cache warm makes."""
    direct.open(engine.url + "/reset_prefix_cache", data=b"", timeout=60).close()
    with connect(engine.url) as client:
        ask(client, [turns[0][0][0], say("user", words(3))], 1)


def seconds_one_at_a_time(engine, turns):
    cache_system_prompt(engine, turns)
    with connect(engine.url) as client:
        start = time.monotonic()
        for turn in turns:
            ask(client, *turn)
    return time.monotonic() - start


def as_text(tokentape, engine, turns, arrivals):
    cache_system_prompt(engine, turns)
    with tokentape.capture(engine.url) as capture, connect(capture.url) as client:
        with ThreadPoolExecutor(len(turns)) as pool:
            start, replies = time.monotonic(), []
            for at, turn in zip(arrivals, turns, strict=True):
                time.sleep(max(0, start + at - time.monotonic()))
                replies.append(pool.submit(ask, client, *turn))
        for reply in replies:
            reply.result()
    return capture


def as_shape(tokentape, engine, trace):
    out = tokentape.scratch("replay") / "run"
    with tokentape.capture(engine.url) as capture:
        done = tokentape("replay", trace, "--target", capture.url, "--warmup", "0", "--cache", "warm", "--out", out)
    assert done.returncode == 0, done.stdout + done.stderr
    return capture


def measured(capture, count):
    """The proxy's own records of the last requests, which leaves out probes and priming."""
    return pq.read_table(capture.parquet).sort_by("arrival").to_pylist()[-count:]


@pytest.mark.on(full=["vllm"])
@pytest.mark.parametrize(("conversations", "busy"), [(4, 0.4), (7, 1.0)], ids=["light", "heavy"])
def test_shape_has_the_latency_of_text(tokentape, engine, taubench, figure, conversations, busy):
    turns = turns_of(airline_conversations(taubench, conversations, 5, policy_chars=3 * engine.long_prompt))
    choose = random.Random(1)
    poisson = np.cumsum([choose.expovariate(1) for _ in turns])
    arrivals = (poisson - poisson[0]) / poisson[-1] * seconds_one_at_a_time(engine, turns) / busy

    # One instrument times both sides: the proxy.
    runs, trace = {"text": [], "shape": []}, None
    for side in (["text", "shape", "shape", "text"] * ROUNDS)[: 2 * ROUNDS]:
        if side == "text":
            capture = as_text(tokentape, engine, turns, arrivals)
            trace = capture.out
        else:
            capture = as_shape(tokentape, engine, trace)
        runs[side].append(measured(capture, len(turns)))

    figure(f"{len(turns)} requests in {arrivals[-1]:.0f} s")
    for count in ("prompt_tokens", "cached_tokens", "output_tokens"):
        text, shape = (sum(r[count] for run in runs[side] for r in run) for side in runs)
        figure(f"{count}: text {text}, shape {shape}")
        assert shape == pytest.approx(text, rel=0.01), count
    missed = []
    for column, rank in FIGURES:
        text, shape = ([np.percentile([r[column] for r in run], rank) for run in runs[side]] for side in runs)
        middle = statistics.median(text)
        difference, spread = statistics.median(shape) / middle - 1, (max(text) - min(text)) / middle
        figure(
            f"{column} p{rank}: text {middle:.0f}, shape {difference:+.1%}, "
            f"spread of the text runs {spread:.1%}; {np.round(text)} and {np.round(shape)}"
        )
        if abs(difference) > max(0.05, spread):
            missed.append((column, rank))
    assert not missed
