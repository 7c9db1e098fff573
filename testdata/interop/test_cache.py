"""Each declared cache state and session mode, by a real server's own count of cached tokens."""

import functools
import json
import random
from dataclasses import dataclass

import pytest
from clients import chat, connect, say, words
from product import cached_share
from witness import watch

# What prompts have in common by their template alone, with the fixed start of a salt marker.
PREAMBLE = 8
QUESTION = 48

both_modes = pytest.mark.parametrize("mode", ["shape", "raw"])


def hits(run):
    return [c.cached if c.cached > PREAMBLE else 0 for c in run.counts]


def shared_only(engine, cached):
    """Whether a hit is the system prompt and none of the question after it."""
    return engine.long_prompt <= cached < engine.long_prompt + QUESTION // 2 + PREAMBLE


@dataclass(frozen=True)
class Traffic:
    """Sessions of two turns under one system prompt, one session after the other."""

    sessions: int
    same_question: bool = False


@pytest.fixture(scope="session")
def record(tokentape):
    @functools.cache
    def in_both_modes(engine, traffic):
        system, question = say("system", words(engine.long_prompt)), words(QUESTION)
        with (
            tokentape.capture(engine.url, "--mode", "raw") as raw,
            tokentape.capture(raw.url) as shape,
            connect(shape.url) as client,
        ):
            for session in range(traffic.sessions):
                # Numbered and marked, so that no turn starts like another, or like a real reply, by chance.
                first = [system, say("user", question if traffic.same_question else f"{session} {words(QUESTION)}")]
                second = [*first, say("assistant", f"~{session} {words(16)}"), say("user", words(16))]
                for messages in first, second:
                    chat(client, messages, True, max_tokens=2, extra_headers={"X-Session-Id": f"user-{session}"})
        return {"shape": shape.out, "raw": raw.out}

    return lambda engine, traffic, mode: in_both_modes(engine, traffic)[mode]


@both_modes
def test_cold_runs_agree_and_hot_hits_everything(tokentape, engine, record, mode, figure):
    trace = record(engine, Traffic(2), mode)
    first, second = tokentape.replay(trace, engine), tokentape.replay(trace, engine)
    hot = tokentape.replay(trace, engine, "--cache", "hot")
    most = [engine.most_cached(c.prompt) for c in hot.counts]
    if engine.kind == "llama":
        # It cuts a cached prompt back to the one in hand, so a first turn costs the second its tail.
        # What it can give a second turn is what it gives when the same requests come yet again.
        with connect(engine.url) as client:
            most[1::2] = [chat(client, e.body["messages"], False, max_tokens=1)[1].cached for e in hot.seen][1::2]
    figure(f"cold {hits(first)}, cold again {hits(second)}, hot {hits(hot)} of a possible {most}")
    figure(f"salted by {first.record['contract']['load']['salting']}")

    assert hits(first) == hits(second)
    assert hits(first)[0] == 0 and min(hits(first)[1:]) >= engine.long_prompt
    assert hits(hot) == most
    assert [row["observed_cache"] for row in first.rows] == ["cold", "warm", "warm", "warm"]
    for row in first.rows + second.rows + hot.rows:
        assert row["expected_cache"] == row["observed_cache"]


@both_modes
@pytest.mark.on("llama", "llama-no-ram", "vllm")
def test_warm_primes_only_what_sessions_share(tokentape, engine, servers, record, mode, figure):
    trace = record(servers(engine.kind).ready(), Traffic(2), mode)
    run = tokentape.replay(trace, engine, "--cache", "warm")
    figure(f"hits {hits(run)} in prompts of {[c.prompt for c in run.counts]}")
    assert [shared_only(engine, cached) for cached in hits(run)[::2]] == [True, True]


@pytest.mark.on("llama-no-ram", "vllm")
def test_reset_is_verified_by_a_miss(tokentape, engine, figure):
    trace = tokentape.generate("--requests", "1", "--context-tokens", "64", "--max-tokens", "1")
    run = tokentape.replay(trace, engine, "--reset-cache")
    (at,) = (i for i, e in enumerate(run.exchanges) if e.path.startswith(("/reset_prefix_cache", "/slots/")))
    before, after = run.exchanges[at - 1], run.exchanges[at + 1]
    figure(f"a probe of {before.counts.prompt} tokens hit {before.counts.cached}, then {after.counts.cached}")

    assert before.body == after.body
    assert (before.counts.cached, after.counts.cached) == (engine.most_cached(before.counts.prompt), 0)
    assert run.record["contract"]["load"]["reset"] == "verified"


# Without its RAM cache, llama.cpp keeps only the last prompt, which is one of the probes.
@pytest.mark.on("vllm")
def test_keep_finds_an_earlier_run_until_a_reset(tokentape, engine, figure):
    trace = tokentape.generate("--requests", "1", "--context-tokens", str(engine.long_prompt), "--max-tokens", "1")
    tokentape.replay(trace, engine, "--cache", "keep")
    (kept,) = tokentape.replay(trace, engine, "--cache", "keep").counts
    (reset,) = tokentape.replay(trace, engine, "--cache", "keep", "--reset-cache").counts
    figure(f"a prompt of {kept.prompt} tokens hit {kept.cached}, and {reset.cached} after a reset")
    assert (kept.cached, reset.cached) == (engine.most_cached(kept.prompt), 0)


@pytest.mark.on("llama")
def test_reset_that_leaves_the_ram_cache_is_refused(tokentape, engine, figure):
    trace = tokentape.generate("--requests", "1", "--context-tokens", "64", "--max-tokens", "1")
    with watch(engine.url) as witness:
        done = tokentape("replay", trace, "--target", witness.url, "--reset-cache", "--warmup", "0")
    figure(done.stderr.strip())
    assert done.returncode == 1
    assert "--cache-ram 0" in done.stderr
    assert witness.phase("measure") == []


@both_modes
@pytest.mark.on("vllm", full=["llama"])
def test_ten_sessions_with_one_prompt(tokentape, engine, record, mode, figure):
    trace = record(engine, Traffic(10, same_question=True), mode)
    for sessions, first_turn_hits in ("recorded", 9), ("unique", 0):
        run = tokentape.replay(trace, engine, "--session-mode", sessions)
        first, later = hits(run)[::2], hits(run)[1::2]
        summary = run.record["summary"]
        figure(
            f"{sessions}: {sum(map(bool, first))} first and {sum(map(bool, later))} later turns hit; "
            f"{summary['request_throughput']:.2f} requests/s, {summary['total_token_throughput']:.0f} tokens/s"
        )
        assert [len(exchange.body["messages"]) for exchange in run.seen] == [2, 4] * 10
        assert sum(map(bool, first)) == sum(cached >= engine.long_prompt for cached in first) == first_turn_hits
        assert min(later) >= engine.long_prompt


@both_modes
@pytest.mark.on("vllm", full=["llama"])
def test_twice_the_users_share_only_the_system_prompt(tokentape, engine, record, mode, figure):
    trace = record(engine, Traffic(2), mode)
    once, twice = tokentape.replay(trace, engine), tokentape.replay(trace, engine, "--users", "2x")
    totals = [(len(r.counts), sum(c.prompt for c in r.counts), sum(c.output for c in r.counts)) for r in (once, twice)]
    turns = [len(exchange.body["messages"]) // 2 for exchange in twice.seen]
    first = [cached for cached, turn in zip(hits(twice), turns, strict=True) if turn == 1]
    figure(f"requests, prompt and output tokens: {totals[0]}, then {totals[1]}; first turns hit {first}")

    (requests, prompt, output), doubled = totals
    # A copy of real text carries a marker, which costs a few tokens.
    assert doubled == (2 * requests, pytest.approx(2 * prompt, rel=0.01 if mode == "raw" else 0), 2 * output)
    assert first[0] == 0
    assert [shared_only(engine, cached) for cached in first[1:]] == [True] * 3
    # A second turn can hit its own first turn. More would be another copy's second turn.
    longest_first = max(c.prompt + c.output for c, turn in zip(twice.counts, turns, strict=True) if turn == 1)
    for cached, turn in zip(hits(twice), turns, strict=True):
        assert turn == 1 or engine.long_prompt + QUESTION // 2 + PREAMBLE <= cached <= longest_first


@pytest.mark.on("vllm", full=["llama"])
def test_replies_sent_back(tokentape, engine, full, figure):
    topics, recorded = ["a lighthouse keeper", "a mountain village"][: 2 if full else 1], []
    with tokentape.capture(engine.url) as capture, connect(capture.url) as client:
        for topic in topics:
            messages = [say("system", words(512)), say("user", f"Tell a long story about {topic}.")]
            # Now and then a reply is tokenized differently when it comes back, and misses.
            # With four of them, one such miss costs under 2 points.
            for length in 64, 64, 64, 64, 1:
                reply, counts = chat(client, messages, True, max_tokens=length, extra_body={"ignore_eos": True})
                messages += [say("assistant", reply), say("user", "Go on with the story.")]
                recorded.append(counts)

    auto = tokentape.replay(capture.out, engine, "--history", "auto")
    stale = tokentape.replay(capture.out, engine, "--history", "recorded")
    was = cached_share(recorded)
    figure(
        f"cached {was:.1%} recorded; auto {cached_share(auto.counts):.1%}, recorded {cached_share(stale.counts):.1%}"
    )
    assert [row["history"] for row in auto.rows] == ["", *["fresh"] * 4] * len(topics)
    assert cached_share(auto.counts) == pytest.approx(was, abs=0.02), (recorded, auto.counts)
    assert cached_share(stale.counts) < was - 0.04, (recorded, stale.counts)


def returning_users(path, sessions):
    """A Mooncake trace of conversations under three system prompts, whose users come back early or late."""
    choose, turns = random.Random(3), []
    for session in range(sessions):
        at, blocks = 4.0 * session, [session % 3 * 10 + n for n in range(3)]
        for _ in range(choose.randint(2, 4)):
            blocks = [*blocks, *(choose.getrandbits(40) for _ in range(choose.randint(2, 5)))]
            lengths = {"input_length": 32 * len(blocks), "output_length": 3}
            turns.append({"timestamp": round(1000 * at), "hash_ids": blocks} | lengths)
            at += 1 + choose.expovariate(1 / 20)
    path.write_text("".join(json.dumps(turn) + "\n" for turn in sorted(turns, key=lambda turn: turn["timestamp"])))
    return path


@pytest.mark.on(full=["vllm-small"])
def test_warm_window_on_a_small_cache(tokentape, engine, figure):
    trace = tokentape.scratch("window") / "trace.jsonl"
    log = returning_users(trace.with_name("log.jsonl"), 40)
    done = tokentape("convert", log, "--hash-block-size", "32", "--out", trace)
    assert done.returncode == 0, done.stderr
    window = ["--cache", "warm", "--from", "100s", "--to", "140s"]
    whole, alone = tokentape.replay(trace, engine), tokentape.replay(trace, engine, *window)
    unbounded = tokentape.replay(trace, engine, *window, "--cache-tokens", "1000000")
    cold = tokentape.replay(trace, engine, *window[2:])

    ids = {row["id"] for row in alone.rows}
    within = cached_share([c for row, c in zip(whole.rows, whole.counts, strict=True) if row["id"] in ids])
    figure(
        f"{len(ids)} of {len(whole.rows)} requests, "
        f"{alone.record['contract']['deployment']['cache_tokens']} tokens of cache: "
        f"{within:.1%} cached in the whole, {cached_share(alone.counts):.1%} as a warm window, "
        f"{cached_share(unbounded.counts):.1%} with all history primed, {cached_share(cold.counts):.1%} cold"
    )
    assert cached_share(alone.counts) == pytest.approx(within, abs=0.02)
    assert cached_share(cold.counts) < within - 0.02
