"""Capture and replay with vLLM's router before two replicas."""

import contextlib
import json
import statistics

import pyarrow.parquet as pq
import pytest
from clients import chat, connect, connect_anthropic, say, words
from engines import MODEL
from fleets import replicas, router
from product import cached_share
from test_proxy import CALLS
from witness import Counts, watch

SESSIONS, TURNS, SYSTEM = 5, 3, 128


@pytest.fixture(scope="module")
def fleet(full, tmp_path_factory):
    if not full:
        pytest.skip("needs --full")
    with replicas(tmp_path_factory.mktemp("fleet"), 1000, 1000) as started:
        yield started


@pytest.fixture
def behind(fleet, tmp_path):
    """Starts a router with a policy, and gives it with the witness between it and each replica."""

    @contextlib.contextmanager
    def start(policy):
        with (
            watch(fleet[0].url) as first,
            watch(fleet[1].url) as second,
            router(tmp_path, policy, [first.url, second.url]) as front,
        ):
            yield front, [first, second]

    return start


def named(servers):
    return [flag for server in servers for flag in ("--replica-url", server.url)]


def measured(witness):
    """The router also asks each replica to render a prompt."""
    return [exchange for exchange in witness.phase("measure") if exchange.path.endswith("completions")]


def converse(url, sessions, turns, header=True):
    """Conversations with one system prompt, which take turns and send the server's replies back."""
    system, counts = say("system", words(SYSTEM)), []
    histories = {words(4).replace(" ", "-"): [system] for _ in range(sessions)}
    with connect(url) as client:
        for turn in range(turns):
            for n, (name, messages) in enumerate(histories.items()):
                messages.append(say("user", words(40 + 3 * n)))
                headers = {"X-Session-Id": name} if header else {}
                reply, count = chat(client, messages, stream=(n + turn) % 3 > 0, max_tokens=3, extra_headers=headers)
                messages.append(say("assistant", reply))
                counts.append(count)
    return counts


def inspect(tokentape, *traces):
    done = tokentape("inspect", *traces, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def stored(*captures):
    rows = [row for capture in captures for row in pq.read_table(capture.parquet).to_pylist()]
    return sorted(rows, key=lambda row: row["arrival"])


def faithful(tokentape, trace, front, recorded, *flags):
    """Replays, and says how near that came."""
    run = tokentape.replay(trace, front, *flags)
    errors = [abs(now.prompt / was.prompt - 1) for now, was in zip(run.counts, recorded, strict=True)]
    p95 = statistics.quantiles(errors, n=20, method="inclusive")[-1]
    assert p95 <= 0.01
    assert cached_share(run.counts) == pytest.approx(cached_share(recorded), abs=0.02)
    shares = f"{cached_share(recorded):.1%} cached, then {cached_share(run.counts):.1%}"
    return f"{len(recorded)} requests, prompt error {p95:.2%} at p95, {shares}"


def message(client, stream):
    request = {"model": MODEL, "max_tokens": 4, "messages": [say("user", "Name three colours.")]}
    reply = client.messages.create(**request, stream=stream, extra_body={"temperature": 0})
    return [part.model_dump(exclude={"id": True, "message": {"id"}}) for part in (reply if stream else [reply])]


def response(client, stream):
    request = {"model": MODEL, "input": "Name three colours.", "max_output_tokens": 4, "temperature": 0}
    reply = client.responses.create(**request, stream=stream, store=False)
    events = list(reply) if stream else []
    whole = events[-1].response if stream else reply
    return [event.type for event in events], whole.output_text, whole.status, whole.usage.model_dump()


def sdk_results(url):
    with connect(url) as client, connect_anthropic(url) as other:
        results = {name: call(client) for name, call in CALLS.items()}
        for stream in (False, True):
            results[f"responses {stream}"], results[f"messages {stream}"] = (
                response(client, stream),
                message(other, stream),
            )
    return results


def test_sdks_get_the_same_results(tokentape, fleet, tmp_path, figure):
    for replica in fleet:
        sdk_results(replica.url)  # so that each of the calls compared finds the same cache
    with (
        router(tmp_path, "round_robin", [replica.url for replica in fleet]) as plain,
        tokentape.capture(plain.url) as before,
        tokentape.capture(fleet[0].url) as first,
        tokentape.capture(fleet[1].url) as second,
        router(tmp_path, "round_robin", [first.url, second.url]) as over_captures,
    ):
        want = sdk_results(plain.url)
        assert want["chat"][0]["choices"][0]["message"]["content"]
        for url in (before.url, over_captures.url):
            # Asking for usage moves a field to a later event, which the proxy awaits only briefly.
            differing = set(want)
            for _ in range(5):
                got = sdk_results(url)
                if not (differing := {name for name in differing if got[name] != want[name]}):
                    break
            assert {name: got[name] for name in differing} == {name: want[name] for name in differing}
    for rows in (stored(before), stored(first, second)):
        served = [row for row in rows if row["outcome"] == "ok"]
        assert {row["api"] for row in served} == {"chat", "completions", "responses", "messages"}
        assert all(row["prompt_tokens"] and row["output_tokens"] for row in served)
    figure(f"{len(want)} kinds of call agree, with capture before the router and with one on each replica")


# A hash needs many sessions to be sure of using both replicas. With an odd number, a round robin moves each every turn.
@pytest.mark.parametrize(
    ("policy", "sessions", "turns"), [("consistent_hash", 11, 2), ("round_robin", 3, 3), ("cache_aware", 3, 3)]
)
def test_one_capture_or_one_on_each_replica(tokentape, fleet, tmp_path, figure, policy, sessions, turns):
    with (
        tokentape.capture(fleet[0].url, "--source", "first") as first,
        tokentape.capture(fleet[1].url, "--source", "second") as second,
        router(tmp_path, policy, [first.url, second.url]) as front,
        tokentape.capture(front.url) as before,
    ):
        recorded = converse(before.url, sessions, turns, header=policy == "consistent_hash")
    # One request at a time, cache_aware never leaves its first replica.
    used = [capture for capture in (first, second) if list(capture.out.rglob("*.parquet"))]
    assert len(used) == 2 or policy != "round_robin"

    for rows in (stored(before), stored(*used)):
        assert [Counts(*(row[f"{name}_tokens"] for name in Counts._fields)) for row in rows] == recorded
    assert [row["session"] for row in stored(before)] == [row["session"] for row in stored(*used)]
    whole, joined = inspect(tokentape, before.out), inspect(tokentape, *(capture.out for capture in used))
    for key in ("requests", "sessions", "prompt_tokens", "output_tokens", "prefix_reuse", "cached_share"):
        assert whole[key] == joined[key], key
    assert whole["sessions"] == sessions

    merged = tokentape.scratch("merged") / "trace.jsonl"
    assert tokentape("convert", *(capture.out for capture in used), "--out", merged).returncode == 0
    with router(tmp_path, policy, [replica.url for replica in fleet]) as front:
        for name, trace in (("before the router", before.out), ("on each replica", merged)):
            figure(f"captured {name}: {faithful(tokentape, trace, front, recorded, *named(fleet))}")


@pytest.fixture(scope="module")
def support(tokentape, fleet):
    """Three turns of each session, of which the last can be replayed as a window."""
    with tokentape.capture(fleet[0].url) as capture:
        converse(capture.url, SESSIONS, TURNS)
    rows = stored(capture)
    before, first = (row["arrival"] - rows[0]["arrival"] for row in rows[-SESSIONS - 1 :][:2])
    return capture.out, f"{((before + first) / 2).total_seconds():.3f}s"


def test_sessions_stay_on_their_replica(tokentape, behind, support, figure):
    def moved(*flags):
        with behind("consistent_hash") as (front, witnesses):
            run = tokentape.replay(support[0], front, *flags)
        # The first question tells a session.
        sessions = [{e.body["messages"][1]["content"] for e in measured(witness)} for witness in witnesses]
        assert len(sessions[0] | sessions[1]) == SESSIONS
        return len(sessions[0] & sessions[1]), cached_share(run.counts)

    # Without a header that it knows, the router hashes X-Request-Id.
    kept, scattered = moved(), moved("--session-header", "X-Conversation")
    assert kept[0] == moved("--session-header", "X-User-Id")[0] == 0 < scattered[0]
    figure(f"sessions that moved: 0 by default and with X-User-Id ({kept[1]:.1%} cached)")
    figure(f"with a header that the router ignores: {scattered[0]} of {SESSIONS} ({scattered[1]:.1%} cached)")


@pytest.mark.parametrize("policy", ["round_robin", "consistent_hash", "cache_aware"])
@pytest.mark.parametrize("direct", [False, True], ids=["through the router", "named"])
def test_priming_reaches_every_replica(tokentape, fleet, behind, support, figure, policy, direct):
    trace, last_turn = support
    with behind(policy) as (front, witnesses):
        flags = named(witnesses) if direct else []
        warm = tokentape.replay(trace, front, "--cache", "warm", "--from", last_turn, *flags)
        # A new question after the run's system prompt shows whether a replica holds that.
        asked = [warm.seen[0].body["messages"][0], say("user", words(8))]
        primed = [any(e.path.endswith("completions") for e in witness.phase("prime")) for witness in witnesses]
        with connect(fleet[0].url) as first, connect(fleet[1].url) as second:
            holds = [chat(client, asked, stream=False, max_tokens=1)[1].cached >= SYSTEM for client in (first, second)]
        hot = tokentape.replay(trace, front, "--cache", "hot", "--limit", "3", *flags)

    hidden = policy == "cache_aware" and not direct
    assert sum(primed) == sum(holds) == (1 if hidden else 2)
    assert all(("reached only 1 of" in run.printed) == hidden for run in (warm, hot))
    assert all(count.cached >= SYSTEM for count in warm.counts)
    histories = sum(count.cached > SYSTEM + 64 for count in warm.counts)
    assert histories == len(warm.counts) or policy == "round_robin"
    assert [count.cached for count in hot.counts] == [fleet[0].most_cached(count.prompt) for count in hot.counts]
    figure(
        f"warm: the system prompt on {sum(holds)} replicas, {histories} of {len(warm.counts)} histories found, "
        f"{cached_share(warm.counts):.1%} cached; hot: {cached_share(hot.counts):.1%}"
    )


def test_reset_reaches_every_replica(tokentape, fleet, behind, support, figure):
    def reset(*flags):
        asked = [say("user", words(SYSTEM))]
        with behind("round_robin") as (front, _), connect(fleet[0].url) as first, connect(fleet[1].url) as second:

            def holding():
                return sum(chat(c, asked, stream=False, max_tokens=1)[1].cached >= SYSTEM for c in (first, second))

            holding()
            run = tokentape.replay(support[0], front, "--reset-cache", "--limit", "1", *flags)
            return run.record["contract"]["load"]["reset"], holding()

    assert reset(*named(fleet)) == ("verified", 0)
    assert reset() == ("unverified", 1)
    figure("both replicas are flushed when named; through the router one is, and the run says unverified")


def test_real_text_is_salted_by_its_field(tokentape, fleet, tmp_path, figure):
    """A probe that is sent twice lands on two replicas, which must not pass for a server without cache_salt."""
    with router(tmp_path, "round_robin", [replica.url for replica in fleet]) as front:
        with tokentape.capture(front.url, "--mode", "raw") as capture:
            recorded = converse(capture.url, 3, 2)
        figure(faithful(tokentape, capture.out, front, recorded, *named(fleet)))
