"""The manual's pages, and the commands in them."""

import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path

from engines import HERE

CHECKOUT = HERE.parents[1]
DOCS = CHECKOUT / "docs"
PAGES = [CHECKOUT / "README.md", *sorted(DOCS.rglob("*.md"))]

FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.M | re.S)


def fenced(page: Path) -> list[tuple[str, str]]:
    """The language and the text of each code block."""
    return [(language, text) for _, language, text in FENCE.findall(page.read_text())]


def blocks(page: Path) -> list[str]:
    return [text for language, text in fenced(page) if language == "sh"]


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text())


def rewrite(text: str, changes: dict[str, str]) -> str:
    """Replaces words that must all be there, so that a test cannot drift from its page."""
    for old, new in changes.items():
        assert old in text, f"{old!r} is no longer in:\n{text}"
        text = text.replace(old, new)
    return text


@contextlib.contextmanager
def shell(commands: str, folder: Path, env: dict[str, str]) -> Iterator[tuple[subprocess.Popen[bytes], Path]]:
    """Starts a shell that stops at the first failure, and names the file with its output. Nothing outlives it."""
    output = folder.with_name(folder.name + ".output")
    with output.open("wb") as log:
        process = subprocess.Popen(
            ["/bin/bash", "-eo", "pipefail", "-c", commands],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield process, output
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
