"""Traffic from the official OpenAI SDK."""

import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import anthropic
import openai
from engines import HERE, MODEL
from witness import Counts

Message = dict[str, Any]
WORDS = (HERE.parents[1] / "internal/workload/filler/words.txt").read_text().split()


def connect(url: str, api_key: str = "none", **options: Any) -> openai.OpenAI:
    http = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=url + "/v1", api_key=api_key, max_retries=0, timeout=600, http_client=http, **options)


def connect_anthropic(url: str) -> anthropic.Anthropic:
    http = anthropic.DefaultHttpxClient(trust_env=False)
    return anthropic.Anthropic(base_url=url, api_key="none", max_retries=0, timeout=600, http_client=http)


def words(tokens: int) -> str:
    """New text of a known length, which no server has cached."""
    return " ".join(random.choices(WORDS, k=tokens))


def chat(client: openai.OpenAI, messages: list[Message], stream: bool, **fields: Any) -> tuple[str, Counts]:
    request: Any = {"model": MODEL, "messages": messages, "temperature": 0} | fields
    if not stream:
        reply = client.chat.completions.create(**request)
        return reply.choices[0].message.content or "", Counts.of(reply.usage.model_dump())
    chunks: list[Any] = list(
        client.chat.completions.create(**request, stream=True, stream_options={"include_usage": True})
    )
    text = "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)
    return text, Counts.of(chunks[-1].usage.model_dump())


def say(role: str, text: str) -> Message:
    return {"role": role, "content": text}


def airline_conversations(path: Path, count: int, turns: int, policy_chars: int) -> list[list[Message]]:
    """The start of the first tau-bench conversations that call a tool early enough to send its result."""
    # The opening words keep a recording from hitting on an earlier one.
    opening, chosen = words(3) + "\n", []
    for task in json.loads(path.read_text(encoding="utf-8")):
        messages = task["traj"][: 2 * turns + 1]
        if len(messages) > 2 * turns and any(m["role"] == "tool" for m in messages):
            policy = say("system", opening + messages[0]["content"][:policy_chars])
            chosen.append([policy, *(m | {"content": m["content"] and m["content"][:240]} for m in messages[1:])])
    return chosen[:count]


def prompts(conversation: list[Message]) -> Iterator[list[Message]]:
    """What the client had sent before each assistant turn."""
    return (conversation[:i] for i, message in enumerate(conversation) if message["role"] == "assistant")


def tools_called(conversations: list[list[Message]]) -> list[dict[str, Any]]:
    """Definitions for the calls in some conversations; tau-bench's file has none."""
    calls = [call["function"] for messages in conversations for m in messages for call in m.get("tool_calls") or []]
    tools = []
    for name, arguments in {call["name"]: json.loads(call["arguments"]) for call in calls}.items():
        properties = {key: {"type": "string", "description": f"The {key.replace('_', ' ')}."} for key in arguments}
        function = {
            "name": name,
            "description": f"Call the airline's booking system to {name.replace('_', ' ')}.",
            "parameters": {"type": "object", "properties": properties, "required": list(arguments)},
        }
        tools.append({"type": "function", "function": function})
    return tools
