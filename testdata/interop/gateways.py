"""LiteLLM and the OpenTelemetry Collector on loopback, started through gateway.sh."""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

from engines import HERE, MODEL, START_LIMIT_S, free_port

SCRIPT = HERE / "gateway.sh"
KEY = "sk-" + secrets.token_hex(24)


def installed() -> bool:
    return subprocess.run([SCRIPT, "installed"]).returncode == 0


def wait_for(what: str, done: Callable[[], object], limit_s: float = 60) -> None:
    deadline = time.monotonic() + limit_s
    while not done():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)


@contextlib.contextmanager
def serve(verb: str, port: int, folder: Path, *args: str) -> Iterator[str]:
    log, env = folder / f"{verb}.log", os.environ | {"LITELLM_MASTER_KEY": KEY}
    with log.open("wb") as out:
        process = subprocess.Popen([SCRIPT, verb, str(port), folder, *args], stdout=out, stderr=out, env=env)

    def listens() -> bool:
        assert process.poll() is None, log.read_text(errors="replace")[-4000:]
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_for(verb, listens, START_LIMIT_S)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(20)
        process.kill()
        process.wait()


@dataclass(frozen=True)
class Writer:
    """A server, and the file of JSON lines that grows as it works."""

    url: str
    path: Path

    def lines(self) -> list[bytes]:
        """Those that are whole."""
        return self.path.read_bytes().split(b"\n")[:-1]


@contextlib.contextmanager
def collector(folder: Path, port: int) -> Iterator[Writer]:
    with serve("collector", port, folder) as url:
        yield Writer(url + "/v1/traces", folder / "spans.jsonl")


@contextlib.contextmanager
def litellm(folder: Path, upstream: str, spans_url: str = "") -> Iterator[Writer]:
    """Each line of the log is the body of one POST from LiteLLM's generic_api callback, unchanged."""
    path = folder / "litellm.jsonl"
    path.touch()

    class Sink(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            with path.open("ab") as log:
                log.write(self.rfile.read(int(self.headers["Content-Length"])) + b"\n")
            self.send_response_only(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Sink) as sink:
        threading.Thread(target=sink.serve_forever, daemon=True).start()
        try:
            places = [upstream, MODEL, f"http://127.0.0.1:{sink.server_port}", spans_url]
            with serve("litellm", free_port(), folder, *places) as url:
                yield Writer(url, path)
        finally:
            sink.shutdown()


def traced_chats(instrumentation: str, url: str, spans_url: str, requests: list[Any]) -> list[Any]:
    """Returns each call's usage, or None if it was refused."""
    env = os.environ | {"OPENAI_API_KEY": KEY}
    command = [str(SCRIPT), "client", instrumentation, url, spans_url]
    done = subprocess.run(command, input=json.dumps(requests), env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]
