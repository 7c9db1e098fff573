"""Builds tokentape, owns the servers, and prints the figures that the tests measure."""

import contextlib
import os
import signal
import subprocess
import uuid
from pathlib import Path

import pytest

pytest.register_assert_rewrite("product")

from engines import HERE, MODEL, launch  # noqa: E402
from product import Tokentape  # noqa: E402
from store import SCRIPT, Bucket, running  # noqa: E402

# A test that takes `engine` runs on the first two, unless it names its own.
SERVERS = {
    "llama": ("llama", []),
    "vllm": ("vllm", []),
    "llama-no-ram": ("llama", ["--cache-ram", "0"]),
    "llama-key": ("llama", ["--api-key", "right-key"]),
    "llama-tools": ("llama", ["--chat-template-file", str(HERE / "tools.jinja"), "--reasoning", "off"]),
    "vllm-tools": ("vllm", ["--chat-template", str(HERE / "tools.jinja")]),
    "vllm-fields": ("vllm", ["--chat-template", str(HERE / "fields.jinja")]),
    "vllm-small": ("vllm", ["--num-gpu-blocks-override", "100", "--max-model-len", "1024"]),
    "vllm-embedder": ("embedder", []),
    "vllm-reranker": ("reranker", []),
}


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="use larger workloads, and run the slow variants too")


def pytest_configure(config):
    # As an interrupt, a termination still stops the servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    config.addinivalue_line("markers", "on(*servers, full=[]): the servers to run on, and those that --full adds")
    config.addinivalue_line("markers", "timed: a pause of the machine can fail it, so it gets a second try")
    config.option.reportchars += "R"
    # The SDK deprecates text completions, which both servers still serve.
    config.addinivalue_line("filterwarnings", "ignore:deprecated$:DeprecationWarning")


def pytest_generate_tests(metafunc):
    if "engine" in metafunc.fixturenames:
        on = metafunc.definition.get_closest_marker("on") or pytest.mark.on("llama", "vllm").mark
        more = on.kwargs.get("full", []) if metafunc.config.getoption("full") else []
        engines = [*on.args, *more] or [pytest.param("", marks=pytest.mark.skip("needs --full"))]
        metafunc.parametrize("engine", engines, indirect=True)


def server_of(item):
    return item.callspec.params.get("engine", "") if hasattr(item, "callspec") else ""


def pytest_collection_modifyitems(items):
    """vLLM's tests come last, so that it starts while the others run."""
    items.sort(key=lambda item: server_of(item).startswith("vllm"))
    for item in items:
        if item.get_closest_marker("timed"):
            item.add_marker(pytest.mark.flaky(reruns=1))


@pytest.fixture(scope="session")
def servers(request, tmp_path_factory):
    """Returns a server by name, starting it on first use."""
    folder, started = tmp_path_factory.mktemp("servers"), {}
    with contextlib.ExitStack() as stack:

        def start(name):
            if name not in started:
                kind, flags = SERVERS[name]
                started[name] = stack.enter_context(launch(name, kind, folder, flags))
            return started[name]

        for name in sorted({server_of(item) for item in request.session.items}):
            if name.startswith("vllm"):
                start(name)
        yield start


@pytest.fixture
def engine(request, servers):
    return servers(request.param).ready()


@pytest.fixture(scope="session")
def tokentape(tmp_path_factory):
    return Tokentape(tmp_path_factory.mktemp("tokentape"))


@pytest.fixture(scope="module")
def simulator(tokentape):
    flags = ["--listen", "127.0.0.1:0", "--model", MODEL, "--speed", "10x"]
    with subprocess.Popen([tokentape.binary, "sim", *flags], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process.stderr.readline().split()[-1]
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    if subprocess.run([SCRIPT, "installed"]).returncode:
        pytest.fail(f"run: {SCRIPT} install")
    with running(tmp_path_factory.mktemp("store")) as started:
        yield started


@pytest.fixture
def bucket(store, tokentape, monkeypatch):
    """A new bucket, with its url, endpoint and env. `tokentape` has that environment."""
    made = Bucket(store, "test-" + uuid.uuid4().hex[:12])
    store.files.create_dir(made.name)
    monkeypatch.setattr(tokentape, "env", tokentape.env | made.env)
    return made


@pytest.fixture(scope="session")
def presidio(tmp_path_factory):
    script = HERE / "presidio.sh"
    if subprocess.run([script, "installed"]).returncode:
        pytest.fail(f"run: {script} install")
    path = tmp_path_factory.mktemp("presidio") / "log"
    with path.open("w") as log, subprocess.Popen([script, "serve", "0"], stdout=subprocess.PIPE, stderr=log) as server:
        try:
            url = server.stdout.readline().decode().strip()
            assert url, path.read_text()
            yield url
        finally:
            server.terminate()


@pytest.fixture(scope="session")
def full(request):
    return request.config.getoption("full")


@pytest.fixture(scope="session")
def taubench():
    folder, name = os.environ.get("TOKENTAPE_TEST_DATA"), "taubench_airline_gpt4o_first50.json"
    if not folder:
        pytest.skip(f"set TOKENTAPE_TEST_DATA to the absolute path of a folder that holds {name}")
    return Path(folder, name)


@pytest.fixture
def figure(request):
    """Notes a line for the end of the report."""
    return lambda line: request.node.user_properties.append(("figure", line))


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.getreports("passed") + terminalreporter.getreports("failed")
    terminalreporter.section("figures")
    for report in sorted(reports, key=lambda report: report.nodeid):
        if report.user_properties:
            terminalreporter.line(report.nodeid)
        for _, line in report.user_properties:
            terminalreporter.line("    " + line)
