"""Prints the fields of the installed vLLM's requests, by API and place. It runs in vLLM's own Python."""

import importlib
import json
from typing import Annotated, Any, get_args, get_origin

MODELS = [
    ("chat", "body", "entrypoints.openai.chat_completion.protocol", "ChatCompletionRequest"),
    ("chat", "message", "renderers.chat_utils", "CustomChatCompletionMessageParam"),
    ("chat", "tool", "entrypoints.openai.chat_completion.protocol", "ChatCompletionToolsParam"),
    ("chat", "function", "entrypoints.generate.base.protocol", "FunctionDefinition"),
    ("completions", "body", "entrypoints.openai.completion.protocol", "CompletionRequest"),
    ("responses", "body", "entrypoints.openai.responses.protocol", "ResponsesRequest"),
    ("messages", "body", "entrypoints.anthropic.protocol", "AnthropicMessagesRequest"),
    ("messages", "message", "entrypoints.anthropic.protocol", "AnthropicMessage"),
    ("messages", "tool", "entrypoints.anthropic.protocol", "AnthropicTool"),
    ("embeddings", "body", "entrypoints.pooling.embed.protocol", "EmbeddingRequest"),
    ("rerank", "body", "entrypoints.pooling.scoring.protocol", "RerankRequest"),
    ("score", "body", "entrypoints.pooling.scoring.protocol", "ScoreRequest"),
]


def names(model: Any) -> set[str]:
    """Of a pydantic model, a TypedDict, or a union of them."""
    if get_origin(model) is Annotated:
        return names(get_args(model)[0])
    if choices := get_args(model):
        return {name for choice in choices for name in names(choice)}
    if hasattr(model, "model_fields"):
        return {field.alias or name for name, field in model.model_fields.items()}
    return set(model.__annotations__)


if __name__ == "__main__":
    fields = [
        (api, place, name)
        for api, place, module, model in MODELS
        for name in sorted(names(getattr(importlib.import_module(f"vllm.{module}"), model)))
    ]
    print(json.dumps(fields))
