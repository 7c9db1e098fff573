"""Completion, by pressing Tab in the real shells."""

import os
import pty
import select
import shutil
import subprocess
import time

import pytest

# How each shell starts without the user's settings, and the ways to load the script.
SHELLS = {
    "bash": (["bash", "--norc", "--noprofile"], 'eval "$(tokentape completion bash)"'),
    "zsh": (["zsh", "-f"], 'autoload compinit; compinit -u -D; eval "$(tokentape completion zsh)"'),
    "zsh-fpath": (
        ["zsh", "-f"],
        "tokentape completion zsh >_tokentape; fpath+=($PWD); autoload compinit; compinit -u -D",
    ),
    "fish": (["fish", "--no-config"], "tokentape completion fish | source"),
}

# What is typed, and what the line is after Tab.
LINES = {
    "tokentape insp": "tokentape inspect",
    "tokentape replay traces --targ": "tokentape replay traces --target",
    "tokentape replay traces --cache wa": "tokentape replay traces --cache warm",
    "tokentape replay traces --cache=wa": "tokentape replay traces --cache=warm",
    "tokentape sanitize --mode r": "tokentape sanitize --mode redact",
    "tokentape inspect mond": "tokentape inspect monday.jsonl",
    "tokentape inspect --json mond": "tokentape inspect --json monday.jsonl",
    "tokentape convert --out=mond": "tokentape convert --out=monday.jsonl",
    "tokentape completion fi": "tokentape completion fish",
    "./tokentape gene": "./tokentape generate",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_commands_flags_choices_and_files(shell, tokentape, tmp_path):
    command, load = SHELLS[shell]
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    (tmp_path / "monday.jsonl").touch()
    (tmp_path / "tokentape").symlink_to(tokentape.binary)
    completed = tmp_path / "completed"
    env = {"PATH": f"{tokentape.folder}:{os.environ['PATH']}", "HOME": str(tmp_path), "TERM": "xterm"}

    keyboard, terminal = pty.openpty()
    with subprocess.Popen(
        [*command, "-i"], cwd=tmp_path, env=env, preexec_fn=lambda: os.login_tty(terminal)
    ) as process:

        def enter(keys):
            """Types a line that writes the file, and waits for that."""
            completed.write_text("")
            os.write(keyboard, f"{keys} >completed\r".encode())
            screen, deadline = b"", time.monotonic() + 60
            while not completed.read_text():
                assert time.monotonic() < deadline, screen.decode()
                if select.select([keyboard], [], [], 0.02)[0]:
                    screen += os.read(keyboard, 65536)
            return completed.read_text().strip()

        try:
            enter(f"{load}; echo loaded")
            # Ctrl-A and Ctrl-E put echo in front of the completed line.
            assert {typed: enter(f"{typed}\t\x01echo \x05") for typed in LINES} == LINES
        finally:
            process.kill()
            os.close(keyboard)
            os.close(terminal)
