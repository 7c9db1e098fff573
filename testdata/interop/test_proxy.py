"""The official SDK cannot tell the proxy from the server, and nothing that it sends is stored."""

import base64
import json
import time
from collections import Counter

import openai
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from clients import connect, say, words
from engines import MODEL

MARKER = "zq7marker7qz"
# These differ between any two replies.
PER_REPLY = {"id", "created", "timings"}


def answer(create, **request):
    """Everything that the SDK returns or raises."""
    try:
        reply = create(**{"model": MODEL, "temperature": 0, "max_tokens": 4} | request)
    except openai.APIStatusError as error:
        return type(error), error.status_code, error.response.text
    return [part.model_dump(exclude=PER_REPLY) for part in (reply if request.get("stream") else [reply])]


ASK = {"messages": [say("user", "Name three colours.")]}
COUNTED = {"stream": True, "stream_options": {"include_usage": True}}
CALLS = {
    "chat": lambda c: answer(c.chat.completions.create, **ASK),
    "chat stream": lambda c: answer(c.chat.completions.create, **ASK, stream=True),
    "chat stream with usage": lambda c: answer(c.chat.completions.create, **ASK, **COUNTED),
    "text": lambda c: answer(c.completions.create, prompt="One, two,"),
    "text stream": lambda c: answer(c.completions.create, prompt="One, two,", stream=True),
    "text stream with usage": lambda c: answer(c.completions.create, prompt="One, two,", **COUNTED),
    "bad messages": lambda c: answer(c.chat.completions.create, messages="Hello"),
    "bad messages, streamed": lambda c: answer(c.chat.completions.create, messages="Hello", stream=True),
    "too long": lambda c: answer(c.chat.completions.create, messages=[say("user", "word " * 5000)], stream=True),
    "models": lambda c: [model.id for model in c.models.list()],
}


def test_sdk_gets_the_same_results(tokentape, engine, figure):
    with (
        tokentape.capture(engine.url) as capture,
        tokentape.capture(engine.url, "--passive") as passive,
        connect(engine.url) as server,
        connect(capture.url) as proxy,
        connect(passive.url) as passive_proxy,
    ):
        sent = Counter()
        for name, call in CALLS.items():
            call(server)  # so that each of the calls compared finds the same cache
            want = call(server)
            assert call(passive_proxy) == want, name
            # Asking for usage moves a field to a later event, which the proxy awaits only briefly.
            tries = 5 if name.endswith("stream") else 1
            for _ in range(tries):
                sent[name] += 1
                if (got := call(proxy)) == want:
                    break
            assert got == want, name

    records = pq.read_table(capture.parquet).sort_by("arrival").to_pylist()
    served = sum(count for name, count in sent.items() if name.startswith(("chat", "text")))
    assert [r["outcome"] for r in records] == ["ok"] * served + ["http_error"] * 3
    assert all(r["prompt_tokens"] and r["output_tokens"] for r in records[:served])
    figure(f"{len(CALLS)} kinds of call agree, with and without --passive")


def test_disconnect_stops_generation(tokentape, engine, figure):
    with tokentape.capture(engine.url) as capture, connect(capture.url) as client:
        with client.completions.create(
            model=MODEL, prompt=words(8), max_tokens=4000, stream=True, extra_body={"ignore_eos": True}
        ) as stream:
            next(stream)
            assert engine.running() >= 1
        # The whole reply would take minutes.
        closed = time.monotonic()
        while engine.running():
            assert time.monotonic() - closed < 20
            time.sleep(0.1)
        figure(f"idle {time.monotonic() - closed:.1f} s after the client left")
    assert pq.read_table(capture.parquet)["outcome"].to_pylist() == ["cancelled"]


def readable(path):
    """A file's bytes, with whatever it compresses."""
    stored = path.read_bytes()
    if path.suffix == ".zst":
        return stored + pa.input_stream(path, compression="zstd").read()
    if path.suffix == ".parquet":
        return stored + repr(pq.read_table(path).to_pylist()).encode()
    return stored


def leaks(files):
    forms = [MARKER.encode(), MARKER.encode().hex().encode(), base64.b64encode(MARKER.encode())]
    return [path for path in files if any(form in readable(path) for form in forms)]


def send_markers(url):
    """Returns what came back."""
    tool = {"name": MARKER, "description": MARKER, "parameters": {"type": "object", "properties": {MARKER: {}}}}
    call = {"id": MARKER, "type": "function", "function": {"name": MARKER, "arguments": json.dumps({MARKER: MARKER})}}
    messages = [
        say("system", MARKER),
        say("user", [{"type": "text", "text": MARKER}]) | {"name": MARKER},
        {"role": "assistant", "content": MARKER, "tool_calls": [call]},
        say("tool", MARKER) | {"tool_call_id": MARKER},
        say("user", MARKER),
    ]
    fields = {
        "user": MARKER,
        "stop": [MARKER + "!"],
        "extra_body": {MARKER: MARKER, "cache_salt": MARKER, "metadata": {MARKER: MARKER}},
    }
    headers = dict.fromkeys(["X-Session-Id", "X-Request-Id", "User-Agent", "Cookie", "X-" + MARKER], MARKER)
    with connect(url, api_key=MARKER, default_headers=headers, default_query={MARKER: MARKER}) as client:
        chat, tools = client.chat.completions.create, [{"type": "function", "function": tool}]
        replies = [answer(chat, messages=messages, tools=tools, stream=stream, **fields) for stream in (False, True)]
        # The model goes on with the pattern, which puts the marker in a reply.
        replies.append(answer(client.completions.create, prompt=f"{MARKER}\n" * 6, max_tokens=12, stream=False))
        errors = [
            answer(chat, messages=MARKER),
            answer(chat, messages=[say("user", [{"type": MARKER}])]),
            answer(chat, messages=[say("user", "Hello")], tool_choice=MARKER),
            answer(chat, messages=[say("user", "Hello")], model=MARKER, stream=True),
        ]
    return replies, [error for error in errors if isinstance(error, tuple)]


def test_marker_reaches_no_file(tokentape, engine, figure):
    with tokentape.capture(engine.url, "--mode", "raw") as raw, tokentape.capture(raw.url) as shape:
        replies, errors = send_markers(shape.url)
    assert all(isinstance(reply, list) for reply in replies), replies
    assert MARKER in replies[-1][0]["choices"][0]["text"]
    echoed = sum(MARKER in body for _, _, body in errors)
    assert echoed, errors
    assert leaks([raw.jsonl, raw.parquet]) == [raw.jsonl, raw.parquet], "the search cannot find a marker"

    out = tokentape.scratch("marker")
    commands = [
        ("inspect", shape.out),
        ("replay", shape.out, "--target", engine.url, "--model", MODEL, "--api-key", MARKER, "--out", out / "run"),
    ]
    for command in commands:
        done = tokentape(*command, *(["--concurrency", "1", "--warmup", "0"] if command[0] == "replay" else []))
        assert done.returncode in (0, 3), done.stderr
        (out / f"{command[0]}.log").write_text(done.stdout + done.stderr)

    files = [path for folder in (shape.out.parent, out) for path in folder.rglob("*") if path.is_file()]
    assert {shape.jsonl, shape.parquet, shape.log, out / "run/run.json"} <= set(files)
    assert leaks([*files, raw.log]) == []
    figure(f"{len(files)} files are clean; the server put the marker in a reply and in {echoed} error bodies")


@pytest.mark.on("llama-key")
def test_refused_key_reaches_the_client(tokentape, engine):
    with (
        tokentape.capture(engine.url) as capture,
        connect(engine.url, api_key=MARKER) as server,
        connect(capture.url, api_key=MARKER) as proxy,
        connect(capture.url, api_key="right-key") as admitted,
    ):
        assert CALLS["chat stream"](proxy) == CALLS["chat stream"](server)
        assert CALLS["chat"](proxy)[0] is openai.AuthenticationError
        assert CALLS["chat"](admitted)[0]["choices"]
    assert leaks([capture.jsonl, capture.parquet, capture.log]) == []
