"""Several vLLMs, and vLLM's router before them."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from engines import Engine, free_port, launch


@contextlib.contextmanager
def replicas(folder: Path, *blocks: int) -> Iterator[list[Engine]]:
    """Servers with caches of these sizes. Kept for the whole session, they would take too much memory."""
    with contextlib.ExitStack() as stack:
        # The router gets its token ids from /render. Refused there, cache_aware silently routes by load alone.
        common = ["--enable-scale-out", "--max-model-len", "1024"]
        flags = [[*common, "--num-gpu-blocks-override", str(count)] for count in blocks]
        started = [stack.enter_context(launch(f"replica-{n}", "vllm", folder, f)) for n, f in enumerate(flags)]
        yield [server.ready() for server in started]


@contextlib.contextmanager
def router(folder: Path, policy: str, urls: Sequence[str]) -> Iterator[Engine]:
    flags = ["--policy", policy, "--prometheus-port", str(free_port()), "--worker-urls", *urls]
    with launch("router", "router", folder, flags) as started:
        yield started.ready()
