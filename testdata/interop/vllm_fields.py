"""Prints the fields of the installed vLLM's requests, by API and place. It runs in vLLM's own Python."""

import importlib
import json
from typing import Any, get_args

MODELS = [
    ("chat", "body", "openai.chat_completion.protocol", "ChatCompletionRequest"),
    ("chat", "message", "chat_utils", "CustomChatCompletionMessageParam"),
    ("chat", "tool", "openai.chat_completion.protocol", "ChatCompletionToolsParam"),
    ("chat", "function", "generate.base.protocol", "FunctionDefinition"),
    ("completions", "body", "openai.completion.protocol", "CompletionRequest"),
    ("responses", "body", "openai.responses.protocol", "ResponsesRequest"),
    ("messages", "body", "anthropic.protocol", "AnthropicMessagesRequest"),
    ("messages", "message", "anthropic.protocol", "AnthropicMessage"),
    ("messages", "tool", "anthropic.protocol", "AnthropicTool"),
    ("embeddings", "body", "pooling.embed.protocol", "EmbeddingRequest"),
    ("rerank", "body", "pooling.scoring.protocol", "RerankRequest"),
    ("score", "body", "pooling.scoring.protocol", "ScoreRequest"),
]


def names(model: Any) -> set[str]:
    """Of a pydantic model, a TypedDict, or a union of them."""
    if choices := get_args(model):
        return {name for choice in choices for name in names(choice)}
    if hasattr(model, "model_fields"):
        return {field.alias or name for name, field in model.model_fields.items()}
    return set(model.__annotations__)


if __name__ == "__main__":
    fields = [
        (api, place, name)
        for api, place, module, model in MODELS
        for name in sorted(names(getattr(importlib.import_module(f"vllm.entrypoints.{module}"), model)))
    ]
    print(json.dumps(fields))
