"""Every command against a real S3 server. pyarrow's client checks what ours wrote."""

import hashlib
import json
import re
import subprocess

import pytest
from store import READER, WRITER
from witness import watch

QUICK = ("--concurrency", "4", "--warmup", "0")
SMALL = ("--requests", "12", "--turns", "3", "--context-tokens", "64", "--max-tokens", "4", "--rate", "50")
RUN_FILES = ["report.html", "report.md", "requests.csv", "requests.parquet", "run.json"]


@pytest.fixture
def ok(tokentape, bucket, tmp_path, monkeypatch):
    """Runs a command that must succeed, leaving nothing in its folder or among the temporary files."""
    here, temporary = tmp_path / "here", tmp_path / "temporary"
    here.mkdir()
    temporary.mkdir()
    monkeypatch.setattr(tokentape, "folder", here)
    tokentape.env |= {"TMPDIR": str(temporary), "TOKENTAPE_KEY": "0123456789abcdef" * 4}

    def run(*args, codes=(0,)):
        done = tokentape(*args)
        assert done.returncode in codes, done.stdout + done.stderr
        assert list(here.iterdir()) == list(temporary.iterdir()) == []
        assert str(temporary) not in done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def trace(ok, bucket):
    ok("generate", *SMALL, "--out", f"{bucket.url}/in/trace.jsonl")
    return f"{bucket.url}/in/trace.jsonl"


def test_the_server_listens_on_loopback_only(store):
    pid = store.process.pid
    sockets = subprocess.check_output(["ls", "-l", f"/proc/{pid}/fd"], text=True)
    own = set(re.findall(r"socket:\[(\d+)\]", sockets))
    addresses = set()
    for table in ("tcp", "tcp6", "udp", "udp6"):
        with open(f"/proc/{pid}/net/{table}") as file:
            addresses |= {row[1].split(":")[0] for row in map(str.split, file) if row[9] in own}
    assert addresses == {"0100007F"}


def test_traces_are_read_and_written(ok, bucket, trace, tmp_path):
    ok("generate", *SMALL, "--out", tmp_path / "local.jsonl")
    assert bucket.read("in/trace.jsonl") == (tmp_path / "local.jsonl").read_bytes()

    odd = "a folder/50% + ü?#.parquet"
    ok("convert", trace, "--out", f"{bucket.url}/{odd}")
    ok("convert", f"{bucket.url}/a folder/", "--out", f"{bucket.url}/back.jsonl")
    assert bucket.read("back.jsonl") == bucket.read("in/trace.jsonl")
    assert ok("inspect", bucket.url, "--json").stdout == ok("inspect", tmp_path / "local.jsonl", "--json").stdout

    ok("convert", trace, "--to", "mooncake", "--out", f"{bucket.url}/out/mooncake.jsonl")
    assert len(bucket.read("out/mooncake.jsonl").splitlines()) == 12
    ok("sanitize", trace, "--mode", "shape", "--share", "--out", f"{bucket.url}/out/shared.jsonl.zst")
    manifest = json.loads(bucket.read("out/shared.jsonl.zst.manifest.json"))
    assert manifest["content_hash"] == "sha256:" + hashlib.sha256(bucket.read("out/shared.jsonl.zst")).hexdigest()

    (tmp_path / "prompt").write_text("Tell me about herons.")
    ok("generate", "--requests", "3", "--prompt-file", tmp_path / "prompt", "--out", f"{bucket.url}/raw.jsonl")
    ok("sanitize", f"{bucket.url}/raw.jsonl", "--mode", "redact", "--out", f"{bucket.url}/out/text.jsonl")
    ok("audit", f"{bucket.url}/out/text.jsonl", "--review", f"{bucket.url}/out/review.txt")
    assert b"herons" in bucket.read("out/review.txt")
    ok("corpus", f"{bucket.url}/out/text.jsonl", "--size", "1", "--out", f"{bucket.url}/out/corpus.jsonl")
    assert b"herons" in bucket.read("out/corpus.jsonl")
    assert bucket.keys("out") == [
        *("corpus.jsonl", "corpus.jsonl.manifest.json", "mooncake.jsonl", "review.txt"),
        *("shared.jsonl.zst", "shared.jsonl.zst.manifest.json", "text.jsonl"),
    ]


@pytest.mark.timed
def test_runs_are_written_compared_and_copied(ok, bucket, trace, simulator, tmp_path):
    (tmp_path / "server.log").write_text("up")
    base, new = f"{bucket.url}/runs/base", f"{bucket.url}/runs/new"
    done = ok("replay", trace, "--target", simulator, *QUICK, "--out", base, "--attach", tmp_path / "server.log")
    assert f"Results are in {base}" in done.stdout
    assert bucket.keys("runs/base") == ["attachments/server.log", *RUN_FILES]
    record = json.loads(bucket.read("runs/base/run.json"))
    assert (record["summary"]["completed"], record["contract"]["output"]["dir"]) == (12, base)

    ok("report", f"{base}/run.json", "--out", tmp_path / "copy")
    assert (tmp_path / "copy/requests.csv").read_bytes() == bucket.read("runs/base/requests.csv")
    ok("report", tmp_path / "copy", "--out", new + "/")
    assert bucket.keys("runs/new") == bucket.keys("runs/base")
    bucket.write("runs/new/report.md", b"stale")
    ok("report", new)
    assert bucket.read("runs/new/report.md").startswith(b"# ")
    ok("report", new, "--vllm-bench", f"{bucket.url}/bench.json")
    assert json.loads(bucket.read("bench.json"))["completed"] == 12

    ok("replay", trace, "--target", simulator, *QUICK, "--out", new, "--force")
    done = ok("compare", base, new, "--markdown", f"{bucket.url}/compare.md", "--json")
    assert json.loads(done.stdout)["verdict"] == "pass"
    assert f"//{bucket.name}/runs/base".encode() in bucket.read("compare.md")
    assert f"{bucket.url}/in is not a run directory" in ok("report", f"{bucket.url}/in", codes=[1]).stderr


def test_the_demo_and_a_comparison_with_its_recording(ok, bucket):
    ok("demo", "--out", f"{bucket.url}/demo", codes=(0, 3))  # a busy machine can make it late
    assert bucket.keys("demo") == [*RUN_FILES, "trace.jsonl.zst", "trace.parquet"]
    done = ok("compare", f"{bucket.url}/demo/trace.parquet", f"{bucket.url}/demo", "--json", codes=(0, 3))
    assert json.loads(done.stdout)["verdict"]
    assert "--force" in ok("demo", "--out", f"{bucket.url}/demo", codes=[1]).stderr


@pytest.mark.timed
def test_a_search_and_a_run_replace_each_other_only_by_force(ok, bucket, trace, simulator):
    out = f"{bucket.url}/out"
    search = ("capacity", trace, "--target", simulator, "--slo", "e2e.p50<60s", "--by", "concurrency", "--out", out)
    replay = ("replay", trace, "--target", simulator, *QUICK, "--out", out)

    def found(*steps):
        return ["capacity.json", *RUN_FILES[:2], *(f"steps/{step}/{name}" for step in steps for name in RUN_FILES)]

    ok(*search, "--steps", "2,4")
    assert bucket.keys("out") == found("01", "02", "baseline")
    assert "4 open requests" in ok("report", out).stdout
    ok(*search, "--steps", "2", "--force")
    assert bucket.keys("out") == found("01", "baseline")
    assert "already holds a run" in ok(*replay, codes=[1]).stderr
    ok(*replay, "--force")
    assert bucket.keys("out") == RUN_FILES
    assert "already holds a run" in ok(*search, codes=[1]).stderr
    ok(*search, "--steps", "2", "--force")
    assert bucket.keys("out") == found("01", "baseline")

    before = bucket.read("in/trace.jsonl")
    assert "--force" in ok("generate", "--out", trace, codes=[1]).stderr
    assert bucket.read("in/trace.jsonl") == before
    ok("generate", "--out", trace, "--force")
    assert bucket.read("in/trace.jsonl") != before


@pytest.mark.parametrize(
    "keys, says",
    [
        (READER, "AccessDenied"),
        ((WRITER[0], "a-wrong-secret"), "check the secret key"),
        (("a-wrong-key", WRITER[1]), "check the access key"),
        (("", ""), "no credentials"),
    ],
)
def test_no_load_is_sent_if_the_results_could_not_be_saved(ok, tokentape, bucket, simulator, tmp_path, keys, says):
    ok("generate", *SMALL, "--out", tmp_path / "trace.jsonl")
    tokentape.env |= bucket.store.environment(keys)
    with watch(simulator) as witness:
        for command in (["replay"], ["capacity", "--slo", "e2e.p50<1s"]):
            done = ok(*command, tmp_path / "trace.jsonl", "--target", witness.url, "--out", bucket.url, codes=[1])
            assert says in done.stderr and not any(key and key in done.stderr for key in keys)
    assert witness.exchanges == bucket.keys() == []


def test_a_reader_needs_no_right_to_write_and_is_told_what_is_missing(ok, tokentape, bucket, trace):
    tokentape.env |= bucket.store.environment(READER)
    ok("inspect", trace)
    assert "does not exist" in ok("inspect", f"{bucket.url}/in/trace", codes=[1]).stderr
    assert "NoSuchBucket" in ok("inspect", "s3://no-such-bucket/trace.jsonl", codes=[1]).stderr
