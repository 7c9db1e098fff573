"""Every page in a real browser. Set TOKENTAPE_SCREENSHOTS to a folder to keep the pictures."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from browser import browse
from engines import MODEL

HOSTILE = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"
SECTIONS = ["Conclusions", "Results", "Environment", "Configuration", "Reproduce"]
UNCUT = "[...document.querySelectorAll('html, .scroll')].every(e => e.scrollWidth <= e.clientWidth)"
LIVE = "{trace} --target {target} --warmup 0 --label gpu={hostile}"
SERVE = "'env NOTE={{note}} {binary} sim --listen 127.0.0.1:{{port}} --model {model} --max-num-seqs {{seqs}}'"

# One line a page: a command that writes {out}/report.html, with {hostile} in it as a label, a setting or a class.
PAGES = {
    "run": f"replay {LIVE} --slo ttft.p95<5s --out {{out}}",
    "capacity": f"capacity {LIVE} --slo e2e.p95<60s --by concurrency --steps 2,4,8 --out {{out}}",
    "inspect": "inspect {trace} --by class --html {out}/report.html",
    "explain": "explain {trace} --html {out}/report.html",
    "predict": "predict {trace} --users 1,2 --fleet 1,2 --html {out}/report.html",
    "compare": "compare {run} {trace} --slo ttft.p95<5s --cost-per-hour 2 --html {out}/report.html",
    "sweep": f"sweep {{trace}} --rate inf --serve {SERVE} --vary seqs=2,64 --vary note={{hostile}} --out {{out}}",
}


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with browse(path, tmp_path_factory.mktemp("profile")) as started:
        yield started


@pytest.fixture(scope="module")
def places(tokentape, simulator):
    """What a command in PAGES can name: the demo's trace with one class renamed, and the demo's run."""
    folder = tokentape.scratch("pages")
    run, trace = folder / "demo", folder / "trace.jsonl"
    done = tokentape("demo", "--out", run)
    assert done.returncode in (0, 3), done.stderr  # a busy machine can make the generator late
    assert tokentape("convert", run / "trace.jsonl.zst", "--out", trace).returncode == 0
    text = trace.read_text().replace('"bookings"', json.dumps(HOSTILE))
    trace.write_text(text.replace('"tokentape-sim"', json.dumps(MODEL)))
    binary = tokentape.binary
    return {"trace": trace, "run": run, "target": simulator, "hostile": HOSTILE, "binary": binary, "model": MODEL}


@pytest.fixture(scope="module", params=PAGES)
def page(request, tokentape, places):
    out = tokentape.scratch("page") / request.param
    out.mkdir()
    done = tokentape(*(word.format(out=out, **places) for word in shlex.split(PAGES[request.param])))
    assert done.returncode in (0, 3), done.stderr
    return out / "report.html"


def picture(browser, page, name):
    from PIL import Image

    folder = Path(os.environ.get("TOKENTAPE_SCREENSHOTS", page.parent))
    return Image.open(browser.screenshot(folder / f"{page.parent.name}-{name}.png")).convert("L")


def test_it_stands_alone_and_names_stay_text(browser, page):
    browser.open(page)
    assert HOSTILE in browser.evaluate("document.body.textContent")
    assert browser.evaluate("document.querySelectorAll('script, img, link, iframe, a, [src], [href]').length") == 0
    assert browser.evaluate("document.title").startswith("tokentape")


def test_the_answer_comes_first(browser, page):
    browser.open(page)
    headings = browser.evaluate("[...document.querySelectorAll('h1, h2')].map(h => [h.tagName, h.textContent])")
    assert headings[0][0] == "H1" and headings[0][1]
    if page.parent.name in ("run", "capacity"):
        assert [text for _, text in headings[1:]] == SECTIONS


def test_every_chart_shows_a_value_under_the_pointer(browser, page):
    browser.open(page)
    charts = browser.evaluate("document.querySelectorAll('figure').length")
    assert charts
    for i in range(charts):
        spot = f"document.querySelectorAll('figure')[{i}].querySelector('.spots circle')"
        box = browser.evaluate(f"{spot}.scrollIntoView({{block: 'center'}}), {spot}.getBoundingClientRect().toJSON()")
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        browser.call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)
        hovered = "document.querySelector('.spots circle:hover')"
        assert re.search(r": \d.* at .*\d", browser.evaluate(f"{hovered}.textContent"))
        assert browser.evaluate(f"getComputedStyle({hovered}).stroke") != "none"


def test_it_is_light_and_dark(browser, page):
    browser.open(page)
    light = picture(browser, page, "light")
    assert browser.evaluate(UNCUT)
    assert light.getpixel((2, 2)) > 240 and light.getextrema()[0] < 60
    browser.open(page, scheme="dark")
    dark = picture(browser, page, "dark")
    assert dark.getpixel((2, 2)) < 40 and dark.getextrema()[1] > 200


def test_it_fits_a_phone(browser, page):
    browser.open(page, width=380)
    picture(browser, page, "narrow")
    assert browser.evaluate("document.documentElement.scrollWidth") <= 380


def test_it_prints_whole_and_light(browser, page):
    a4 = 718  # pixels between the margins
    browser.open(page, width=a4, scheme="dark", media="print")
    assert picture(browser, page, "paper").getpixel((a4 - 1, 300)) > 200
    assert browser.evaluate(UNCUT)
    assert 1 <= len(re.findall(rb"/Type\s*/Page\b", browser.pdf())) <= 8
