"""Real inference servers on loopback, started through servers.sh."""

import contextlib
import os
import signal
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
START_LIMIT_S = 600

# Loopback traffic must not follow an HTTP_PROXY variable.
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Engine:
    kind: str  # a verb of servers.sh
    url: str
    process: subprocess.Popen[bytes] | None = None
    log: Path | None = None

    @property
    def block(self) -> int:
        """Tokens in a cache block. llama.cpp and SGLang match to the token."""
        return 32 if self.kind in ("vllm", "vision") else 1

    @property
    def long_prompt(self) -> int:
        """Tokens in 16 blocks, taking the usual block of 16 where there are none."""
        return 16 * max(self.block, 16)

    def most_cached(self, prompt_tokens: int) -> int:
        """The last token is always computed again, and only whole blocks match."""
        return (prompt_tokens - 1) // self.block * self.block

    def running(self) -> float:
        """How many requests the server is working on."""
        return self.metric("vllm:num_requests_running" if self.kind == "vllm" else "llamacpp:requests_processing")

    def metric(self, name: str) -> float:
        with direct.open(self.url + "/metrics", timeout=60) as reply:
            lines = reply.read().decode().splitlines()
        (value,) = (line.split()[-1] for line in lines if line.startswith(name))
        return float(value)

    def ready(self) -> "Engine":
        deadline = time.monotonic() + START_LIMIT_S
        while time.monotonic() < deadline and (self.process is None or self.process.poll() is None):
            try:
                direct.open(self.url + "/health", timeout=60).close()
                return self
            except OSError:
                if self.process is None:
                    raise
                time.sleep(0.2)
        tail = self.log.read_text(errors="replace")[-4000:] if self.log else ""
        raise RuntimeError(f"{self.kind} did not start:\n{tail}")


def installed(part: str) -> bool:
    """Whether servers.sh has one of the parts that it installs only when asked."""
    return subprocess.run([HERE / "servers.sh", "installed", part]).returncode == 0


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def launch(name: str, kind: str, folder: Path, flags: Sequence[str] = ()) -> Iterator[Engine]:
    """Start a server without waiting for it, unless a variable names a running one."""
    if url := os.environ.get(f"TOKENTAPE_{name.upper().replace('-', '_')}_URL"):
        yield Engine(kind, url.rstrip("/"))
        return
    port = free_port()
    log = folder / f"{kind}-{port}.log"
    # Several run at once, and each takes all its cache's memory. Only the plain one needs much.
    env = os.environ | ({} if name == "vllm" else {"VLLM_CPU_KVCACHE_SPACE": "1"})
    with log.open("wb") as out:
        process = subprocess.Popen(
            [HERE / "servers.sh", kind, str(port), *flags], stdout=out, stderr=out, env=env, start_new_session=True
        )
    try:
        yield Engine(kind, f"http://127.0.0.1:{port}", process, log)
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(30)
        # vLLM's engine is a second process, in the same group.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
