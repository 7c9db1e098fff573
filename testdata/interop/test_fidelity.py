"""A replay from a shape trace puts the same work on a real server as the recorded traffic did."""

import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.parquet as pq
import pytest
from clients import airline_conversations, chat, connect, prompts, say, tools_called, words
from engines import MODEL
from product import cached_share
from witness import Counts


def records(capture):
    return pq.read_table(capture.parquet).sort_by("arrival").to_pylist()


def check_replay(tokentape, engine, capture, trace, recorded, figure):
    """Replay a trace, and hold the server's counts against those that it gave the clients."""
    traced = [Counts(r["prompt_tokens"], r["output_tokens"], r["cached_tokens"]) for r in records(capture)]
    assert traced == recorded
    assert {r["mode"] for r in records(capture)} == {"shape"}

    run = tokentape.replay(trace, engine)
    pairs = list(zip(recorded, run.counts, strict=True))
    error = np.percentile([abs(now.prompt - then.prompt) / then.prompt for then, now in pairs], 95)
    exact = sum(now.output == then.output for then, now in pairs)
    was, share = cached_share(recorded), cached_share(run.counts)
    figure(
        f"{trace.name.partition('.')[2]}: prompt error {error:.2%} at p95, output exact in {exact} of {len(pairs)}, "
        f"cached {was:.1%} recorded and {share:.1%} replayed, faithful: {run.record['fidelity']['faithful']}"
    )
    assert error <= 0.01, pairs
    assert exact >= 0.99 * len(pairs), pairs
    assert was > 0.5
    assert share == pytest.approx(was, abs=0.02), pairs

    told = run.record["fidelity"]
    assert told["prompt_tokens"]["error"]["p95"] == pytest.approx(error)
    assert (told["cache"]["recorded_share"], told["cache"]["observed_share"]) == pytest.approx((was, share))
    check_verdict(told, abs(share - was))
    return run


def check_verdict(told: dict, off: float) -> None:
    """A replay within 1 point of its recording is faithful, and one over 3 points off is not."""
    assert told["faithful"] is True or off > 0.01, told
    assert told["faithful"] is not True or off <= 0.03, told


def record_conversations(tokentape, engine, requests, **fields):
    lengths = random.Random(1)
    with tokentape.capture(engine.url) as capture, connect(capture.url) as client:
        counts = [
            chat(client, messages, stream=i % 3 > 0, max_tokens=lengths.randint(1, 8), **fields)[1]
            for i, messages in enumerate(requests)
        ]
    return capture, counts


def test_airline_conversations(tokentape, engine, taubench, full, figure):
    count, turns = {"vllm": [(4, 4), (20, 5)], "llama": [(2, 3), (6, 4)]}[engine.kind][full]
    conversations = airline_conversations(taubench, count, turns, policy_chars=5 * engine.long_prompt)
    # Turn by turn across the conversations, as concurrent users would arrive.
    requests = [messages for turn in zip(*map(prompts, conversations), strict=True) for messages in turn]
    assert len(requests) == count * turns
    capture, recorded = record_conversations(tokentape, engine, requests)
    assert min(c.prompt for c in recorded) >= engine.long_prompt
    for trace in capture.jsonl, capture.parquet:
        check_replay(tokentape, engine, capture, trace, recorded, figure)


@pytest.mark.on("llama-tools", full=["vllm-tools"])
def test_template_that_renders_tools(tokentape, engine, taubench, full, figure):
    conversations = airline_conversations(taubench, *((6, 4) if full else (2, 3)), policy_chars=600)
    requests = [messages for conversation in conversations for messages in prompts(conversation)]
    capture, recorded = record_conversations(tokentape, engine, requests, tools=tools_called(conversations))
    with connect(engine.url) as client:
        bare = chat(client, requests[0], stream=False, max_tokens=1)[1]
    assert recorded[0].prompt > bare.prompt + 50, "the template does not render tools"

    run = check_replay(tokentape, engine, capture, capture.jsonl, recorded, figure)
    assert [m["role"] for m in run.seen[-1].body["messages"]] == [m["role"] for m in requests[-1]]
    assert any(m.get("tool_calls") for m in run.seen[-1].body["messages"])


def test_text_completions(tokentape, engine, figure):
    # Hits that are all whole blocks would hide that llama.cpp matches to the token.
    shared, recorded = words(engine.long_prompt + 5), []
    with tokentape.capture(engine.url) as capture, connect(capture.url) as client:
        for i in range(4):
            request = {"model": MODEL, "prompt": f"{shared} {words(20 + 7 * i)}", "max_tokens": 2 + i}
            if i % 2:
                *_, reply = client.completions.create(**request, stream=True, stream_options={"include_usage": True})
            else:
                reply = client.completions.create(**request)
            recorded.append(Counts.of(reply.usage.model_dump()))
    check_replay(tokentape, engine, capture, capture.parquet, recorded, figure)


@pytest.mark.on("vllm")
def test_double_speed_halves_the_offsets(tokentape, engine, full, figure):
    count, gaps = 120 if full else 30, random.Random(2)
    with tokentape.capture(engine.url) as capture, connect(capture.url) as client, ThreadPoolExecutor(count) as pool:
        replies = []
        for _ in range(count):
            replies.append(pool.submit(chat, client, [say("user", words(8))], stream=True, max_tokens=4))
            time.sleep(gaps.uniform(0.05, 0.45))
        for reply in replies:
            reply.result()
    arrivals = [r["arrival"].timestamp() for r in records(capture)]

    run = tokentape.replay(capture.out, engine, pace=["--speed", "2x", "--warmup", "2"])
    seen = sorted(exchange.arrival for exchange in run.seen)
    late = [now - (then - arrivals[0]) / 2 for then, now in zip(arrivals, seen, strict=True)]
    # Medians, since a busy machine delays some arrivals; a wrong speed or drift moves them all.
    errors = [abs(each - statistics.median(late)) for each in late]
    drift = statistics.median(late[-count // 3 :]) - statistics.median(late[: count // 3])
    figure(
        f"{count} requests over {arrivals[-1] - arrivals[0]:.2f} s arrived over {seen[-1] - seen[0]:.2f} s: "
        f"median error {statistics.median(errors) * 1000:.1f} ms, most {max(errors) * 1000:.1f} ms, "
        f"drift {drift * 1000:+.1f} ms"
    )
    assert statistics.median(errors) < 0.05
    assert abs(drift) < 0.05
