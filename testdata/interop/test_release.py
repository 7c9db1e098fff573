"""Each way to install tokentape, tried outside the checkout. --full builds the archives of all four platforms."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import tarfile

import pytest
from engines import HERE
from manual import CHECKOUT, DOCS, blocks, rewrite

FROM_A_CLONE, RELEASE, FROM_AN_ARCHIVE, _DOCKER = blocks(DOCS / "install.md")
QUICK_START = blocks(CHECKOUT / "README.md")[0]
TAG = "v1.2.3"
# Go's own default for stamping, whatever this machine's is, and nobody's git settings.
ENV = os.environ | {"GOFLAGS": "-buildvcs=auto", "GIT_CONFIG_GLOBAL": os.devnull}


def run(*command, cwd, **env):
    done = subprocess.run(command, cwd=cwd, env=ENV | env, capture_output=True, text=True, timeout=3600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def commit(folder):
    run("git", "add", "--all", cwd=folder)
    run("git", "-c", "user.name=T", "-c", "user.email=t@example.com", "commit", "--allow-empty", "-m.", cwd=folder)
    return run("git", "rev-parse", "--short=12", "HEAD", cwd=folder)


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    """The URL of a repository whose one tagged commit has the checkout's files as they are now."""
    folder = tmp_path_factory.mktemp("origin")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT).splitlines():
        if (CHECKOUT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    run("git", "init", cwd=folder)
    commit(folder)
    run("git", "tag", TAG, cwd=folder)
    return folder.as_uri()


@pytest.fixture
def clone(origin, tmp_path):
    run("git", "clone", origin, "clone", cwd=tmp_path)
    return tmp_path / "clone"


@pytest.fixture(scope="module")
def platform():
    return run("go", "env", "GOHOSTOS", "GOHOSTARCH", cwd=HERE).replace("\n", "/")


@pytest.fixture(scope="module")
def dist(origin, platform, full, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    run("git", "clone", origin, ".", cwd=folder)
    run("sh", "-ec", RELEASE.strip() + ("" if full else f" -only {platform}"), cwd=folder)
    return folder / "dist"


def archive_name(platform):
    return f"tokentape_{TAG}_{platform.replace('/', '_')}"


@pytest.fixture
def unpacked(dist, platform, tmp_path):
    run("tar", "-xzf", dist / f"{archive_name(platform)}.tar.gz", cwd=tmp_path)
    return tmp_path / archive_name(platform)


def version_of(binary):
    return run(binary, "--version", cwd=binary.parent).removeprefix("tokentape version ")


def check_demo(binary, folder):
    """Runs the demo in an empty folder, with nothing in its environment, and asks why and what if of its trace."""
    folder.mkdir()

    def answer(*args):
        command = [binary, *args, "--json"]
        done = subprocess.run(command, cwd=folder, env={}, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    record = answer("demo")
    assert record["valid"] and record["summary"]["completed"] == record["summary"]["scheduled"] > 0
    assert len(list(folder.glob("runs/*/report.html"))) == 1
    (trace,) = folder.glob("runs/*/trace.parquet")
    assert answer("explain", trace)["findings"]
    predicted = answer("predict", trace, "--users", "1x,2x")
    assert predicted["predicted"] and len(predicted["scenarios"]) == 2


@pytest.mark.timed
def test_the_binary_of_an_archive_runs_the_demo(dist, tmp_path):
    run("sh", "-ec", FROM_AN_ARCHIVE, cwd=shutil.copytree(dist, tmp_path / "downloads"), HOME=str(tmp_path))
    assert version_of(tmp_path / ".local/bin/tokentape") == TAG
    check_demo(tmp_path / ".local/bin/tokentape", tmp_path / "elsewhere")


@pytest.mark.timed
def test_the_binary_installed_from_a_clone_runs_the_demo(clone, tmp_path):
    # With these two settings, the packages that the release compiled serve again.
    env = {"GOFLAGS": ENV["GOFLAGS"] + " -trimpath", "CGO_ENABLED": "0"}
    env |= {"GOBIN": str(tmp_path / "bin"), "PATH": f"{tmp_path / 'bin'}:{ENV['PATH']}"}

    def install():
        return run("sh", "-ec", FROM_A_CLONE, cwd=clone, **env).removeprefix("tokentape version ")

    # CI runs the Go tests as a step of its own.
    assert "The run is valid" in run("sh", "-ec", rewrite(QUICK_START, {"go test ./...": ""}), cwd=clone, **env)
    assert install() == TAG
    head = commit(clone)
    assert re.fullmatch(rf"v1\.2\.4-0\.\d{{14}}-{head}", install())
    shutil.rmtree(clone / ".git")
    assert install() == "devel"
    shutil.rmtree(clone)
    check_demo(tmp_path / "bin" / "tokentape", tmp_path / "elsewhere")


def test_archives_have_checksums_licences_and_a_static_binary(dist, platform, full, tmp_path, figure):
    platforms = [f"{s}/{p}" for s in ("darwin", "linux") for p in ("amd64", "arm64")] if full else [platform]
    sums = dict(line.split("  ")[::-1] for line in (dist / "SHA256SUMS").read_text().splitlines())
    assert sorted(sums) == sorted(p.name for p in dist.glob("*.gz")) == [archive_name(p) + ".tar.gz" for p in platforms]
    for target in platforms:
        name = archive_name(target)
        path = dist / f"{name}.tar.gz"
        assert hashlib.sha256(path.read_bytes()).hexdigest() == sums[path.name]
        with tarfile.open(path) as archive:
            files = {member.name.removeprefix(name + "/"): archive.extractfile(member).read() for member in archive}
        assert files["LICENSE"] == (CHECKOUT / "LICENSE").read_bytes()
        (tmp_path / "binary").write_bytes(files["tokentape"])
        built = run("go", "version", "-m", tmp_path / "binary", cwd=tmp_path)
        system, processor = target.split("/")
        assert {"CGO_ENABLED=0", f"GOOS={system}", f"GOARCH={processor}"} <= set(built.split())
        assert b"/lib64/ld-linux" not in files["tokentape"][:4096]
        licensed = re.findall(r"^==== (\S+) ", files["THIRD_PARTY_LICENSES"].decode(), re.M)
        assert set(licensed) == set(re.findall(r"^\tdep\t(\S+)", built, re.M))
        figure(
            f"{path.name}: {path.stat().st_size / 1e6:.1f} MB, with a binary of {len(files['tokentape']) / 1e6:.1f} MB"
        )


def test_an_archive_has_the_scripts_that_its_binary_prints(unpacked):
    for shell, name in {"bash": "tokentape.bash", "zsh": "_tokentape", "fish": "tokentape.fish"}.items():
        printed = run(unpacked / "tokentape", "completion", shell, cwd=unpacked)
        assert (unpacked / "completions" / name).read_text().strip() == printed


def test_another_folder_without_git_gives_the_same_bytes(dist, clone, platform):
    shutil.rmtree(clone / ".git")
    release = ["go", "run", "./internal/tools/release", "-only", platform]
    refused = subprocess.run(release, cwd=clone, env=ENV, capture_output=True, text=True)
    assert refused.returncode and "give -version" in refused.stderr and not (clone / "dist").exists()

    run(*release, "-version", TAG, cwd=clone, TZ="Asia/Tokyo", GOFLAGS="-tags=netgo")
    assert (clone / "dist" / "SHA256SUMS").read_text() in (dist / "SHA256SUMS").read_text()

    refused = subprocess.run([*release, "-version", TAG], cwd=clone, env=ENV, capture_output=True, text=True)
    assert refused.returncode and "dist is not empty" in refused.stderr


def test_the_dockerfiles_commands_build_the_archives_binary_from_what_it_is_sent(unpacked, clone, platform, tmp_path):
    """No image is built: its RUN lines run here, on the files that .dockerignore lets through."""
    rules = [line for line in (clone / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    assert rules[0] == "*" and all(rule.startswith("!") for rule in rules[1:])
    context = tmp_path / "context"
    context.mkdir()
    for rule in rules[1:]:
        (clone / rule[1:]).rename(context / rule[1:])

    dockerfile = (clone / "Dockerfile").read_text().replace("\\\n", "")
    system, processor = platform.split("/")
    for line in re.findall(r"^RUN (.*)", dockerfile, re.M):
        run("sh", "-c", line, cwd=context, TARGETOS=system, TARGETARCH=processor, VERSION=TAG)
    (built,) = re.findall(r"^COPY --from=build /src/(\S+)", dockerfile, re.M)
    assert version_of(context / built) == TAG
    assert (context / built).read_bytes() == (unpacked / "tokentape").read_bytes()
    assert (
        re.search(r"golang:(\S+)", dockerfile)[1]
        == re.search(r"^go (\d+\.\d+)", (context / "go.mod").read_text(), re.M)[1]
    )
