"""The Python server and client of the benchmark's `unpinned` measure, from the standard library alone.

unpinned.py serve PORT
unpinned.py ask BODIES HOST:PORT...    prints each address's median microseconds to the first chunk
"""

import http.client
import http.server
import json
import random
import statistics
import sys
import time
from pathlib import Path

BLOCK, WARMUP, PAUSE = 40, 3, 0.003
EVENTS = [
    {"choices": [{"index": 0, "delta": {"content": "a"}}]},
    {"choices": [{"index": 0, "delta": {"content": "b"}, "finish_reason": "length"}]},
    {"choices": [], "usage": {"prompt_tokens": 16000, "completion_tokens": 2}},
]


class Upstream(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in EVENTS:
            self.send_chunk(f"data: {json.dumps(event)}\n\n".encode())
            time.sleep(0.002 if event is EVENTS[0] else 0)
        self.send_chunk(b"data: [DONE]\n\n")
        self.send_chunk(b"")

    def send_chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


def time_block(address: str, bodies: list[bytes]) -> list[float]:
    connection, micros = http.client.HTTPConnection(address, timeout=30), []
    for body in bodies:
        time.sleep(PAUSE)
        began = time.perf_counter()
        connection.request("POST", "/v1/chat/completions", body, {"Content-Type": "application/json"})
        reply = connection.getresponse()
        first = reply.readline()
        micros.append((time.perf_counter() - began) * 1e6)
        if not first.startswith(b"data: {") or b"[DONE]" not in reply.read():
            sys.exit(f"{address} did not relay the stream")
    connection.close()
    return micros[WARMUP:]


def ask(bodies: list[bytes], addresses: list[str]) -> None:
    samples: dict[str, list[float]] = {address: [] for address in addresses}
    for start in range(0, len(bodies), BLOCK):
        for address in random.sample(addresses, len(addresses)):
            samples[address] += time_block(address, bodies[start : start + BLOCK])
            time.sleep(0.3)  # for what a proxy does after its replies
    print(json.dumps([statistics.median(samples[address]) for address in addresses]))


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Upstream).serve_forever()
    else:
        ask(Path(sys.argv[2]).read_bytes().splitlines(), sys.argv[3:])
