"""What predict says of a real vLLM, beside what a replay then measures. The timings need the machine to itself."""

import json
import statistics
from concurrent.futures import ThreadPoolExecutor

import pytest
from conversations import HASH_BLOCK, write_log
from fleets import replicas, router
from product import cached_share

# Keeps one core about a third busy.
LIGHT = dict(
    sessions=35, seconds=160, systems=2, system_blocks=12, turn_blocks=(1, 4), reply_tokens=(2, 7), think_s=10, seed=1
)
# Users come back after many others, so what they find depends on the cache's size.
CROWDED = dict(
    sessions=30, seconds=100, systems=6, system_blocks=4, turn_blocks=(3, 6), reply_tokens=(1, 3), think_s=20, seed=2
)
# A system prompt is too small a part of a first turn to pin it to a replica, and requests overlap.
ROUTED = dict(
    sessions=26, seconds=120, systems=4, system_blocks=2, turn_blocks=(5, 8), reply_tokens=(2, 6), think_s=12, seed=3
)
REPEATS = 3


def trace_of(tokentape, traffic):
    folder = tokentape.scratch("predict")
    log, trace = write_log(folder / "log.jsonl", **traffic), folder / "trace.jsonl"
    done = tokentape("convert", log, "--hash-block-size", str(HASH_BLOCK), "--out", trace)
    assert done.returncode == 0, done.stderr
    return trace


def predict(tokentape, trace, *flags):
    done = tokentape("predict", trace, *flags, "--json")
    assert done.returncode == 0, done.stderr
    (scenario,) = json.loads(done.stdout)["scenarios"]
    return scenario


def predicted_share(tokentape, trace, replica, blocks, *flags):
    cache = ["--cache-tokens", str(blocks * replica.block), "--block-size", str(replica.block)]
    return predict(tokentape, trace, *cache, *flags)["cached_share"]


@pytest.fixture(scope="module", autouse=True)
def only_in_full(full):
    if not full:
        pytest.skip("needs --full")


def test_cached_share_at_three_sizes(tokentape, tmp_path, figure):
    trace, sizes = trace_of(tokentape, CROWDED), (40, 70, 200)
    with replicas(tmp_path, *sizes) as servers, ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda server: tokentape.replay(trace, server), servers))
    measured = [cached_share(run.counts) for run in runs]
    predicted = [predicted_share(tokentape, trace, *pair, "--cache-only") for pair in zip(servers, sizes, strict=True)]
    for blocks, was, said in zip(sizes, measured, predicted, strict=True):
        figure(f"{blocks} blocks, {len(runs[0].rows)} requests: {was:.1%} cached, {said:.1%} predicted")

    assert measured[0] + 0.08 < measured[1] < measured[2] - 0.08
    assert predicted == pytest.approx(measured, abs=0.02)


def test_cached_share_behind_the_router(tokentape, tmp_path, figure):
    trace, blocks = trace_of(tokentape, ROUTED), 100
    policies = {"round_robin": "round-robin", "cache_aware": "prefix"}
    measured, busier = {policy: [] for policy in policies}, {policy: [] for policy in policies}
    with replicas(tmp_path, blocks, blocks) as fleet:
        # Other traffic, on one replica: a run through the router would take the two for one.
        calibration = tokentape.replay(trace_of(tokentape, LIGHT), fleet[0], pace=["--warmup", "0"])
        urls = [replica.url for replica in fleet]
        # A scrape through the router would take a turn of the round robin.
        scrape = [flag for url in urls for flag in ("--metrics", url + "/metrics")]
        # cache_aware places a new session by the requests in flight, so its runs differ by several points.
        for policy in ["round_robin", *["cache_aware"] * REPEATS]:
            before = [replica.metric("vllm:prompt_tokens_total") for replica in fleet]
            with router(tmp_path, policy, urls) as front:
                # On the clock: one request at a time, cache_aware would never leave the first replica.
                run = tokentape.replay(trace, front, *scrape, pace=["--warmup", "0"])
            work = [r.metric("vllm:prompt_tokens_total") - was for r, was in zip(fleet, before, strict=True)]
            measured[policy].append(cached_share(run.counts))
            busier[policy].append(max(work) / sum(work))

    def shares(*flags):
        routed = ["--fleet", "2", *flags, "--routing"]
        return [predicted_share(tokentape, trace, fleet[0], blocks, *routed, name) for name in policies.values()]

    timed, untimed = shares("--calibrate", calibration.out), shares("--cache-only")
    for n, policy in enumerate(policies):
        each = ", ".join(f"{share:.1%}" for share in measured[policy])
        figure(
            f"{policy}, {len(run.rows)} requests: {each} cached, {timed[n]:.1%} predicted, {untimed[n]:.1%} with "
            f"--cache-only; the busier replica got up to {max(busier[policy]):.0%} of the prompt tokens"
        )

    medians = [statistics.median(measured[policy]) for policy in policies]
    assert max(map(statistics.median, busier.values())) < 0.9
    assert medians[0] + 0.08 < medians[1]
    assert timed == pytest.approx(medians, abs=0.03)
    assert untimed[0] == pytest.approx(medians[0], abs=0.03)


@pytest.mark.on(full=["vllm"])
def test_latency_at_twice_the_users(tokentape, engine, figure):
    trace = trace_of(tokentape, LIGHT)

    def replay(*flags):
        # No witness, which would add its own time.
        out = tokentape.scratch("replay") / "run"
        done = tokentape("replay", trace, "--target", engine.url, "--out", out, *flags)
        assert done.returncode == 0, done.stdout + done.stderr
        return out, json.loads((out / "run.json").read_text())["summary"]

    calibration, light = replay()
    scenario = predict(tokentape, trace, "--calibrate", calibration, "--users", "2x")
    repeats = [replay("--users", "2x")[1] for _ in range(REPEATS)]

    figure(f"fitted on {light['completed']} requests, judged on {REPEATS} runs of {repeats[0]['completed']}")
    missed = []
    for column, rank in [(column, rank) for column in ("ttft_ms", "e2e_ms") for rank in ("p50", "p95")]:
        said, (low, high) = scenario["summary"][column][rank], scenario["range"][f"{column}.{rank}"]
        measured = sorted(summary[column][rank] for summary in repeats)
        middle = statistics.median(measured)
        figure(
            f"{column} {rank}: {light[column][rank]:.0f} when light; predicted {said:.0f} ({low:.0f} to {high:.0f}), "
            f"measured {middle:.0f} ({measured[0]:.0f} to {measured[-1]:.0f}), error {said / middle - 1:+.1%}"
        )
        if not (low <= middle <= high or measured[0] <= said <= measured[-1]):
            missed.append(f"{column}.{rank}")
    assert not missed
    # Otherwise repeating the calibration's own figures would pass.
    assert min(scenario["summary"]["e2e_ms"]["p95"], *(s["e2e_ms"]["p95"] for s in repeats)) > light["e2e_ms"]["p95"]
