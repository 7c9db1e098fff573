"""The report in a real browser."""

import os
import re
import shutil
import subprocess

import pytest

HOSTILE = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"


@pytest.fixture(scope="module")
def chromium():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    return path


@pytest.fixture(scope="module")
def page(tokentape):
    folder = tokentape.scratch("page")
    sim = subprocess.Popen([tokentape.binary, "sim", "--listen", "127.0.0.1:0"], stderr=subprocess.PIPE, text=True)
    try:
        url = re.search(r"listening on (\S+)", sim.stderr.readline())[1]
        trace = tokentape.generate("--requests", "40", "--turns", "2", "--max-tokens", "16", "--rate", "20")
        done = tokentape("replay", trace, "--target", url, "--out", folder / "run", "--label", "gpu=" + HOSTILE)
        assert done.returncode in (0, 3), done.stderr  # a busy machine can make the generator late
    finally:
        sim.terminate()
        sim.wait()
    return folder / "run" / "report.html"


def browse(chromium, page, *flags):
    quiet = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
    sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []
    profile = f"--user-data-dir={page.parent.parent / 'profile'}"
    command = [chromium, "--headless", "--disable-sync", *quiet.split(), *sandbox, profile, *flags, page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout


def test_the_page_stands_alone_and_labels_stay_text(chromium, page):
    dom = browse(chromium, page, "--dump-dom")
    assert re.findall("<h2>(.*?)</h2>", dom) == ["Environment", "Configuration", "Results", "Conclusions", "Reproduce"]
    assert dom.index("<h1>The run is") < dom.index("<h2>")
    assert dom.count("<svg") >= 8
    assert "&lt;script&gt;" in dom and "<title>ran" not in dom
    assert not re.search(r"<(script|img|link|iframe|a)\b", dom)


def test_the_page_is_light_dark_and_printable(chromium, page):
    from PIL import Image

    def shades(scheme):
        shot = page.parent.parent / f"{scheme}.png"
        browse(chromium, page, f"--blink-settings=preferredColorScheme={scheme}", f"--screenshot={shot}")
        grey = Image.open(shot).convert("L")
        return grey.getpixel((2, 2)), grey.getextrema()

    paper, (ink, _) = shades(1)
    assert paper > 240 and ink < 60
    paper, (_, ink) = shades(0)
    assert paper < 40 and ink > 200

    printed = page.parent.parent / "page.pdf"
    browse(chromium, page, f"--print-to-pdf={printed}")
    assert 2 <= len(re.findall(rb"/Type\s*/Page\b", printed.read_bytes())) <= 8
