"""Record a real server's answers as fixtures. README.md has the commands."""

import argparse
import json
import os
import re
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
STREAM = {"stream": True}
USAGE = {**STREAM, "stream_options": {"include_usage": True}}
RESET = {"vllm": "/reset_prefix_cache", "llamacpp": "/slots/0?action=erase", "sglang": "/flush_cache"}
ABOUT = {"vllm": "version", "llamacpp": "props"}
CITY = {
    "type": "object",
    "properties": {"city": {"type": "string", "enum": ["Paris", "Oslo"]}},
    "required": ["city"],
    "additionalProperties": False,
}
METRIC_FAMILIES = re.compile(
    rb"(# (HELP|TYPE) )?(vllm|llamacpp|sglang):("
    rb"num_requests_running|num_requests_waiting|kv_cache_usage_perc|num_preemptions_total|cache_config_info"
    rb"|prefix_cache_(queries|hits)_total|(prompt|generation)_tokens_total|prompt_tokens_cached_total"
    rb"|time_to_first_token_seconds(_bucket|_count|_sum)?"
    rb"|requests_processing|requests_deferred|tokens_predicted_total"
    rb"|num_(running|queue)_reqs|token_usage|cached_tokens_total|max_total_num_tokens"
    rb"|queue_time_seconds(_bucket|_count|_sum)?"
    rb")[ {]"
)


@dataclass(frozen=True)
class Case:
    name: str
    path: str
    body: bytes | None = None
    method: str = "POST"
    status: int = 200


def post(name: str, path: str, status: int = 200, **fields: Any) -> Case:
    body = json.dumps({"model": MODEL, "temperature": 0, **fields}) + "\n"
    return Case(name, path, body.encode(), status=status)


def user(text: str) -> dict[str, Any]:
    return {"role": "user", "content": text}


def chat(name: str, **fields: Any) -> Case:
    return post(name, "/v1/chat/completions", **{"messages": [user("Say hi.")], "max_tokens": 16, **fields})


def completions(name: str, **fields: Any) -> Case:
    return post(name, "/v1/completions", prompt="The capital of France is", max_tokens=6, **fields)


def plain_cases(server: str) -> list[Case]:
    vllm = server == "vllm"
    malformed = 500 if server == "llamacpp" else 400
    # SGLang's page is left out: it lists some 600 settings.
    about = [Case(ABOUT[server], "/" + ABOUT[server], method="GET")] if server in ABOUT else []
    long_prompt = [user("Count the boats. " + "One more boat sails past the bridge. " * 10)]
    return [
        Case("reset", RESET[server]),
        chat("chat"),
        chat("chat_stream", **STREAM),
        chat("chat_stream_usage", **USAGE),
        chat("chat_stream_ignore_eos", ignore_eos=True, **USAGE),
        chat("chat_cache_miss", messages=long_prompt, max_tokens=3, **USAGE),
        chat("chat_cache_hit", messages=long_prompt, max_tokens=3, **USAGE),
        completions("completions"),
        completions("completions_stream", **STREAM),
        completions("completions_stream_usage", **USAGE),
        post("responses", "/v1/responses", input="Say hi.", max_output_tokens=16),
        post("responses_stream", "/v1/responses", input="Say hi.", max_output_tokens=16, stream=True),
        post("messages", "/v1/messages", messages=[user("Say hi.")], max_tokens=16),
        post("messages_stream", "/v1/messages", messages=[user("Say hi.")], max_tokens=16, stream=True),
        chat("chat_unknown_model", model="no-such-model", status=404 if vllm else 200),
        chat("chat_error_context", messages=[user("1" * 4200)], status=400, **USAGE),
        chat("chat_error_schema", messages="Say hi.", status=400),
        Case("chat_error_malformed", "/v1/chat/completions", b'{"messages": [\n', status=malformed),
        Case("models", "/v1/models", method="GET"),
        *about,
        Case("metrics", "/metrics", method="GET"),
    ]


def choice_cases(server: str) -> list[Case]:
    # vLLM refuses several choices at temperature 0. A seed ends an SGLang that lacks its compiled kernels.
    two = {"n": 2, "temperature": 0.7, **({} if server == "sglang" else {"seed": 1}), "max_tokens": 4}
    return [chat("chat_n2", **two), chat("chat_n2_stream_usage", **two, **USAGE)]


def tool_cases() -> list[Case]:
    # Without strict, vLLM leaves the arguments to the model, which is too small to get them right.
    tool = {"name": "get_weather", "description": "Weather in a city", "parameters": CITY, "strict": True}
    call = {"id": "c1", "type": "function", "function": {"name": "get_weather", "arguments": '{"city":"Paris"}'}}
    fields = {
        # llama.cpp ignores a named tool_choice, so the history shows the model a call to imitate.
        "messages": [
            user("Weather in Paris?"),
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c1", "content": "Sunny"},
            user("Weather in Oslo?"),
        ],
        "tools": [{"type": "function", "function": tool}],
        "tool_choice": {"type": "function", "function": {"name": "get_weather"}},
        "chat_template_kwargs": {"enable_thinking": False},
        "max_tokens": 100,
    }
    return [chat("chat_tool", **fields), chat("chat_tool_stream_usage", **fields, **USAGE)]


def reasoning_cases() -> list[Case]:
    fields = {"chat_template_kwargs": {"enable_thinking": True}, "max_tokens": 8}
    return [chat("chat_reasoning", **fields), chat("chat_reasoning_stream_usage", **fields, **USAGE)]


def dialect_cases() -> list[Case]:
    tool = {"name": "get_weather", "description": "Weather in a city", "strict": True}
    responses: dict[str, Any] = {
        "input": "Weather in Oslo?",
        "tools": [{"type": "function", **tool, "parameters": CITY}],
        "tool_choice": {"type": "function", "name": "get_weather"},
        "max_output_tokens": 100,
    }
    messages: dict[str, Any] = {
        "messages": [user("Weather in Oslo?")],
        "tools": [{**tool, "input_schema": CITY}],
        "tool_choice": {"type": "tool", "name": "get_weather"},
        "max_tokens": 100,
    }
    return [
        post("responses_tool", "/v1/responses", **responses),
        post("responses_tool_stream", "/v1/responses", stream=True, **responses),
        post("responses_length_stream", "/v1/responses", input="Say hi.", max_output_tokens=2, stream=True),
        post("responses_error_previous", "/v1/responses", 404, input="Say hi.", previous_response_id="resp_1"),
        post("messages_tool", "/v1/messages", **messages),
        post("messages_tool_stream", "/v1/messages", stream=True, **messages),
        post("messages_length_stream", "/v1/messages", messages=[user("Say hi.")], max_tokens=2, stream=True),
        post("messages_unknown_model", "/v1/messages", 404, model="other", messages=[user("Hi")], max_tokens=2),
    ]


def pooling_cases() -> list[Case]:
    def case(name: str, path: str, **fields: Any) -> Case:
        return Case(name, path, json.dumps({"model": EMBEDDER, **fields}).encode() + b"\n")

    query, documents = "red boat", ["the boat is red", "a green tree"]
    return [
        case("embeddings", "/v1/embeddings", input=query),
        case("embeddings_base64", "/v1/embeddings", input=documents, encoding_format="base64"),
        case("rerank", "/v1/rerank", query=query, documents=documents),
        case("score", "/v1/score", queries=query, documents=documents),
    ]


def servers_dir() -> str:
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return os.path.abspath(os.environ.get("TOKENTAPE_SERVERS_DIR") or Path(cache, "tokentape-servers"))


def record(case: Case, port: int, folder: Path) -> None:
    connection = HTTPConnection("127.0.0.1", port, timeout=120)
    connection.request(case.method, case.path, case.body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    body = response.read().replace(servers_dir().encode(), b"/models")
    connection.close()
    if response.status != case.status:
        raise SystemExit(f"{case.name}: want status {case.status}, got {response.status}: {body[:300]!r}")
    if case.name == "metrics":
        body = b"".join(line for line in body.splitlines(keepends=True) if METRIC_FAMILIES.match(line))
    head = f"HTTP/1.1 {response.status} {response.reason}\r\nContent-Type: {response.headers['Content-Type']}\r\n\r\n"
    (folder / f"{case.name}.response.http").write_bytes(head.encode() + body)
    if case.body is not None:
        (folder / f"{case.name}.request.json").write_bytes(case.body)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server", choices=list(RESET))
    parser.add_argument("port", type=int)
    parser.add_argument("groups", nargs="+", choices=["plain", "choices", "tools", "reasoning", "dialects", "pooling"])
    args = parser.parse_args()
    folder = Path(__file__).parent / args.server
    folder.mkdir(exist_ok=True)
    groups = {
        "plain": plain_cases(args.server),
        "choices": choice_cases(args.server),
        "tools": tool_cases(),
        "reasoning": reasoning_cases(),
        "dialects": dialect_cases(),
        "pooling": pooling_cases(),
    }
    for group in args.groups:
        for case in groups[group]:
            record(case, args.port, folder)


if __name__ == "__main__":
    main()
