"""A relay that notes what a server is sent and what it counts, and shares no code with tokentape."""

import contextlib
import http.client
import json
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding", "content-length"}


class Counts(NamedTuple):
    prompt: int
    output: int
    cached: int

    @classmethod
    def of(cls, usage: dict[str, Any]) -> "Counts":
        if "input_tokens_details" in usage:  # Responses
            return cls(usage["input_tokens"], usage["output_tokens"], usage["input_tokens_details"]["cached_tokens"])
        if "input_tokens" in usage:  # Messages, whose input leaves out the cache's part
            read, written = (usage.get(f"cache_{verb}_input_tokens") or 0 for verb in ("read", "creation"))
            return cls(usage["input_tokens"] + read + written, usage["output_tokens"], read)
        details = usage.get("prompt_tokens_details") or {}
        return cls(usage["prompt_tokens"], usage.get("completion_tokens") or 0, details.get("cached_tokens") or 0)


@dataclass
class Exchange:
    arrival: float
    path: str
    phase: str
    request: bytes
    reply: bytes = b""

    @property
    def body(self) -> Any:
        return json.loads(self.request)

    @property
    def counts(self) -> Counts:
        events = [line[6:] for line in self.reply.splitlines() if line.startswith(b"data: {")] or [self.reply]
        holders = [event.get("response", event) for event in map(json.loads, events)]
        return Counts.of([usage for holder in holders if (usage := holder.get("usage"))][-1])


class Witness(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, upstream: str) -> None:
        super().__init__(("127.0.0.1", 0), Relay)
        self.upstream = upstream.removeprefix("http://")
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.exchanges: list[Exchange] = []

    def phase(self, *names: str) -> list[Exchange]:
        return [exchange for exchange in self.exchanges if exchange.phase in names]


class Relay(BaseHTTPRequestHandler):
    """Speaks HTTP/1.0, so a reply ends when its connection does."""

    server: Witness
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        arrival = time.monotonic()
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        exchange = Exchange(arrival, self.path, self.headers.get("X-Tokentape-Phase", ""), body)
        self.server.exchanges.append(exchange)
        with contextlib.closing(http.client.HTTPConnection(self.server.upstream, timeout=600)) as upstream:
            headers = {name: value for name, value in self.headers.items() if name.lower() not in HOP_BY_HOP}
            upstream.request(self.command, self.path, body or None, headers)
            reply = upstream.getresponse()
            self.send_response_only(reply.status)
            for name, value in reply.getheaders():
                if name.lower() not in HOP_BY_HOP:
                    self.send_header(name, value)
            with contextlib.suppress(ConnectionError):
                self.end_headers()
                while chunk := reply.read1():
                    exchange.reply += chunk
                    self.wfile.write(chunk)

    do_GET = do_POST


@contextlib.contextmanager
def watch(upstream: str) -> Iterator[Witness]:
    with Witness(upstream) as witness:
        thread = threading.Thread(target=witness.serve_forever, args=(0.02,))
        thread.start()
        try:
            yield witness
        finally:
            witness.shutdown()
            thread.join()
