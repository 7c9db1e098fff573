"""sanitize --presidio against Presidio's real analyzer. Install it first with presidio.sh."""

import collections
import json
import os
import re
import time
import uuid
from pathlib import Path

import pytest

STAND_IN = re.compile(r"\w+_[0-9a-f]{14}(@example\.com)?|\+?999[-\d]{12,}|\b2[45]\d(\.\d+){3}")


def write_trace(folder, texts):
    with (folder / "raw.jsonl").open("w") as out:
        for arrival, text in enumerate(texts):
            record = {"v": 1, "id": str(uuid.uuid4()), "kind": "request", "arrival": arrival, "api": "completions"}
            print(json.dumps(record | {"mode": "raw", "body": {"prompt": text}}), file=out)
    return folder / "raw.jsonl"


def sanitize(tokentape, folder, texts, *flags):
    out = folder / "out.jsonl"
    flags = ("--mode", "redact", "--key-file", folder / "key", "--out", out, "--force", *flags)
    return tokentape("sanitize", write_trace(folder, texts), *flags), out


def redact(tokentape, folder, texts, *flags):
    done, out = sanitize(tokentape, folder, texts, *flags)
    assert done.returncode == 0, done.stderr
    return [json.loads(line)["body"]["prompt"] for line in out.read_bytes().splitlines()]


def test_names_and_places_are_replaced_exactly(tokentape, presidio, tmp_path):
    sentence = "😀 Café notes: my name is John Smith and I live in Chicago. Write to john@example.org today."
    nested = json.dumps({"note": json.dumps({"text": "Hello,\nI spoke with John Smith about it."})})
    texts = [sentence, nested, " "]
    alone, helped = redact(tokentape, tmp_path, texts), redact(tokentape, tmp_path, texts, "--presidio", presidio)

    person = re.match(r"😀 Café notes: my name is (PERSON_\w+) and I live in LOCATION_\w+\. ", helped[0])[1]
    assert helped[0].endswith(alone[0].partition("Chicago")[2])
    assert "john@" not in alone[0]
    assert json.loads(json.loads(helped[1])["note"])["text"] == f"Hello,\nI spoke with {person} about it."
    assert tokentape("audit", tmp_path / "out.jsonl").returncode == 0


def test_nothing_is_written_if_it_fails(tokentape, presidio, tmp_path):
    done, _ = sanitize(tokentape, tmp_path, ["John Smith"], "--presidio", presidio + "/wrong")
    assert done.returncode == 1
    assert "status 404" in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["key", "raw.jsonl"]


def words(text):
    return collections.Counter(re.findall(r"\w+", text))


def extent(value, text, redacted):
    """How much of a value was replaced, allowing for its words' other places in the text."""
    left = words(STAND_IN.sub(" ", redacted)) - words(text.replace(value, " "))
    kept = [word in left for word in words(value)]
    return "none" if all(kept) else "part" if any(kept) else "whole"


def test_recall(tokentape, presidio, tmp_path, figure):
    folder = os.environ.get("TOKENTAPE_TEST_DATA")
    if not folder:
        pytest.skip("set TOKENTAPE_TEST_DATA to the absolute path of a folder that holds pii_sentences.jsonl")
    sentences = [json.loads(line) for line in Path(folder, "pii_sentences.jsonl").read_bytes().splitlines()]
    texts = [sentence["text"] for sentence in sentences]
    total = collections.Counter(span["type"] for sentence in sentences for span in sentence["spans"])

    def replaced(*flags):
        return collections.Counter(
            (span["type"], extent(span["value"], sentence["text"], redacted))
            for sentence, redacted in zip(sentences, redact(tokentape, tmp_path, texts, *flags), strict=True)
            for span in sentence["spans"]
        )

    alone, start = replaced(), time.monotonic()
    helped = replaced("--presidio", presidio)
    figure(f"{len(''.join(set(texts)).encode()) / (time.monotonic() - start) / 1000:.1f} KB/s with Presidio")
    for kind, count in total.most_common():
        whole, part = helped[kind, "whole"], helped[kind, "part"]
        figure(f"{kind}: of {count}, {alone[kind, 'whole']} by the rules; {whole} with Presidio, and {part} in part")
    assert alone["PERSON", "whole"] == 0
    assert helped["PERSON", "whole"] > total["PERSON"] / 2
    assert all(helped[kind, "whole"] >= alone[kind, "whole"] for kind in total)
