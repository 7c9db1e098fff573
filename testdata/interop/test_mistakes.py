"""A mistake on the command line gets one line that says what to do, and the server gets no load."""

import socket

import pytest
from engines import MODEL
from witness import watch


@pytest.fixture(scope="module")
def trace(tokentape):
    return tokentape.generate("--requests", "2", "--context-tokens", "64", "--max-tokens", "1")


@pytest.fixture
def refused(tokentape, engine, figure):
    def check(trace, *flags, code=1, says, path="", target=None):
        out = tokentape.scratch("refused") / "run"
        with watch(engine.url) as witness:
            done = tokentape("replay", trace, "--target", target or witness.url + path, "--out", out, *flags)
        figure(done.stderr.strip())
        assert (done.returncode, done.stdout) == (code, "")
        (line,) = done.stderr.splitlines()
        assert says in line
        assert witness.phase("warmup", "prime", "measure") == []
        assert not out.exists()
        return line

    return check


def test_wrong_file_address_model_or_speed(refused, trace):
    refused(trace.with_name("missing.jsonl"), says="missing.jsonl")
    refused(trace, "--speed", "0", code=2, says="--speed")
    refused(trace, "--model", "no-such-model", says=MODEL)
    refused(trace, path="/wrong", says="--target")
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        refused(trace, target=f"http://127.0.0.1:{unheard.getsockname()[1]}", says="--target")


@pytest.mark.on("llama-key")
def test_wrong_key(refused, tokentape, trace, engine):
    refused(trace, says="--api-key")
    assert "wrong-key" not in refused(trace, "--api-key", "wrong-key", says="key")
    assert len(tokentape.replay(trace, engine, "--api-key", "right-key").counts) == 2
