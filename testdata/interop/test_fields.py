"""No field of a request is lost in silence."""

import json
import random
import re
import subprocess
import uuid

import pytest
from clients import chat, connect, say, words
from engines import HERE
from product import cached_share

PROSE = " ".join((HERE.parents[1] / "LICENSE").read_text().split())
CODE = (HERE.parents[1] / "internal/api/json.go").read_text()
draw = random.Random()


def prose(characters):
    """Unlike filler, real text has more or fewer tokens than a shape record's estimate."""
    start = draw.randrange(len(PROSE) - characters)
    return f"{words(2)} {PROSE[start : start + characters]}".strip()


def body_with(api, place, name):
    """The smallest request of an API, with a field that it does not have already."""
    member = {name: "value"}
    message, schema = say("user", "hello"), {"type": "object"}
    function = (member if place == "function" else {}) | {"name": "f", "parameters": schema}
    tool = {"type": "function", "function": function} if api == "chat" else {"name": "f", "input_schema": schema}
    turn = {
        "messages": [member | message if place == "message" else message],
        "tools": [member | tool if place == "tool" else tool],
    }
    pair = {"query": "a", "documents": ["b"]}
    body = {"chat": turn, "messages": turn, "completions": {"prompt": "a"}, "rerank": pair, "score": pair}
    # An embedding's input comes after its messages, and so takes their place.
    return (member if place == "body" else {}) | body.get(api, {"input": "a"})


def unknown_among(tokentape, fields):
    """Those of the fields that a shape record notes under a pseudonym."""
    folder = tokentape.scratch("fields")
    request = {"v": 1, "kind": "request", "mode": "raw"}
    lines = [
        json.dumps(request | {"id": str(uuid.uuid4()), "arrival": i, "api": field[0], "body": body_with(*field)})
        for i, field in enumerate(fields)
    ]
    raw, shaped = folder / "raw.jsonl", folder / "shape.jsonl"
    raw.write_text("\n".join(lines) + "\n")
    done = tokentape("sanitize", raw, "--mode", "shape", "--key-file", folder / "key", "--out", shaped)
    assert done.returncode == 0, done.stderr
    records = [json.loads(line) for line in shaped.read_text().splitlines()]
    assert [field for field, r in zip(fields, records, strict=True) if r["body_state"] != "complete"] == []
    return [
        field
        for field, record in zip(fields, records, strict=True)
        if any(re.search(r"\bn[0-9a-f]{10}$", path) for path in record.get("left_out", {}))
    ]


def test_the_table_knows_every_field_of_the_installed_vllm(tokentape, figure):
    listed = subprocess.run([HERE / "servers.sh", "fields"], capture_output=True, text=True, timeout=600)
    assert listed.returncode == 0, listed.stderr
    fields = json.loads(listed.stdout.splitlines()[-1])
    assert ["chat", "body", "documents"] in fields
    invented = [["chat", place, "invented"] for place in ("body", "message", "tool", "function")]
    assert unknown_among(tokentape, fields + invented) == invented, "add a row to internal/api/fields.go"
    figure(f"{len(fields)} fields, {len({name for *_, name in fields})} names")


def documents():
    """Questions on a few documents, which come back in other orders."""
    numbers = ", ".join(str(draw.randrange(10**4)) for _ in range(20))
    shelf = [{"title": words(2), "text": text} for text in (prose(500), CODE[:400], numbers, prose(700))]
    system, questions = say("system", prose(350)), [say("user", prose(120)) for _ in range(3)]
    for i, chosen in enumerate([(0, 1), (0, 2), (1, 0), (0, 1), (3,), (1, 0, 2), (0, 2), (3, 1)]):
        yield [system, questions[i % 3]], {"documents": [shelf[n] for n in chosen]}


def names():
    """Agents that are given the same task."""
    system, task = say("system", prose(350)), prose(900)
    for i in range(8):
        speaker = {"name": ["planner", "agent_1", "agent_2"][i % 3]}
        yield [system, say("user", task) | speaker, say("user", words(20))], {}


def arguments(name):
    """A few long values of one argument, and one that the template does not read."""
    system, task, values = say("system", prose(450)), prose(700), [prose(200 + 200 * i) for i in range(3)]
    for i in range(9):
        passed = {name: values[i % 3], "trace": words(3)}
        yield [system, say("user", f"{task} {words(20)}")], {"chat_template_kwargs": passed}


def preserved_thinking():
    for preserve in True, False:
        history = [say("system", words(70))]
        for _ in range(4):
            history = [*history, say("user", words(30))]
            yield history, {"chat_template_kwargs": {"preserve_thinking": preserve}}
            history = [*history, say("assistant", words(10)) | {"reasoning": words(60)}]


def tools():
    """Strict and deferred tools, under each choice that forces a call or forbids one."""
    functions = [{"name": f"f{i}", "description": words(60), "parameters": {"type": "object"}} for i in range(3)]
    functions[1]["strict"], functions[2]["defer_loading"] = True, True
    offered = [{"type": "function", "function": function} for function in functions]
    for choice in ["required", "none", {"type": "function", "function": {"name": "f1"}}] * 2:
        yield [say("user", words(40))], {"tools": offered, "tool_choice": choice}


WORKLOADS = {
    "documents": documents,
    "names": names,
    "argument-first": lambda: arguments("persona"),
    "argument-after-system": lambda: arguments("briefing"),
    "preserve_thinking": preserved_thinking,
    "tools": tools,
}


@pytest.mark.on("vllm-fields")
@pytest.mark.parametrize("mode", ["shape", "redact"])
@pytest.mark.parametrize("workload", WORKLOADS)
def test_fields_that_the_template_writes(tokentape, engine, workload, mode, figure):
    draw.seed(workload + mode)
    requests = list(WORKLOADS[workload]())
    with tokentape.capture(engine.url, "--mode", mode) as capture, connect(capture.url) as client:
        recorded = [chat(client, turns, stream=True, max_tokens=2, extra_body=more)[1] for turns, more in requests]
    with connect(engine.url) as client:
        bare = [say(m["role"], m["content"]) for m in requests[1][0]]
        assert chat(client, bare, stream=False, max_tokens=1)[1].prompt < recorded[1].prompt, "the template ignores it"

    run = tokentape.replay(capture.jsonl, engine)
    pairs = list(zip(recorded, run.counts, strict=True))
    error = max(abs(now.prompt - then.prompt) / then.prompt for then, now in pairs)
    was, share = cached_share(recorded), cached_share(run.counts)
    figure(f"prompt error {error:.2%} at most, cached {was:.1%} recorded and {share:.1%} replayed")
    assert error <= 0.01, pairs
    assert share == pytest.approx(was, abs=0.02), pairs
    assert run.record["fidelity"]["unfaithful_reasons"] == []
