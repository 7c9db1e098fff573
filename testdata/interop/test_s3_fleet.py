"""Capture and a sharded replay against a real S3 server, and the manual's queries in DuckDB."""

import contextlib
import json
import re
import shlex
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.request import Request

import pytest
from engines import HERE, MODEL, direct
from store import SCRIPT, WRITER

STORAGE = (HERE.parents[1] / "docs/storage.md").read_text()
FLEET = (HERE.parents[1] / "docs/fleet.md").read_text()
SETUP, *QUERIES = re.findall(r"```sql\n(.*?)```", STORAGE, re.DOTALL)


def until(find, what):
    deadline = time.monotonic() + 90
    while not (found := find()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


class Proxy:
    def __init__(self, process, log):
        self.process, self.log = process, log
        self.url, self.admin = until(lambda: re.search(r"on (\S+)\nadmin on (\S+)\n", log.read_text()), "it").groups()
        self.usage = []

    def metric(self, name):
        with direct.open(self.admin + "/metrics") as page:
            return float(re.search(rf"^tokentape_{name} (\S+)$", page.read().decode(), re.MULTILINE)[1])

    def chat(self, count, pause=0.05):
        for _ in range(count):
            messages = [{"role": "user", "content": "word " * 100 + str(len(self.usage))}]
            body = {"model": MODEL, "messages": messages, "max_tokens": 3, "stream": True}
            body["stream_options"] = {"include_usage": True}
            headers = {"Content-Type": "application/json"}
            with direct.open(Request(self.url + "/v1/chat/completions", json.dumps(body).encode(), headers)) as reply:
                *_, last, done = reply.read().decode().strip().split("\n\n")
            assert done == "data: [DONE]"
            self.usage.append(json.loads(last.removeprefix("data: "))["usage"])
            time.sleep(pause)

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)


@pytest.fixture
def capture(tokentape, bucket, simulator, tmp_path):
    """Starts a proxy as the manual does. All share one spool."""
    (command,) = re.findall(r"^tokentape (capture .*s3://.*)$", STORAGE, re.MULTILINE)
    ours = {
        "http://127.0.0.1:8000": simulator,
        "s3://llm-traces/prod": f"{bucket.url}/prod",
        "/var/spool/tokentape": str(tmp_path / "spool"),
        "5m": "300ms",
    }
    args = [ours.get(word, word) for word in command.split()]
    args += ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]
    with contextlib.ExitStack() as stack:

        def start(name):
            log, env = tmp_path / f"{name}.log", tokentape.env | {"TOKENTAPE_KEY": "0123456789abcdef" * 4}
            with log.open("wb") as out:
                process = subprocess.Popen([tokentape.binary, *args, "--source", name], env=env, stderr=out)
            stack.enter_context(process)
            stack.callback(process.kill)
            return Proxy(process, log)

        yield start
    for log in tmp_path.glob("*.log"):
        assert not any(key in log.read_text() for key in WRITER)


def duckdb(bucket, tokentape, query):
    setup = SETUP.replace("minio.internal:9000", bucket.endpoint.removeprefix("http://"))
    setup = setup.replace("USE_SSL true", "USE_SSL false").replace("s3://llm-traces", bucket.url)
    script = f".output /dev/null\n{setup}\n.output\n{query}"
    done = subprocess.run(
        [SCRIPT, "duckdb", "-json", "-bail"], input=script, env=tokentape.env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_capture_loses_nothing_to_outages_and_restarts(capture, bucket, tokentape, tmp_path, figure):
    def spooled():
        return [path for path in (tmp_path / "spool").rglob("*") if path.is_file()]

    @contextlib.contextmanager
    def outage():
        bucket.store.kill()
        try:
            yield
        finally:
            bucket.store.start()

    first = capture("first")
    first.chat(20)
    until(lambda: first.metric("uploads_total"), "an upload")
    with ThreadPoolExecutor() as pool:
        traffic = pool.submit(first.chat, 100)
        with outage():
            until(lambda: first.metric("upload_failures_total") and first.metric("upload_backlog_files") > 5, "files")
            assert first.metric("upload_backlog_bytes") > 0 < first.metric("upload_backlog_age_seconds")
        traffic.result()
    until(lambda: "uploads have caught up" in first.log.read_text() and not spooled(), "the backlog to go")
    assert re.search(r"cannot upload.* files=\d+ bytes=\d+", first.log.read_text())

    with outage():
        first.chat(10)
        until(lambda: first.metric("records_written_total") == len(first.usage), "a flush")
        first.process.kill()
        second = capture("second")
        second.chat(10)
        assert second.stop() == 1 and "the next start uploads them" in second.log.read_text()
        left = len(spooled())
    third = capture("third")
    third.chat(10)
    assert third.stop() == 0 and left > 0 and spooled() == []

    sent = {"first": 130, "second": 10, "third": 10}
    keys = bucket.keys("prod")
    assert all(re.fullmatch(r"date=(\d+)-(\d+)-(\d+)/\1\2\3T[^.]+\.(jsonl\.zst|parquet)", key) for key in keys)
    assert 2 * len({key.split(".")[0] for key in keys}) == len(keys)
    in_jsonl = json.loads(tokentape("inspect", f"{bucket.url}/prod", "--json").stdout)
    assert (in_jsonl["sources"], in_jsonl["dropped"]) == (sent, 0)
    in_parquet = duckdb(bucket, tokentape, "SELECT source, count(*) AS n FROM requests GROUP BY source;")
    assert {row["source"]: row["n"] for row in in_parquet} == sent
    figure(f"150 requests in {len(keys)} objects; {left} files waited for a restart")


def test_the_manuals_queries_give_what_the_clients_saw(capture, bucket, tokentape):
    proxies = {"a": capture("a"), "b": capture("b")}
    for count, proxy in zip((3, 5), proxies.values(), strict=True):
        proxy.chat(count, pause=0)
    with pytest.raises(OSError, match="400"):
        direct.open(Request(proxies["a"].url + "/v1/chat/completions", b"{}", {"Content-Type": "application/json"}))
    assert [proxy.stop() for proxy in proxies.values()] == [0, 0]

    minutes, days, replicas = (duckdb(bucket, tokentape, query) for query in QUERIES)
    tokens = sum(usage["total_tokens"] for proxy in proxies.values() for usage in proxy.usage)
    assert [sum(int(row[name] or 0) for row in minutes) for name in ("requests", "tokens")] == [9, tokens]
    assert sum(row["requests"] * row["failed_share"] for row in days) == pytest.approx(1)
    assert all(row["ttft_p95_ms"] > 0 for row in days if row["model"] == MODEL)
    assert {row["date"] for row in days} == {key[5:15] for key in bucket.keys("prod")}
    assert {row["source"]: row["cached_share"] for row in replicas} == {
        name: pytest.approx(
            sum(usage["prompt_tokens_details"]["cached_tokens"] for usage in proxy.usage)
            / sum(usage["prompt_tokens"] for usage in proxy.usage)
        )
        for name, proxy in proxies.items()
    }


@pytest.mark.timed
def test_the_manuals_shards_share_only_a_bucket(bucket, tokentape, simulator):
    script = re.search(r"```sh\n(.*?)```", FLEET, re.DOTALL)[1].replace("\\\n", "")
    for theirs, ours in {"s3://llm-traces": bucket.url, "http://vllm:8000": simulator, "+2m": "+8s"}.items():
        script = script.replace(theirs, ours)
    prepare, first, merge = (shlex.split(line, comments=True)[1:] for line in script.splitlines())
    trace, plan, shards = prepare[1], first[2], merge[1]
    small = ("--requests", "18", "--turns", "3", "--context-tokens", "64", "--max-tokens", "4", "--rate", "20")
    assert tokentape("generate", *small, "--out", trace).returncode == 0
    assert tokentape(*prepare).returncode == 0

    def shard(index):
        return tokentape(*(re.sub(r"^0(?=/3)|(?<=/)0$", str(index), word) for word in first))

    with ThreadPoolExecutor() as pool:
        assert {done.returncode for done in pool.map(shard, range(3))} <= {0, 3}
    done = tokentape(*merge, "--json")
    record = json.loads(bucket.read("run/merged/run.json"))
    assert json.loads(done.stdout) == record
    # A busy machine can make a generator late.
    assert [why for why in record["invalid_reasons"] if "fell behind" not in why] == []
    assert (record["summary"]["completed"], record["contract"]["output"]["shards"]) == (18, 3)

    assert "already holds a run" in shard(0).stderr
    assert "--force" in tokentape(*prepare).stderr
    done = tokentape("report", f"{shards}/0", f"{shards}/1", f"{shards}/9", "--out", f"{bucket.url}/short")
    assert done.returncode == 3 and "shard 2/3 is missing" in done.stderr
    assert f"{shards}/9 is not a run directory" in bucket.read("short/run.json").decode()
    done = tokentape("replay", "--plan", plan + "x", "--shard", "0/3")
    assert done.returncode == 1 and "does not exist" in done.stderr
