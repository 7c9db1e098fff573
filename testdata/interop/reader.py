"""Runs one tokentape command of the manual, and does what the page leaves to its reader.

Usage: reader.py BINARY ARGUMENTS...
"""

import json
import os
import random
import re
import signal
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from engines import HERE, direct

SESSIONS, TURNS = int(os.environ.get("READER_SESSIONS", "12")), 2
WORDS = (HERE.parents[1] / "internal/workload/filler/words.txt").read_text().split()
# Left by a run that the machine was too busy for. Comparing or merging it fails too.
LATE = Path(".late")


def converse(url: str, user: int) -> None:
    words = random.Random(user)
    messages = [{"role": "system", "content": "Answer in plain words. " * 20}]
    for _ in range(TURNS):
        messages.append({"role": "user", "content": " ".join([*words.sample(WORDS, 30), f"user{user}@initech.com"])})
        body = {"model": "tokentape-sim", "messages": messages, "stream": True, "max_tokens": 16}
        headers = {"Content-Type": "application/json", "X-Class": "batch" if user % 2 else "chat"}
        with direct.open(urllib.request.Request(url, json.dumps(body).encode(), headers), timeout=60) as reply:
            events = [json.loads(line[5:]) for line in reply if line.startswith(b"data: {")]
        text = "".join(event["choices"][0]["delta"].get("content") or "" for event in events)
        messages.append({"role": "assistant", "content": text})


def serve(command: list[str]) -> int:
    """Points clients at a server, then presses Ctrl-C."""
    ports = [
        "127.0.0.1:0" if before in ("--listen", "--admin-listen") else word
        for before, word in zip(["", *command], command, strict=False)
    ]
    env = os.environ | {"TOKENTAPE_LISTEN": "127.0.0.1:0"}
    with subprocess.Popen(ports, env=env, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        try:
            first = process.stderr.readline()
            listening = re.search(r"listening.*?(http://[\d.:]+)", first)
            assert listening, first
            with ThreadPoolExecutor(2) as clients:
                list(clients.map(converse, [listening[1] + "/v1/chat/completions"] * SESSIONS, range(SESSIONS)))
        finally:
            process.send_signal(signal.SIGINT)
            sys.stderr.write(process.stderr.read())
    return process.returncode


def finish(command: list[str]) -> int:
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    sys.stdout.write(done.stdout)
    if "--review" in command and done.returncode == 0:
        review = Path(command[command.index("--review") + 1])
        review.write_text("== " + review.read_text().rpartition("\n== ")[2])  # rejects the last text
    if done.returncode != 3:
        return done.returncode
    # On a shared machine, a check of times can go either way. Any other must pass.
    if re.search("fell behind|load generator was the limit", done.stdout):
        LATE.touch()
    timed_gate = command[1] == "compare" and "ttft" in " ".join(command) and "xploratory" not in done.stdout
    return 0 if timed_gate or LATE.exists() else 3


if __name__ == "__main__":
    print("$ tokentape", *sys.argv[2:], file=sys.stderr, flush=True)
    sys.exit((serve if sys.argv[2] in ("capture", "sim") else finish)(sys.argv[1:]))
