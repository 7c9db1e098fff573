"""Sweeps that start real servers themselves."""

import json
import re
import shlex
from pathlib import Path

import pytest
from engines import HERE

SERVERS = shlex.quote(str(HERE / "servers.sh"))


@pytest.fixture(autouse=True)
def only_in_full(full, monkeypatch):
    if not full:
        pytest.skip("needs --full")
    monkeypatch.setenv("VLLM_CPU_KVCACHE_SPACE", "1")


def sweep(tokentape, *flags):
    folder = tokentape.scratch("sweep")
    trace = folder / "trace.jsonl"
    made = tokentape("generate", "--out", trace, "--requests", "16", "--context-tokens", "48", "--max-tokens", "48")
    assert made.returncode == 0, made.stderr
    done = tokentape("sweep", trace, "--rate", "inf", "--warmup", "2", "--out", folder / "out", "--json", *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def test_two_settings_of_vllm_are_ranked_with_their_memory(tokentape, figure):
    serve = f"VLLM_CPU_KVCACHE_SPACE={{gib}} {SERVERS} vllm {{port}} --max-num-seqs {{seqs}}"
    result = sweep(tokentape, "--serve", serve, "--vary", "seqs=1,16", "--vary", "gib=1")
    figure(result["verdict"])

    assert [(e["rank"], e["settings"]["seqs"]) for e in result["ranking"]] == [(1, "16"), (2, "1")]
    for entry in result["ranking"]:
        log = (Path(entry["run"]) / "attachments/server-start.log").read_text()
        deployment = json.loads((Path(entry["run"]) / "run.json").read_text())["contract"]["deployment"]
        memory, labels = entry["memory"], deployment["labels"]
        figure(f"{entry['settings']}: {memory}")
        logged = int(re.search(r"KV cache size: ([\d,]+)", log)[1].replace(",", ""))
        assert (memory["kv_cache_gib"], memory["kv_cache_tokens"]) == (1, logged) == (1, deployment["cache_tokens"])
        assert memory["weights_gib"] is None and "Model loading took" not in log
        assert (labels["max_num_seqs"], labels["quantization"]) == (entry["settings"]["seqs"], "none")
        assert labels["dtype"] in ("float32", "bfloat16")


def test_vllm_against_llama_is_a_labelled_comparison(tokentape, figure):
    result = sweep(tokentape, "--serve", f"{SERVERS} {{engine_name}} {{port}}", "--vary", "engine_name=vllm,llama")
    figure(result["verdict"])
    runs = {e["settings"]["engine_name"]: e["run"] for e in result["ranking"] if e["status"] == "measured"}

    done = tokentape("compare", runs["vllm"], runs["llama"], "--json")
    compared = json.loads(done.stdout)
    assert not compared["exploratory"], compared["differences"]
    differences = {d["name"]: (d["base"], d["new"]) for d in compared["differences"]}
    assert differences["engine_name"] == ("vllm", "llama") and differences["engine"][0] == "vllm"
