"""Generated images stand for recorded ones on a real vision model. Only with --full."""

import base64
import random
import struct
import zlib

import pytest
from clients import chat, connect, say, words
from engines import installed, launch
from test_fidelity import check_replay

VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"


@pytest.fixture(scope="module")
def vision(full, tmp_path_factory):
    if not full:
        pytest.skip("needs --full")
    if not installed("vision"):
        pytest.skip("run: servers.sh install vision")
    with launch("vision", "vision", tmp_path_factory.mktemp("vision")) as engine:
        yield engine.ready()


def noise(width, height):
    """A content part with a PNG that no server has seen."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    rows = b"".join(b"\0" + random.randbytes(3 * width) for _ in range(height))
    png = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return {"type": "image_url", "image_url": {"url": "data:image/png;base64," + base64.b64encode(png).decode()}}


def ask(*images):
    return {"role": "user", "content": [*images, {"type": "text", "text": words(24)}]}


def urls(messages):
    parts = [part for m in messages if isinstance(m["content"], list) for part in m["content"]]
    return [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]


def pattern(requests):
    """Each request's images, numbered by first appearance."""
    numbers = {}
    return [[numbers.setdefault(url, len(numbers)) for url in urls(messages)] for messages in requests]


def test_images_keep_their_tokens_and_their_sharing(tokentape, vision, figure):
    # The model cuts a wide image into three tiles, and a square one into five.
    wide, other_wide, square = noise(320, 128), noise(320, 128), noise(200, 200)
    system = say("system", words(96))
    first, second = [system, ask(wide)], [system, ask(square)]
    requests = [
        first,
        second,
        [system, ask(wide)],
        [system, ask(other_wide)],
        [*first, say("assistant", words(12)), say("user", words(12))],
        [*second, say("assistant", words(12)), ask(wide)],
        [system, ask(square, other_wide)],
        [system, say("user", words(24))],
    ]
    with tokentape.capture(vision.url) as capture, connect(capture.url) as client:
        recorded = [chat(client, m, i % 2 == 0, model=VISION_MODEL, max_tokens=2)[1] for i, m in enumerate(requests)]
    figure(f"recorded prompts {[c.prompt for c in recorded]}, cached {[c.cached for c in recorded]}")
    assert recorded[1].prompt > recorded[0].prompt + 100 > recorded[-1].prompt + 250

    run = check_replay(tokentape, vision, capture, capture.jsonl, recorded, figure)
    figure(f"replayed prompts {[c.prompt for c in run.counts]}, cached {[c.cached for c in run.counts]}")
    sent = [exchange.body["messages"] for exchange in run.seen]
    assert pattern(sent) == pattern(requests)
    assert not {url for m in sent for url in urls(m)} & {url for m in requests for url in urls(m)}
