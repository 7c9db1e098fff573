"""LiteLLM before vLLM, with capture on either side, and the logs and spans that all of them write."""

import contextlib
import json
import os
import time
from dataclasses import dataclass

import gateways
import numpy as np
import pytest
from clients import chat, connect, connect_anthropic, say, words
from engines import MODEL, Engine, free_port, launch
from gateways import KEY, Writer, wait_for
from log_totals import Call, Totals, litellm_calls, scopes, span_calls
from product import ONE_AT_A_TIME, cached_share
from witness import Witness, watch

SIDES = ["before", "behind"]
PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Now.", "parameters": PARAMETERS}}]


@dataclass(frozen=True)
class Stack:
    vllm: Engine
    relay: Witness  # between the gateway and vLLM
    gateway: Writer
    collector: Writer


@pytest.fixture(scope="module")
def stack(full, tmp_path_factory):
    if not full:
        pytest.skip("needs --full")
    if not gateways.installed():
        pytest.skip(f"run: {gateways.SCRIPT} install")
    folder = tmp_path_factory.mktemp("gateway")
    with contextlib.ExitStack() as started, pytest.MonkeyPatch.context() as patch:
        port = int(os.environ.get("TOKENTAPE_COLLECTOR_PORT") or free_port())
        collector = started.enter_context(gateways.collector(folder, port))
        patch.setenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/protobuf")
        patch.setenv("OTEL_BSP_SCHEDULE_DELAY", "200")
        vllm = started.enter_context(launch("vllm-traced", "vllm", folder, ["--otlp-traces-endpoint", collector.url]))
        relay = started.enter_context(watch(vllm.url))
        gateway = started.enter_context(gateways.litellm(folder, relay.url, collector.url))
        yield Stack(vllm.ready(), relay, gateway, collector)


@contextlib.contextmanager
def captured(tokentape, stack, side):
    """Yields the capture, and the URL that clients call."""
    if side == "before":
        with tokentape.capture(stack.gateway.url) as capture:
            yield capture, capture.url
        return
    with tokentape.capture(stack.vllm.url) as capture, pytest.MonkeyPatch.context() as patch:
        patch.setattr(stack.relay, "upstream", capture.url.removeprefix("http://"))
        yield capture, stack.gateway.url


def records(tokentape, *traces):
    out = tokentape.scratch("records") / "trace.jsonl"
    done = tokentape("convert", *traces, "--out", out)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in out.read_text().splitlines()]


def counts(rows):
    return [(r["prompt_tokens"], r["output_tokens"]) for r in rows if r["outcome"] == "ok"]


def totals(rows):
    return Totals.of([Call(r["arrival"] / 1e6, r.get("prompt_tokens") or 0, r.get("output_tokens") or 0) for r in rows])


def same_totals(ours, theirs):
    return ours[:3] == theirs[:3] and ours.duration_s == pytest.approx(theirs.duration_s, abs=1e-5)


def without_ids(value):
    if isinstance(value, dict):
        varies = {"id", "item_id", "created", "created_at", "completed_at", "cache_salt"}
        return {key: without_ids(inner) for key, inner in value.items() if key not in varies}
    return [without_ids(inner) for inner in value] if isinstance(value, list) else value


def each_call(url):
    """What the SDKs return or raise. After one pass, the cached counts stay the same too."""
    openai, anthropic = connect(url, KEY), connect_anthropic(url).with_options(api_key=KEY)
    ask = {"model": MODEL, "max_tokens": 3, "temperature": 0}
    talk = ask | {"messages": [say("user", "Name a colour.")]}
    usage = {"stream": True, "stream_options": {"include_usage": True}}
    message = {"model": MODEL, "max_tokens": 3, "messages": talk["messages"], "extra_body": {"temperature": 0}}
    respond = {"model": MODEL, "input": "Name a colour.", "max_output_tokens": 3, "temperature": 0}
    calls = {
        "chat": lambda: openai.chat.completions.create(**talk),
        "chat stream": lambda: list(openai.chat.completions.create(**talk, **usage)),
        "chat stream without usage": lambda: list(openai.chat.completions.create(**talk, stream=True)),
        "tools": lambda: openai.chat.completions.create(**talk, tools=TOOLS),
        "prompts": lambda: openai.completions.create(**ask, prompt=["Once upon a", "The sea"]),
        "completion stream": lambda: list(openai.completions.create(**ask, **usage, prompt="Once upon a")),
        "response": lambda: openai.responses.create(**respond),
        "message": lambda: anthropic.messages.create(**message),
        "message stream": lambda: list(anthropic.messages.create(**message, stream=True)),
        "refused by vLLM": lambda: openai.chat.completions.create(**talk | {"temperature": -1}),
        "unknown model": lambda: openai.chat.completions.create(**talk | {"model": "none"}),
    }
    results = {}
    for name, call in calls.items():
        try:
            got = call()
            results[name] = without_ids([part.model_dump() for part in (got if isinstance(got, list) else [got])])
        except Exception as error:
            results[name] = (type(error).__name__, error.status_code, error.message)
    return results


@pytest.fixture(scope="module")
def uncaptured(stack):
    each_call(stack.gateway.url)
    return each_call(stack.gateway.url)


@pytest.mark.parametrize("side", SIDES)
def test_the_sdks_get_the_same_results(tokentape, stack, uncaptured, side, figure):
    with captured(tokentape, stack, side) as (capture, url):
        results = each_call(url)
    assert results == uncaptured
    assert [name for name, got in results.items() if isinstance(got, tuple)] == ["refused by vLLM", "unknown model"]
    rows = records(tokentape, capture.out)
    assert len(rows) == len(results) - (side == "behind")  # the gateway keeps an unknown model to itself
    assert all(prompt and output for prompt, output in counts(rows)), rows
    figure(f"{len(results)} calls are the same")


def converse(url):
    """Three sessions of three turns, which share a system prompt."""
    system, seen = say("system", words(150)), []
    with connect(url, KEY) as client:
        for _ in range(3):
            messages = [system]
            for turn in range(3):
                messages.append(say("user", words(30 + 7 * turn)))
                seen.append(chat(client, messages, stream=turn > 0, max_tokens=2 + turn)[1])
                messages.append(say("assistant", words(12)))
    return seen


@contextlib.contextmanager
def written(writer, path, enough):
    """Copies to a path the lines that are written for the block, once `enough` is true of them."""
    before = -1
    while before != (before := len(writer.lines())):  # earlier traffic is still being flushed
        time.sleep(3)
    yield path
    wait_for(path.name, lambda: enough(writer.lines()[before:]))
    path.write_bytes(b"".join(line + b"\n" for line in writer.lines()[before:]))


def check_replay(tokentape, stack, trace, recorded, figure):
    reached = len(stack.relay.exchanges)
    run = tokentape.replay(trace, Engine("vllm", stack.gateway.url), "--api-key", KEY)
    at_engine = [exchange.counts for exchange in stack.relay.exchanges[reached:][-len(recorded) :]]
    assert at_engine == run.counts
    pairs = list(zip(recorded, at_engine, strict=True))
    error = np.percentile([abs(now.prompt - then.prompt) / then.prompt for then, now in pairs], 95)
    was, share = cached_share(recorded), cached_share(at_engine)
    figure(
        f"{len(pairs)} requests: prompt error {error:.2%} at p95, cached {was:.1%} recorded and {share:.1%} replayed"
    )
    assert error <= 0.01, pairs
    assert all(now.output == then.output for then, now in pairs), pairs
    assert was > 0.5 and share == pytest.approx(was, abs=0.02), pairs
    assert run.record["fidelity"]["faithful"] is True, run.printed


@pytest.mark.parametrize("side", SIDES)
def test_a_capture_replays_faithfully_through_the_gateway(tokentape, stack, side, figure):
    with captured(tokentape, stack, side) as (capture, url):
        recorded = converse(url)
    check_replay(tokentape, stack, capture.jsonl, recorded, figure)


def test_the_gateways_log_replays_faithfully(tokentape, stack, tmp_path, figure):
    with written(stack.gateway, tmp_path / "litellm.jsonl", lambda lines: len(litellm_calls(lines)) == 9) as log:
        recorded = converse(stack.gateway.url)
    assert {r["model"] for r in records(tokentape, log)} == {MODEL}
    check_replay(tokentape, stack, log, recorded, figure)


def test_compare_finds_the_gateways_overhead(tokentape, stack, tmp_path, figure):
    trace = tmp_path / "short.jsonl"
    row = {"input_length": 16, "output_length": 2}
    trace.write_text("".join(json.dumps(row | {"timestamp": 1000 * n, "hash_ids": [n]}) + "\n" for n in range(30)))
    for name, target in ("direct", stack.relay.url), ("gateway", stack.gateway.url):
        places = ["--target", target, "--metrics", stack.vllm.url + "/metrics", "--out", tmp_path / name]
        done = tokentape("replay", trace, "--api-key", KEY, *places, *ONE_AT_A_TIME)
        assert done.returncode == 0, done.stderr
    done = tokentape("compare", tmp_path / "direct", tmp_path / "gateway", "--question", "overhead", "--json")
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    figure(result["headline"])
    assert result["pairs"] == 30
    assert not result["exploratory"], result["differences"]
    # The engine's own time can vary by more than the gateway adds.
    direct, through = (result[side]["attribution"]["outside_ms"] for side in ("base", "new"))
    figure(f"mean TTFT outside the engine: {direct:.1f} ms directly, {through:.1f} ms through the gateway")
    assert through > direct + 2


def only(library, path):
    """The file as the Collector would have written it for one sender: each line is one batch of one."""
    part = path.with_name(library + ".jsonl")
    lines = path.read_bytes().splitlines(keepends=True)
    part.write_bytes(b"".join(line for line in lines if any(library in s["scope"]["name"] for s in scopes(line))))
    return part


def read_alone(tokentape, spans, library, figure):
    part = only(library, spans)
    rows = records(tokentape, part)
    assert same_totals(totals(rows), Totals.of(span_calls(part.read_bytes().splitlines(), library)))
    figure(f"spans of {library}: {totals(rows)}")
    return rows


def has_calls(**expected):
    return lambda lines: all(len(span_calls(lines, library)) == count for library, count in expected.items())


def test_spans_log_and_captures_agree(tokentape, stack, tmp_path, figure):
    served, refused = 19, 2
    with (
        written(stack.collector, tmp_path / "spans.jsonl", has_calls(vllm=served, litellm=served + refused)) as spans,
        written(
            stack.gateway, tmp_path / "log.jsonl", lambda lines: len(litellm_calls(lines)) == served + refused
        ) as log,
        captured(tokentape, stack, "behind") as (behind, _),
        captured(tokentape, stack, "before") as (before, url),
    ):
        converse(url)
        each_call(url)
        chat(connect(url, KEY), [say("user", "Name a tree.")], stream=False, max_tokens=3, n=2, temperature=1)

    logged = records(tokentape, log)
    assert same_totals(totals(logged), Totals.of(litellm_calls(log.read_bytes().splitlines())))
    figure(f"LiteLLM's log: {totals(logged)}")
    sources = {
        "capture behind": records(tokentape, behind.out),
        "LiteLLM's log": logged,
        "vLLM's spans": read_alone(tokentape, spans, "vllm", figure),
        "LiteLLM's spans": read_alone(tokentape, spans, "litellm", figure),
        "all spans": records(tokentape, spans),
        "vLLM's file, then LiteLLM's": records(tokentape, only("vllm", spans), only("litellm", spans)),
        "LiteLLM's file, then vLLM's": records(tokentape, only("litellm", spans), only("vllm", spans)),
    }
    expected = counts(records(tokentape, before.out))
    assert len(expected) == served
    assert {name: counts(rows) for name, rows in sources.items()} == dict.fromkeys(sources, expected)


@pytest.mark.parametrize("instrumentation", ["official", "openllmetry"])
def test_a_clients_spans_give_its_text_once(tokentape, stack, tmp_path, instrumentation, figure):
    call = {"id": "call1", "type": "function", "function": {"name": "weather", "arguments": '{"city":"Oslo"}'}}
    messages = [say("system", words(40)), say("user", 'Is it "cold" in Oslo?')]
    later = [*messages, {"role": "assistant", "content": None, "tool_calls": [call]}]
    later.append(say("tool", "-3 °C") | {"tool_call_id": "call1"})
    ask = {"model": MODEL, "max_tokens": 3, "temperature": 0}
    requests = [
        ask | {"messages": messages, "stream": True, "stream_options": {"include_usage": True}},
        ask | {"messages": later, "tools": TOOLS},
        ask | {"messages": messages, "temperature": -1},
    ]
    with written(stack.collector, tmp_path / "spans.jsonl", has_calls(vllm=2, litellm=3, openai=3)) as spans:
        usages = gateways.traced_chats(instrumentation, stack.gateway.url, stack.collector.url, requests)

    parts = [only(library, spans) for library in ("vllm", "litellm", "openai")]
    for rows in read_alone(tokentape, spans, "openai", figure), records(tokentape, spans), records(tokentape, *parts):
        assert counts(rows) == [(usage["prompt_tokens"], usage["completion_tokens"]) for usage in usages[:2]]
        assert [r["outcome"] for r in rows] == ["ok", "ok", "http_error"]
        assert len({r["session"] for r in rows} - {None}) == 1
        for row, request in zip(rows, requests, strict=True):
            # Arguments are logged as objects, so their spacing is lost.
            sent, read = (json.dumps([b["messages"], b.get("tools")], sort_keys=True) for b in (request, row["body"]))
            assert read.replace('\\": ', '\\":') == sent
