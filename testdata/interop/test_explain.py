"""What explain says that mending a client would save is what it saves."""

import json
import random

import pytest
from clients import chat, connect, say, words
from engines import HERE

PROSE = " ".join((HERE.parents[1] / "LICENSE").read_text().split())
SESSIONS, TURNS = 3, 3


def clock(system, history, number, mended):
    stamp = f"Current time: 2026-03-31 14:{number:02}:{number * 7 % 60:02}."
    if mended:
        return [say("system", system), *history[:-1], say("user", f"{history[-1]['content']} {stamp}")], {}
    return [say("system", f"{stamp}\n{system}"), *history], {}


def shuffled_tools(system, history, number, mended):
    texts = [PROSE[3000 + 400 * i : 3200 + 430 * i] for i in range(6)]
    functions = [{"name": f"f{i}", "description": t, "parameters": {"type": "object"}} for i, t in enumerate(texts)]
    if not mended:
        random.Random(number).shuffle(functions)
    tools = [{"type": "function", "function": function} for function in functions]
    return [say("system", system[:400]), *history], {"tools": tools}


def uncached(url, habit, mended):
    # The opening words keep one recording from hitting on another.
    system, histories, total = f"{words(3)} {PROSE[:2600]}", [[] for _ in range(SESSIONS)], 0
    with connect(url) as client:
        for number in range(SESSIONS * TURNS):
            history = histories[number % SESSIONS]
            history.append(say("user", PROSE[6000 + 200 * number : 6100 + 210 * number]))
            messages, fields = habit(system, history, number, mended)
            reply, counts = chat(client, messages, stream=True, max_tokens=6, **fields)
            history.append(say("assistant", reply))
            total += counts.prompt - counts.cached
    return total


@pytest.mark.on("vllm-tools")
@pytest.mark.parametrize(("habit", "kind"), [(clock, "volatile_prefix"), (shuffled_tools, "tools_changed")])
def test_the_saving_is_real(tokentape, engine, habit, kind, figure):
    with tokentape.capture(engine.url, "--class-from", "user-agent") as capture:
        before = uncached(capture.url, habit, mended=False)
    saved = before - uncached(engine.url, habit, mended=True)
    done = tokentape("explain", capture.out, "--json")
    assert done.returncode == 0, done.stderr
    (finding,) = json.loads(done.stdout)["findings"]
    lost = finding["tokens_lost"]
    figure(f"{finding['kind']}: {lost} tokens lost, {saved} saved of {before} uncached ({lost / saved - 1:+.1%})")
    assert (finding["kind"], finding["class"]) == (kind, "openai-python")
    assert lost == pytest.approx(saved, rel=0.2)
