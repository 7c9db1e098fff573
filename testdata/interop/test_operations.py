"""The admin port and the dashboard against a real Prometheus. Install it first with prometheus.sh."""

import contextlib
import json
import math
import re
import socket
import subprocess
import time
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("prometheus.sh")
DASHBOARD = json.loads((Path(__file__).parents[2] / "docs" / "grafana-dashboard.json").read_text())
VARIABLES = {"$__rate_interval": "1m", "$__range": "1m", "$job": ".*", "$instance": ".*"}
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url, body=None):
    request = urllib.request.Request(url, body and json.dumps(body).encode(), {"Content-Type": "application/json"})
    with HTTP.open(request, timeout=30) as reply:
        return reply.read()


def until(find, what):
    deadline = time.monotonic() + 60
    while not (found := find()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return found


@contextlib.contextmanager
def running(command, log, announcement):
    """Yields the address that a server announces in its log."""
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            yield until(lambda: re.search(announcement, log.read_text()), log)[1]
        finally:
            server.kill()


class Prometheus:
    def __init__(self, url):
        self.url = url

    def __call__(self, query):
        """Returns each series' value by its labels."""
        for name, value in VARIABLES.items():
            query = query.replace(name, value)
        reply = json.loads(fetch(f"{self.url}/api/v1/query?{urllib.parse.urlencode({'query': query})}"))
        return {",".join(series["metric"].values()): float(series["value"][1]) for series in reply["data"]["result"]}


@pytest.fixture
def watched(tokentape, tmp_path):
    """Yields a proxy in front of the simulator, and a Prometheus that has scraped its admin port."""
    if subprocess.run([SCRIPT, "installed"]).returncode:
        pytest.fail(f"run: {SCRIPT} install")
    with contextlib.ExitStack() as stack:
        simulator = [tokentape.binary, "sim", "--listen", "127.0.0.1:0", "--model", "m", "--speed", "20x"]
        upstream = stack.enter_context(running(simulator, tmp_path / "sim.log", r"listening on (\S+)\n"))
        capture = stack.enter_context(tokentape.capture(upstream, "--admin-listen", "127.0.0.1:0"))
        admin = until(lambda: re.search(r"admin on http://(\S+)\n", capture.log.read_text()), "the admin port")[1]

        job = {"job_name": "tokentape", "scrape_interval": "250ms", "static_configs": [{"targets": [admin]}]}
        (tmp_path / "config.yml").write_text(json.dumps({"scrape_configs": [job]}))
        with socket.create_server(("127.0.0.1", 0)) as free:  # it does not say which port 0 became
            address = f"127.0.0.1:{free.getsockname()[1]}"
        flags = [f"--config.file={tmp_path}/config.yml", f"--storage.tsdb.path={tmp_path}/data"]
        command = [SCRIPT, "serve", *flags, f"--web.listen-address={address}"]
        stack.enter_context(running(command, tmp_path / "prometheus.log", "(ready to receive web requests)"))
        prometheus = Prometheus(f"http://{address}")
        until(lambda: prometheus("up == 1"), "the first scrape")
        yield capture.url, prometheus


def test_every_query_of_the_dashboard_has_data_and_the_counts_are_the_servers(watched, figure):
    proxy, prometheus = watched
    usages = []
    for _ in range(4):  # over several scrapes, so that every rate has a rise to see
        request = {"model": "m", "messages": [{"role": "user", "content": "one two three " * 50}], "max_tokens": 4}
        stream = fetch(f"{proxy}/v1/chat/completions", request | {"stream": True})
        assert stream.endswith(b"data: [DONE]\n\n")
        usages.append(json.loads(fetch(f"{proxy}/v1/chat/completions", request))["usage"])
        until(lambda: prometheus(f"tokentape_records_written_total == {2 * len(usages)}"), "the records")

    panels = {panel["title"]: [prometheus(t["expr"]) for t in panel["targets"]] for panel in DASHBOARD["panels"]}
    for title, results in panels.items():
        assert all(values and all(map(math.isfinite, values.values())) for values in results), (title, results)
    figure(f"{sum(map(len, panels.values()))} queries in {len(panels)} panels returned data")

    prompt, cached = usages[-1]["prompt_tokens"], usages[-1]["prompt_tokens_details"]["cached_tokens"]
    tokens = prometheus("sum by (kind) (tokentape_tokens_total)")
    assert (tokens["prompt"], tokens["cached"]) == (8 * prompt, 7 * cached)  # the first was cold
    assert tokens["output"] == 2 * sum(usage["completion_tokens"] for usage in usages)
    assert panels["Cache hit rate"][0][""] == pytest.approx(cached / prompt, abs=0.05)
    assert panels["Recording state"] == [{"recording": 1, "paused": 0, "ended": 0}]
    assert panels["Records dropped"] == [{"": 0}]
    assert [api for api, rate in panels["Requests by API"][0].items() if rate] == ["chat"]
