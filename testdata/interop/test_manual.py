"""The manual is true: its commands run, and its links lead somewhere."""

import re
import shutil
import subprocess
import sys

import duckdb
import pytest
from engines import HERE
from manual import CHECKOUT, DOCS, PAGES, blocks, fenced, prose, shell

# A shell block is run here, unless it holds a text that another file runs, or one that is exempt for a reason.
ELSEWHERE = {
    "kubectl ": "test_kubernetes.py",
    "--prepare s3://": "test_s3_fleet.py",
    "go install ./cmd/tokentape": "test_release.py",
    "go run ./internal/tools/release": "test_release.py",
    "sha256sum --check": "test_release.py",
}
EXEMPT = {
    "go mod edit": "needs a module; the Go suite builds one against the checkout in the same way",
    "docker build": "needs a container engine; test_release.py runs the Dockerfile's own commands",
    "go run ./internal/tools/bench": "installs a system package, and needs two idle cores for many minutes",
}
# A block of nothing but these is exempt too: it starts the project's own tests, which CI runs anyway.
MEASURES = re.compile(r"(\w+=\S+ )*(go test |testdata/interop/\w+\.sh )")

# A block finds no other program, so one that needs more fails until it is listed above.
PROGRAMS = ["date", "find", "jq", "openssl", "sort", "uniq", "zstd"]
NOT_COMMANDS = {"", "go", "ini", "json", "sql", "text", "yaml"}


def name(page):
    return str(page.relative_to(CHECKOUT))


def commands(block):
    lines = block.replace("\\\n", "").replace("&&", "\n").splitlines()
    return [line.strip() for line in lines if line.strip() and not line.startswith("#")]


def measures(block):
    return all(MEASURES.match(command) for command in commands(block))


def runnable(page):
    return [b for b in blocks(page) if not measures(b) and not any(text in b for text in ELSEWHERE | EXEMPT)]


class Desk:
    """A folder and a shell, with a simulator for vLLM and reader.py at the keyboard."""

    def __init__(self, folder, binary, server):
        self.folder, self.places = folder / "desk", {"http://127.0.0.1:8000": server}
        self.folder.mkdir()
        (folder / "bin").mkdir()
        for program in PROGRAMS:
            assert shutil.which(program), f"install {program}"
            (folder / "bin" / program).symlink_to(shutil.which(program))
        (folder / "bin/tokentape").symlink_to(binary)  # for a sweep to start
        self.env = {"PATH": str(folder / "bin"), "HOME": str(folder), "TMPDIR": str(folder)}
        self.functions = (
            f'tokentape() {{ "{sys.executable}" -B "{HERE}/reader.py" "{binary}" "$@"; }}\n'
            'vllm() { test "$1" = serve; }\n'
        )

    def local(self, found):
        assert found[0] in self.places, f"no test server stands for {found[0]}"
        return self.places[found[0]]

    def run(self, block):
        block = re.sub(r"\w+://[\w.:-]+", self.local, block)
        block = re.sub(r"(?<=[ =])/(?=\w)", "./", block)
        with shell(self.functions + block, self.folder, self.env) as (process, output):
            assert process.wait(300) == 0, output.read_text()
        return output.read_text()


@pytest.fixture
def desk(tokentape, tmp_path):
    # With few seats, a search for capacity soon finds a load that fails.
    command = [tokentape.binary, "sim", "--listen=127.0.0.1:0", "--max-num-seqs=2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as simulator:
        try:
            yield Desk(tmp_path, tokentape.binary, simulator.stderr.readline().split()[-1])
        finally:
            simulator.terminate()


def provide(desk, page, request):
    """Whatever the page takes its reader to have."""
    text = "".join(runnable(page))
    buckets = re.findall(r"s3://[\w.-]+", text)
    if buckets:
        bucket = request.getfixturevalue("bucket")
        desk.env |= bucket.env
        desk.places |= dict.fromkeys(buckets, bucket.url)
    if "--presidio" in text:
        desk.places["http://127.0.0.1:5002"] = request.getfixturevalue("presidio")
    if "rules.txt" in text:
        (rules,) = [block for language, block in fenced(DOCS / "redaction.md") if language == "ini"]
        (desk.folder / "rules.txt").write_text(rules)
    if "scenario.yaml" in text:
        (scenario,) = [block for language, block in fenced(DOCS / "scenarios.md") if language == "yaml"]
        (desk.folder / "scenario.yaml").write_text(scenario)
    if "search.key" in text:
        (desk.folder / "search.key").write_text("sk-made-up\n")
    if "--demand 10x" in text:
        desk.env["READER_SESSIONS"] = "16"  # fewer are too few timings to fit to
    if "answers>" in text:
        desk.env["READER_SESSIONS"] = "32"  # fewer cannot show that under 5% changed
    if "conversation_trace.jsonl" in text:
        shutil.copy(CHECKOUT / "testdata/import/mooncake.jsonl", desk.folder / "conversation_trace.jsonl")
    if "gateway_log.csv" in text:
        shutil.copy(CHECKOUT / "testdata/import/gateway_log.csv", desk.folder)
    if re.search(r"(?<![\w/-])traces\b|scenario.yaml", text) and not re.search(r"tokentape capture(?!.*--out)", text):
        desk.run("tokentape capture --upstream http://127.0.0.1:8000 --class-header X-Class")


@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page)], ids=name)
def test_a_pages_commands_run_in_order(page, desk, request):
    provide(desk, page, request)
    for block in runnable(page):
        print(desk.run(block))


def test_the_query_of_the_format_page_counts_a_capture(desk, monkeypatch):
    desk.run("tokentape capture --upstream http://127.0.0.1:8000")
    monkeypatch.chdir(desk.folder)
    (query,) = [block for language, block in fenced(DOCS / "format.md") if language == "sql"]
    minutes = duckdb.sql(query).to_arrow_table()
    assert sum(minutes["requests"].to_pylist()) == 24 and 0.3 < max(minutes["cached_share"].to_pylist()) < 1


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        ("tokentape generate --out t.jsonl --no-such-flag\ntokentape --version", "unknown flag"),
        ("tokentape inspect missing | sort", "missing"),
        ("helm install tokentape", "command not found"),
        ("tokentape replay traces --target http://elsewhere.invalid", "no test server stands for"),
        (
            "tokentape generate --out t.jsonl --requests 2 --max-tokens 4 --rate 100\n"
            "tokentape replay t.jsonl --target http://127.0.0.1:8000 --rate inf --slo 'tpot.p50<1ms'",
            "missed",
        ),
    ],
    ids=["flag", "pipe", "program", "host", "check"],
)
def test_a_block_that_is_wrong_fails(block, complaint, desk):
    with pytest.raises(AssertionError, match=complaint):
        desk.run(block)


def test_no_command_hides_from_these_tests():
    for page in PAGES:
        assert page.read_text().count("```") == 2 * len(fenced(page)), f"{name(page)} has a fence that is not seen"
        for language, block in fenced(page):
            assert language == "sh" or language in NOT_COMMANDS, f"{name(page)}: mark a shell block as sh"
            if language != "sh" and page.name != "commands.md":
                assert not re.search(r"^\W*tokentape \w", block, re.M), f"{name(page)}: mark a shell block as sh"
    for text, reason in (ELSEWHERE | EXEMPT).items():
        pages = [page for page in PAGES if text in "".join(blocks(page))]
        assert pages, f"no block has {text!r} any more"
        for page in pages if text in ELSEWHERE else []:
            assert f'{page.name}")' in (HERE / reason).read_text(), f"{reason} does not read {name(page)}"


def test_the_measurements_name_tests_that_exist():
    for page in PAGES:
        quoted = re.findall(r"`((?:go test|\S*servers\.sh pytest) [^`]+)`", prose(page))
        for command in quoted + [c for block in blocks(page) if measures(block) for c in commands(block)]:
            where = f"{name(page)}: {command}"
            packages = [CHECKOUT / p.removesuffix("...") for p in re.findall(r" \./(\S+)", command)]
            scripts = [HERE / s for s in re.findall(r"\b\w+\.(?:sh|py)\b", command)]
            assert all(path.exists() for path in packages + scripts), where
            source = "".join(path.read_text() for package in packages for path in package.glob("*_test.go"))
            for flag, pattern in re.findall(r" -(run|bench)[ =]'?([^' ]+)", command):
                functions = re.findall(rf"^func ({'Test' if flag == 'run' else 'Benchmark'}\w+)", source, re.M)
                for part in set(pattern.split("/")[0].split("|")) - {"^$"}:
                    assert any(re.search(part, function) for function in functions), where


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return [link.partition("#") for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))]


def test_links_lead_to_files_and_headings():
    broken = []
    for page in PAGES:
        for file, _, anchor in links(page):
            target = page.parent / file if file else page
            if not target.exists() or anchor and anchor not in anchors(target):
                broken.append(f"{name(page)}: {file}#{anchor}")
    assert not broken


def test_the_index_lists_every_page():
    listed = {file for file, _, _ in links(DOCS / "README.md")}
    assert {page.name for page in DOCS.glob("*.md")} - listed == {"README.md"}
