"""A run's verdict on itself agrees with a real server's counts."""

import random
from collections.abc import Callable, Iterator

import pytest
from clients import Message, chat, connect, say, words
from engines import MODEL
from product import cached_share
from test_fidelity import check_verdict
from witness import Counts

Traffic = Callable[[list[str]], Iterator[list[Message]]]  # given the replies so far
PROSE = "Please check whether the flight that leaves Boston on Friday can still be changed, and what that costs. "


def conversations(replies: list[str]) -> Iterator[list[Message]]:
    rules = say("system", words(120))
    histories = [[rules], [rules]]
    for history in histories * 3:
        history.append(say("user", words(3) + " " + PROSE))
        yield history
        history.append(say("assistant", replies[-1]))


def early_timestamp(_: list[str]) -> Iterator[list[Message]]:
    opening = words(3) + " " + PROSE * 3
    for minute in range(8):
        yield [say("system", f"{opening}The time is 09:{7 * minute:02}. {PROSE * 3}"), say("user", words(20))]


def growing_prompt(_: list[str]) -> Iterator[list[Message]]:
    transcript = words(60)
    for turn in range(8):
        transcript += "\n" + words(15 + 4 * turn)
        yield [say("user", transcript)]


def dna_tails(_: list[str]) -> Iterator[list[Message]]:
    rules = say("system", words(3) + " " + PROSE * 6)
    for _tail in range(6):
        yield [rules, say("user", "".join(random.choices("ACGT", k=240)))]


@pytest.mark.on("vllm")
@pytest.mark.parametrize("traffic", [conversations, early_timestamp, growing_prompt, dna_tails])
def test_the_verdict_fits_the_counts(tokentape, engine, figure, traffic: Traffic) -> None:
    replies: list[str] = []
    recorded: list[Counts] = []
    with tokentape.capture(engine.url) as capture, connect(capture.url) as client:
        for messages in traffic(replies):
            reply, counts = chat(client, messages, stream=False, max_tokens=8)
            replies.append(reply)
            recorded.append(counts)
    run = tokentape.replay(capture.jsonl, engine)
    told, off = run.record["fidelity"], cached_share(run.counts) - cached_share(recorded)
    reasons = told["unfaithful_reasons"] + told["unknown_reasons"]
    figure(f"{100 * off:+.1f} points off, faithful: {told['faithful']} {reasons}")
    check_verdict(told, abs(off))


@pytest.mark.on("vllm")
@pytest.mark.parametrize("fields", [{"prompt_logprobs": 0}, {"echo": True, "logprobs": 1}], ids=["logprobs", "echo"])
def test_prompt_logprobs_are_no_eviction(tokentape, engine, fields: dict) -> None:
    shared = words(100)
    with tokentape.capture(engine.url) as capture, connect(capture.url) as client:
        for _ in range(3):
            client.completions.create(model=MODEL, prompt=f"{shared} {words(5)}", max_tokens=1, extra_body=fields)
    run = tokentape.replay(capture.jsonl, engine)
    cache = run.record["fidelity"]["cache"]
    assert (cache["recorded_share"], cache["observed_share"], cache["lost_requests"]) == (0, 0, 0)
    assert run.record["fidelity"]["faithful"] is True
