"""Counts what a LiteLLM log or a Collector's file holds, with no code of tokentape's. It also runs as a script."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple


class Call(NamedTuple):
    start_s: float
    prompt: int
    output: int


class Totals(NamedTuple):
    requests: int
    prompt: int
    output: int
    duration_s: float  # from the first arrival to the last

    @classmethod
    def of(cls, calls: list[Call]) -> "Totals":
        starts = [call.start_s for call in calls]
        return cls(len(calls), sum(c.prompt for c in calls), sum(c.output for c in calls), max(starts) - min(starts))


def litellm_calls(lines: Iterable[bytes]) -> list[Call]:
    payloads = [payload for line in lines for payload in json.loads(line)]
    return [Call(p["startTime"], p["prompt_tokens"], p["completion_tokens"]) for p in payloads]


def scopes(line: bytes) -> list[Any]:
    return [scope for resource in json.loads(line)["resourceSpans"] for scope in resource["scopeSpans"]]


def span_calls(lines: Iterable[bytes], library: str) -> list[Call]:
    """The calls that one instrumentation traced. vLLM has a span for each prompt and each choice."""
    requests: dict[str, list[tuple[str, Call]]] = defaultdict(list)
    for scope in (scope for line in lines for scope in scopes(line) if library in scope["scope"]["name"]):
        for span in scope["spans"]:
            said = {a["key"]: next(iter(a["value"].values()), None) for a in span.get("attributes", [])}
            if span["name"] != "llm_request" and "gen_ai.operation.name" not in said:
                continue
            prompt = said.get("gen_ai.usage.input_tokens") or said.get("gen_ai.usage.prompt_tokens") or 0
            output = said.get("gen_ai.usage.output_tokens") or said.get("gen_ai.usage.completion_tokens") or 0
            name = said.get("gen_ai.request.id") or span["spanId"]
            call = Call(int(span["startTimeUnixNano"]) / 1e9, int(prompt), int(output))
            requests[re.sub(r"^(cmpl-.*)-\d+$", r"\1", name)].append((name, call))
    return [
        Call(
            min(c.start_s for _, c in spans),
            sum(c.prompt for c in dict(spans).values()),
            sum(c.output for _, c in spans),
        )
        for spans in requests.values()
    ]


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as file:
        print(Totals.of(span_calls(file, sys.argv[2]) if sys.argv[2:] else litellm_calls(file)))
