"""Each API that vLLM serves passes through the proxy unchanged, and replays from a shape trace."""

import json
import re
import urllib.error
import urllib.request

import anthropic
import jsonschema
import numpy as np
import openai
import pyarrow.parquet as pq
import pytest
from clients import connect, connect_anthropic, say
from engines import MODEL, direct
from product import cached_share
from witness import Counts, watch

# These differ between any two replies.
PER_REPLY = {"id", "created", "created_at", "item_id", "call_id"}
MARKER = "zq7marker7qz"
POLICY = (
    "You work at the help desk of Fjord Ferries. Be brief and polite. Refunds take 3-5 working days, and need the "
    "booking code (e.g. FF-20931). Never promise a cabin upgrade; escalate complaints about the crew to a supervisor."
)
QUESTIONS = ["Is the 07:45 to Bergen running today?", "My luggage wasn't on board - where's the lost-property office?"]
DOCUMENTS = [
    "Sailings to Bergen leave at 07:45 and 16:10, weather permitting.",
    "Unclaimed luggage is kept for 90 days at Terminal B's lost-property office.",
    "Dogs travel free of charge, but aren't allowed in the restaurant.",
    POLICY,
]
PORT = {
    "type": "object",
    "properties": {"port": {"type": "string", "enum": ["Bergen", "Oslo"], "description": "Where the ferry leaves"}},
    "required": ["port"],
    "additionalProperties": False,
}
BOOKING = {"type": "object", "properties": {"code": {"type": "string"}, "adults": {"type": "integer", "minimum": 1}}}
TOOLS = [
    ("next_sailing", "Look up the next departure from a port, with delays and cancellations.", PORT),
    ("change_booking", "Change the number of passengers on a booking. Ask the customer to confirm first.", BOOKING),
]
RESPONSES_TOOLS = [{"type": "function", "name": n, "description": d, "parameters": p} for n, d, p in TOOLS]
MESSAGES_TOOLS = [{"name": n, "description": d, "input_schema": p} for n, d, p in TOOLS]
RESULT = '{"departs": "07:45", "delay_min": 10, "vessel": "MS Nordlys"}'


def steady(value):
    if isinstance(value, dict):
        return {key: steady(member) for key, member in value.items() if key not in PER_REPLY}
    return [steady(member) for member in value] if isinstance(value, list) else value


def answer(create, request):
    """Everything that an SDK returns or raises."""
    try:
        reply = create(**request)
    except (openai.APIStatusError, anthropic.APIStatusError) as error:
        return [{"error": type(error).__name__, "status": error.status_code, "body": error.response.text}]
    return [part.model_dump(warnings=False) for part in (reply if request.get("stream") else [reply])]


def responses(url, **request):
    with connect(url) as client:
        return answer(client.responses.create, {"model": MODEL, "temperature": 0, "max_output_tokens": 4} | request)


def messages(url, **request):
    with connect_anthropic(url) as client:
        usual = {"model": MODEL, "max_tokens": 4, "extra_body": {"temperature": 0}}
        return answer(client.messages.create, usual | request)


def chat(url, **request):
    with connect(url) as client:
        return answer(client.chat.completions.create, {"model": MODEL, "max_tokens": 4} | request)


def served(url):
    with connect(url) as client:
        return client.models.list().data[0].id


def embeddings(url, **request):
    with connect(url) as client:
        return answer(client.embeddings.create, {"model": served(url)} | request)


def post(url, path, **request):
    """For the routes that neither SDK has."""
    body = json.dumps({"model": served(url)} | request).encode()
    try:
        with direct.open(urllib.request.Request(url + path, body, {"Content-Type": "application/json"})) as reply:
            return [json.load(reply)]
    except urllib.error.HTTPError as error:
        with error:
            return [{"error": "HTTPError", "status": error.code, "body": error.read()}]


def scoring_calls(url):
    for path in "/rerank", "/v1/rerank", "/v2/rerank":
        yield post(url, path, query=QUESTIONS[0], documents=DOCUMENTS, top_n=2)
    yield post(url, "/v1/rerank", query=POLICY, documents=[*DOCUMENTS[:2], MARKER])
    yield post(url, "/score", text_1=QUESTIONS[1], text_2=DOCUMENTS[1])
    yield post(url, "/v1/score", queries=QUESTIONS[1], documents=DOCUMENTS)
    yield post(url, "/v1/score", queries=QUESTIONS, items=DOCUMENTS[2:])


def embedding_calls(url):
    yield embeddings(url, input=QUESTIONS[0])
    yield embeddings(url, input=DOCUMENTS, encoding_format="float")
    yield embeddings(url, input=[MARKER, "ferry"])
    yield embeddings(url, input=list(range(2000, 2040)))
    yield embeddings(url, input=[[2001, 2002, 2003], list(range(3000, 3020))])
    yield embeddings(url, input=[POLICY * 8, POLICY], extra_body={"truncate_prompt_tokens": -1})


def responses_calls(url):
    policy = f"{POLICY} {MARKER}"
    for i, question in enumerate(QUESTIONS):
        ask = {"instructions": policy, "tools": RESPONSES_TOOLS, "store": False}
        call = {"type": "function_call", "call_id": "c1", "name": "next_sailing", "arguments": '{"port": "Bergen"}'}
        result = {"type": "function_call_output", "call_id": "c1", "output": RESULT}
        yield responses(url, **ask, input=question, stream=i == 0)
        yield responses(url, **ask, input=[say("user", question), call, result], stream=i == 1)
    previous = openai.omit
    for i, text in enumerate([*QUESTIONS, DOCUMENTS[2]]):
        instructions = openai.omit if i == 2 else policy
        reply = responses(url, instructions=instructions, input=text, previous_response_id=previous, stream=i == 1)
        previous = reply[-1].get("response", reply[-1])["id"]
        yield reply


def messages_calls(url):
    policy = f"{POLICY} {MARKER}"
    for i, question in enumerate(QUESTIONS):
        system = [{"type": "text", "text": text} for text in (f"x-anthropic-billing-header: cch={i};", policy)]
        call = {"type": "tool_use", "id": "c1", "name": "next_sailing", "input": {"port": "Bergen"}}
        turns = [
            say("user", question),
            say("assistant", [{"type": "text", "text": "One moment, I'll check."}, call]),
            say("user", [{"type": "tool_result", "tool_use_id": "c1", "content": RESULT}]),
            say("assistant", DOCUMENTS[0]),
            say("user", "Thanks! And can I bring my dog?"),
        ]
        for n in 1, 3, 5:
            yield messages(url, system=system, tools=MESSAGES_TOOLS, messages=turns[:n], stream=(i + n // 2) % 2 == 0)


def completions(url, **request):
    with connect(url) as client:
        return answer(client.completions.create, {"model": MODEL, "max_tokens": 3} | request)


def batch_calls(url):
    yield chat(url, messages=[say("user", POLICY)], n=3, extra_body={"ignore_eos": True})
    yield completions(url, prompt=DOCUMENTS, n=2, stream=True, stream_options={"include_usage": True})
    yield completions(url, prompt=list(range(2000, 2040)))
    yield completions(url, prompt=[[2001, 2002, 2003], list(range(3000, 3020))])


def generating_pairs(url):
    ask = [say("user", QUESTIONS[0])]
    named = {"tools": [RESPONSES_TOOLS[0] | {"strict": True}], "tool_choice": {"type": "function", "name": TOOLS[0][0]}}
    for stream in False, True:
        yield responses(url, input=ask, stream=stream)
        yield responses(url, input=ask, stream=stream, **named, max_output_tokens=16)
        yield responses(url, input=ask, stream=stream, previous_response_id="resp_1")
        yield messages(url, messages=ask, stream=stream)
        yield messages(url, messages=ask, stream=stream, tools=MESSAGES_TOOLS, system=POLICY)
        yield messages(url, messages=ask, stream=stream, model="other")
    first = responses(url, input=ask)[0]["id"]
    yield [responses(url, input="Why?", previous_response_id=first)[0] | {"previous_response_id": None}]
    with connect(url) as client:
        yield [client.responses.retrieve(first).model_dump()]
    with connect_anthropic(url) as client:
        yield [client.messages.count_tokens(model=MODEL, messages=ask).model_dump()]


def pooling_pairs(url):
    yield from scoring_calls(url)
    yield from embedding_calls(url)  # a cross-encoder answers 404
    yield post(url, "/score", text_1=QUESTIONS, text_2="one")


@pytest.mark.on("vllm-tools", "vllm-embedder", full=["vllm-reranker"])
def test_clients_get_the_same_results(tokentape, engine, figure):
    calls = generating_pairs if engine.kind == "vllm" else pooling_pairs
    if engine.kind == "vllm":
        list(calls(engine.url))  # so that each of the calls compared finds the same cache
    want = steady(list(calls(engine.url)))
    with tokentape.capture(engine.url) as capture:
        assert steady(list(calls(capture.url))) == want
    refused = sum("body" in reply[0] for reply in want)
    assert refused == {"vllm": 4, "embedder": 1, "reranker": 7}[engine.kind]
    figure(f"{len(want)} calls agree, {refused} of them errors")


def check_replay(tokentape, engine, calls, figure):
    with watch(engine.url) as witness, tokentape.capture(witness.url) as capture:
        assert [reply for reply in calls(capture.url) if "body" in reply[0]] == []
    sent = [exchange for exchange in witness.exchanges if exchange.request]
    recorded = [exchange.counts for exchange in sent]
    records = pq.read_table(capture.parquet).sort_by("arrival").to_pylist()
    assert [Counts(*(r[f"{name}_tokens"] or 0 for name in Counts._fields)) for r in records] == recorded
    assert not [word for word in (MARKER, "Bergen", "sailing", "luggage") if word in str(records)]

    run = tokentape.replay(capture.out, engine)
    assert [e.path.split("/")[-1] for e in run.seen] == [e.path.split("/")[-1] for e in sent]
    pairs = list(zip(recorded, run.counts, strict=True))
    error = np.percentile([abs(now.prompt - then.prompt) / then.prompt for then, now in pairs], 95)
    figure(
        f"{len(pairs)} requests: prompt error {error:.2%} at p95, "
        f"output exact in {sum(now.output == then.output for then, now in pairs)}, "
        f"cached {cached_share(recorded):.1%} recorded and {cached_share(run.counts):.1%} replayed"
    )
    assert error <= 0.02, pairs
    assert cached_share(run.counts) == pytest.approx(cached_share(recorded), abs=0.03), pairs
    return run


@pytest.mark.on("vllm-tools")
@pytest.mark.parametrize("calls", [responses_calls, messages_calls])
def test_conversations_replay_with_their_tools(tokentape, engine, calls, figure):
    ask = {"messages": [say("user", "Hi")], "max_tokens": 1}
    bare, armed = (
        Counts.of(messages(engine.url, **ask, **more)[0]["usage"]) for more in ({}, {"tools": MESSAGES_TOOLS})
    )
    assert armed.prompt > bare.prompt + 50, "the template does not render tools"
    direct.open(engine.url + "/reset_prefix_cache", b"").close()
    run = check_replay(tokentape, engine, calls, figure)
    assert len(run.seen[0].body["tools"]) == len(TOOLS)


@pytest.mark.on("vllm-tools")
def test_choices_prompt_lists_and_token_ids_replay(tokentape, engine, figure):
    direct.open(engine.url + "/reset_prefix_cache", b"").close()
    check_replay(tokentape, engine, batch_calls, figure)


@pytest.mark.on("vllm-embedder")
def test_embeddings_replay(tokentape, engine, figure):
    check_replay(tokentape, engine, embedding_calls, figure)


@pytest.mark.on("vllm-embedder", full=["vllm-reranker"])
def test_rerank_and_score_replay(tokentape, engine, figure):
    check_replay(tokentape, engine, scoring_calls, figure)


TICKET = {
    "type": "object",
    "$defs": {"Urgency": {"type": "string", "enum": ["today", "someday"]}},
    "properties": {
        "urgency": {"$ref": "#/$defs/Urgency"},
        "booking": {"type": "string", "pattern": "^FF-[0-9]{2}$", "maxLength": 5, "description": f"Ask {MARKER}"},
        "desk": {"anyOf": [{"const": "Bergen"}, {"type": "null"}]},
        "decks": {"type": "array", "items": {"type": "integer", "minimum": 1, "maximum": 9}, "maxItems": 1},
    },
    "required": ["urgency", "booking", "desk", "decks"],
    "additionalProperties": False,
}


def first_schema(body):
    holder = body.get("response_format", {}).get("json_schema") or (body.get("text") or body["output_config"])["format"]
    return holder["schema"]


@pytest.mark.on("vllm-tools")
@pytest.mark.parametrize("mode", ["shape", "redact"])
def test_sanitized_schemas_compile(tokentape, engine, mode, figure):
    ask, named = [say("user", QUESTIONS[1])], {"name": "ticket", "schema": TICKET}
    with tokentape.capture(engine.url, "--mode", mode) as capture:
        chat(capture.url, messages=ask, response_format={"type": "json_schema", "json_schema": named})
        responses(capture.url, input=ask, text={"format": {"type": "json_schema", **named}})
        messages(capture.url, messages=ask, output_config={"format": {"type": "json_schema", "schema": TICKET}})
    run = tokentape.replay(capture.out, engine)
    assert len(run.seen) == 3
    for exchange in run.seen:
        schema = first_schema(exchange.body)
        jsonschema.Draft202012Validator.check_schema(schema)
        assert len(schema["properties"]) == 4 and set(schema["required"]) == set(schema["properties"])
        assert mode != "shape" or not [word for word in (MARKER, "rgency", "Bergen", "FF-") if word in str(schema)]
        # Left to itself the model answers in prose, so a brace shows that the grammar is in force.
        assert re.search(rb'"(content|text)":"\{', exchange.reply), exchange.reply
    figure("vLLM compiled and followed the schema in chat, Responses and Messages")


@pytest.mark.on("vllm-tools")
@pytest.mark.parametrize("mode", ["shape", "redact"])
def test_other_constraints_replay_to_their_end(tokentape, engine, mode):
    """A grammar that ends before the recorded length must not fail the request."""
    ask = [say("user", QUESTIONS[0])]
    constraints = [
        {"choice": ["Bergen", "jane.doe@example.com"]},
        {"regex": "FF-[0-9]{2}"},
        {"grammar": 'root ::= "yes" | "no"'},
        {"json": json.dumps(PORT)},
    ]
    tool = {"tools": [MESSAGES_TOOLS[0] | {"strict": True}], "tool_choice": {"type": "tool", "name": TOOLS[0][0]}}
    with tokentape.capture(engine.url, "--mode", mode) as capture:
        replies = [
            *(
                chat(capture.url, messages=ask, max_tokens=12, extra_body={"structured_outputs": c})
                for c in constraints
            ),
            messages(capture.url, messages=ask, **tool),
            responses(capture.url, input=ask, tools=RESPONSES_TOOLS, tool_choice="required"),
        ]
    assert [reply for reply in replies if "body" in reply[0]] == []
    assert len(tokentape.replay(capture.out, engine).seen) == len(replies)
