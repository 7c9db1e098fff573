"""Every filler word is one token in real tokenizers, alone and in long runs."""

import base64
import random
import re
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

import pytest
import sentencepiece
import tiktoken
import tokenizers
from huggingface_hub import hf_hub_download

WORDS = (Path(__file__).parents[2] / "internal/workload/filler/words.txt").read_text().splitlines()

Count = Callable[[str], int]


def packaged(package: str, path: str) -> Path:
    return Path(str(distribution(package).locate_file(path)))


def from_hub(repo: str) -> Count:
    tokenizer = tokenizers.Tokenizer.from_file(hf_hub_download(repo, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return lambda text: len(tokenizer.encode(text, add_special_tokens=False).ids)


def from_ranks(package: str, path: str) -> Count:
    rows = (line.split() for line in packaged(package, path).read_text().splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in rows}
    # On lower-case words and single separators, each model's own split pattern comes down to this.
    encoding = tiktoken.Encoding(path, pat_str=r" ?[a-z]+|\s", mergeable_ranks=ranks, special_tokens={})
    return lambda text: len(encoding.encode(text))


def from_sentencepiece(package: str, path: str) -> Count:
    processor = sentencepiece.SentencePieceProcessor(model_file=str(packaged(package, path)))
    return lambda text: len(processor.encode(text))


def from_tekken(package: str, path: str) -> Count:
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    tokenizer = Tekkenizer.from_file(packaged(package, path))
    return lambda text: len(tokenizer.encode(text, bos=False, eos=False))


LOADERS: dict[str, Callable[[], Count]] = {
    "smollm2": partial(from_hub, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "gpt2": partial(from_hub, "openai-community/gpt2"),
    "bert": partial(from_hub, "sentence-transformers/all-MiniLM-L6-v2"),
    "llama3": partial(from_ranks, "llama-models", "llama_models/llama3/tokenizer.model"),
    "llama4": partial(from_ranks, "llama-models", "llama_models/llama4/tokenizer.model"),
    "qwen": partial(from_ranks, "dashscope", "dashscope/resources/qwen.tiktoken"),
    "mistral-7b": partial(from_sentencepiece, "mistral-common", "mistral_common/data/tokenizer.model.v1"),
    "mistral-tekken": partial(from_tekken, "mistral-common", "mistral_common/data/tekken_240911.json"),
}
REQUIRED = {"smollm2", "gpt2", "bert"}


@cache
def load(name: str) -> Count:
    """Count the tokens that a text adds after a line break, as it follows a role in a chat template.

    The line break also keeps SentencePiece from putting its own space before the text.
    """
    count = LOADERS[name]()
    return lambda text: count("\n" + text) - count("\n")


@pytest.fixture(scope="module", params=LOADERS)
def count(request) -> Count:
    try:
        return load(request.param)
    except (ImportError, PackageNotFoundError) as error:
        if request.param in REQUIRED:
            raise
        pytest.skip(f"tokenizer {request.param} is not installed: {error}")


def test_list_is_sorted_plain_words():
    assert len(WORDS) >= 1200
    assert sorted(set(WORDS)) == WORDS
    assert [word for word in WORDS if not re.fullmatch("[a-z]{3,8}", word)] == []


def test_no_word_has_a_meaning_in_templates_or_json():
    reserved = {"user", "system", "tool", "tools", "model", "think", "function", "true", "false", "null"}
    assert reserved.isdisjoint(WORDS)


def test_each_word_is_one_token(count, request, capsys):
    with capsys.disabled():
        print(f"\nloaded tokenizer {request.node.callspec.id}; checking {len(WORDS)} words", end=" ")
    assert count("xqzvkjwq") > 1
    assert [word for word in WORDS if count(word) != 1] == []
    assert [word for word in WORDS if count(" " + word) != 1] == []


def test_joined_words_are_one_token_each(count):
    for run in (WORDS, random.Random(1).choices(WORDS, k=20_000)):
        assert count(" ".join(run)) == len(run)
