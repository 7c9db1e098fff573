"""Capture and replay on SGLang, by its own counts. Only with --full."""

import json
import uuid

import pytest
from clients import airline_conversations, chat, connect, connect_anthropic, prompts, say, words
from engines import MODEL, installed, launch
from test_fidelity import check_replay, record_conversations, records
from witness import Counts

SHORT = ("--context-tokens", "64", "--max-tokens", "1")


@pytest.fixture(scope="module")
def sglang(full, tmp_path_factory):
    if not full:
        pytest.skip("needs --full")
    if not installed("sglang"):
        pytest.skip("run: servers.sh install sglang")
    with launch("sglang", "sglang", tmp_path_factory.mktemp("sglang")) as engine:
        yield engine.ready()


def test_airline_conversations_and_the_servers_metrics(tokentape, sglang, taubench, figure):
    conversations = airline_conversations(taubench, 4, 4, policy_chars=5 * sglang.long_prompt)
    requests = [messages for turn in zip(*map(prompts, conversations), strict=True) for messages in turn]
    capture, recorded = record_conversations(tokentape, sglang, requests)
    run = check_replay(tokentape, sglang, capture, capture.jsonl, recorded, figure)

    target, seen = run.record["contract"]["deployment"], run.record["server"]
    assert (target["engine"], target["block_size"]) == ("sglang", 1)
    assert seen["prefix_queried_tokens"] == sum(c.prompt for c in run.counts)
    assert seen["prefix_hit_tokens"] == sum(c.cached for c in run.counts)


def test_a_reply_is_forced_past_its_end(tokentape, sglang):
    hello = [say("user", "Say hi.")]
    with tokentape.capture(sglang.url, "--mode", "raw") as capture, connect(capture.url) as client:
        chat(client, hello, True, max_tokens=24, extra_body={"ignore_eos": True})
    with connect(sglang.url) as client:
        assert chat(client, hello, True, max_tokens=24)[1].output < 24
    run = tokentape.replay(capture.out, sglang)
    assert (run.seen[0].body["min_tokens"], run.counts[0].output) == (24, 24)


def test_responses_cannot_be_forced_and_the_run_says_so(tokentape, sglang, figure):
    body = {"model": MODEL, "input": "Say hi.", "max_output_tokens": 24, "temperature": 0}
    record = {"v": 1, "kind": "request", "id": str(uuid.uuid4()), "arrival": 0, "mode": "raw", "api": "responses"}
    trace = tokentape.scratch("responses") / "trace.jsonl"
    trace.write_text(json.dumps(record | {"body": body, "output_tokens": 24}) + "\n")
    run = tokentape.replay(trace, sglang)
    figure(f"{run.counts[0].output} of 24 tokens; {run.record['warnings']}")
    assert run.seen[0].body["ignore_eos"] is True
    assert run.counts[0].output < 24
    assert any("recorded reply lengths" in warning for warning in run.record["warnings"])


def test_salted_runs_share_nothing(tokentape, sglang):
    system = say("system", words(sglang.long_prompt))
    with tokentape.capture(sglang.url, "--mode", "raw") as capture, connect(capture.url) as client:
        for i in range(2):
            chat(client, [system, say("user", f"{i} {words(16)}")], True, max_tokens=1)
    first, second = (tokentape.replay(capture.out, sglang) for _ in range(2))
    assert first.record["contract"]["load"]["salting"] == "cache_salt"
    assert first.counts == second.counts
    assert first.counts[0].cached == 0 and first.counts[1].cached >= sglang.long_prompt


def test_keep_finds_an_earlier_run_until_a_reset(tokentape, sglang, figure):
    trace = tokentape.generate("--requests", "1", *SHORT)
    tokentape.replay(trace, sglang, "--cache", "keep")
    (kept,) = tokentape.replay(trace, sglang, "--cache", "keep").counts
    run = tokentape.replay(trace, sglang, "--cache", "keep", "--reset-cache")
    figure(f"a prompt of {kept.prompt} tokens hit {kept.cached}, and {run.counts[0].cached} after a reset")
    assert kept.cached == kept.prompt - 1
    # The probes that follow the reset leave the template's opening cached.
    assert run.counts[0].cached < kept.cached / 2
    assert run.record["contract"]["load"]["reset"] == "verified"


def test_clients_get_the_counts_that_capture_records(tokentape, sglang):
    """Responses and Messages, which SGLang counts in its own way."""
    system, told = words(64), []
    with tokentape.capture(sglang.url) as capture, connect(capture.url) as client:
        for _ in range(2):
            *_, last = client.responses.create(
                model=MODEL, instructions=system, input=words(8), max_output_tokens=3, stream=True
            )
            told.append(Counts.of(last.response.usage.model_dump()))
        request = {"model": MODEL, "system": system, "messages": [say("user", words(8))], "max_tokens": 3}
        with connect_anthropic(capture.url) as anthropic, anthropic.messages.stream(**request) as stream:
            told.append(Counts.of(stream.get_final_message().usage.model_dump()))
    assert told[1].cached >= 64 and told[2].cached >= 64
    assert [Counts(r["prompt_tokens"], r["output_tokens"], r["cached_tokens"]) for r in records(capture)] == told
