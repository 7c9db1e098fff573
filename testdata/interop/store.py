"""A real S3 server on loopback, started through s3.sh."""

import contextlib
import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from engines import HERE, direct
from pyarrow import fs  # type: ignore[import-untyped]

SCRIPT = HERE / "s3.sh"
PORTS = 8
WRITER = ("test-writer", "test-writer-secret")
READER = ("test-reader", "test-reader-secret")


def free_ports() -> int:
    """The first of a row, below those that the system hands out."""
    while True:
        first = random.randrange(20000, 30000)
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            for port in range(first, first + PORTS):
                stack.enter_context(socket.create_server(("127.0.0.1", port)))
            return first


class Store:
    """It keeps its address and its objects through a stop and a start."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.port = folder, free_ports()
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.process: subprocess.Popen[bytes] | None = None
        # pyarrow's client, which checks ours, must not look for a cloud either.
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
        self.files = fs.S3FileSystem(
            access_key=WRITER[0],
            secret_key=WRITER[1],
            endpoint_override=self.endpoint,
            region="us-east-1",
            allow_bucket_creation=True,
        )

    def start(self) -> None:
        log = self.folder / "log"
        with log.open("ab") as out:
            self.process = subprocess.Popen([SCRIPT, "serve", self.folder, str(self.port)], stdout=out, stderr=out)
        deadline = time.monotonic() + 120
        while True:
            try:
                direct.open(self.endpoint + "/healthz", timeout=10).close()
                self.files.create_dir("ready")
                self.write("ready/ready", b"ready" * 1000)
                return
            except OSError:
                assert self.process.poll() is None and time.monotonic() < deadline, log.read_text()[-4000:]
                time.sleep(0.2)

    def kill(self) -> None:
        if self.process:
            self.process.send_signal(signal.SIGKILL)
            self.process.wait()

    def write(self, path: str, content: bytes) -> None:
        with self.files.open_output_stream(path, compression=None) as out:
            out.write(content)

    def environment(self, keys: tuple[str, str] = WRITER) -> dict[str, str]:
        """Static credentials, and nothing else to look them up in."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": keys[0],
            "AWS_SECRET_ACCESS_KEY": keys[1],
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }


@dataclass(frozen=True)
class Bucket:
    store: Store
    name: str

    @property
    def url(self) -> str:
        return f"s3://{self.name}"

    @property
    def endpoint(self) -> str:
        return self.store.endpoint

    @property
    def env(self) -> dict[str, str]:
        return self.store.environment()

    def keys(self, folder: str = "") -> list[str]:
        """Every object below a folder, by its path from there."""
        top = f"{self.name}/{folder}".rstrip("/")
        found = self.store.files.get_file_info(fs.FileSelector(top, recursive=True, allow_not_found=True))
        return sorted(info.path.removeprefix(top + "/") for info in found if info.is_file)

    def read(self, key: str) -> bytes:
        with self.store.files.open_input_stream(f"{self.name}/{key}", compression=None) as source:
            return bytes(source.read())

    def write(self, key: str, content: bytes) -> None:
        self.store.write(f"{self.name}/{key}", content)


@contextlib.contextmanager
def running(folder: Path) -> Iterator[Store]:
    store = Store(folder)
    try:
        store.start()
        # A new server can take over 10 s for the next bucket's first object, which is most of capture's patience.
        store.files.create_dir("second")
        store.write("second/second", b"ready" * 1000)
        yield store
    finally:
        store.kill()
