"""Files that other tools wrote give the figures that Python works out. No model server is needed."""

import datetime as dt
import json
import random
import shlex
import subprocess
from collections import Counter
from decimal import Decimal
from uuid import UUID

import anthropic
import duckdb
import openai
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from engines import HERE, MODEL
from witness import watch

BENCHMARKS = HERE / "benchmarks.sh"
START = dt.datetime(2026, 3, 2, 9, tzinfo=dt.UTC)


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def agrees(tokentape, figure):
    """Compares what inspect says of a file with some figures, and returns all that it says."""

    def check(path, *flags, **expected):
        done = tokentape("inspect", "--json", path, *flags)
        assert done.returncode == 0, done.stderr
        summary = json.loads(done.stdout)
        assert {name: summary[name] for name in expected} == pytest.approx(expected, abs=2e-6)
        figure(f"{path.name}: " + ", ".join(f"{name} {value:.10g}" for name, value in expected.items()))
        return summary

    return check


@pytest.fixture
def records(tokentape, tmp_path):
    def convert(path, *flags):
        done = tokentape("convert", path, "--out", tmp_path / "converted.jsonl", *flags)
        assert done.returncode == 0, done.stderr
        return rows_of(tmp_path / "converted.jsonl")

    return convert


# Any log, by --columns.


@pytest.fixture(scope="module")
def calls():
    draw = random.Random(1)
    sessions = [UUID(int=draw.getrandbits(128)) for _ in range(40)]
    return [
        {
            "at": START + dt.timedelta(seconds=3 * i, milliseconds=draw.randrange(1000)),
            "chat": draw.choice(sessions),
            "model": draw.choice(["small", "large"]),
            "prompt": draw.randrange(1, 30000),
            "output": draw.randrange(2000) if i % 7 else None,
            "seconds": Decimal(draw.randrange(1000, 9000)) / 1000,
        }
        for i in range(300)
    ]


def totals(calls):
    return {
        "requests": len(calls),
        "sessions": len({call["chat"] for call in calls}),
        "prompt_tokens": sum(call["prompt"] for call in calls),
        "output_tokens": sum(call["output"] or 0 for call in calls),
        "duration_s": (calls[-1]["at"] - calls[0]["at"]).total_seconds(),
    }


def table_of(calls, times):
    def column(name, kind):
        return pa.array([call[name] for call in calls], kind)

    return pa.table(
        {
            "at": times,
            "chat": pa.array([call["chat"].bytes for call in calls], pa.uuid()),
            "model": column("model", pa.string()).dictionary_encode(),
            "prompt": column("prompt", pa.uint32()),
            # pandas has NaN for a missing count.
            "output": column("output", pa.float64()).fill_null(float("nan")),
            "seconds": column("seconds", pa.decimal128(9, 3)),
            "rate": [float("inf")] * len(calls),
            "day": [call["at"].date() for call in calls],
        }
    )


FLAT = "arrival=at,session=chat,model,prompt_tokens=prompt,output_tokens=output,e2e_s=seconds"
NESTED = "arrival=call.at,session=chat,model,prompt_tokens=usage.prompt,output_tokens=usage.output,e2e_s=seconds"


def check_log(agrees, path, columns, calls):
    summary = agrees(path, "--columns", columns, **totals(calls))
    assert dt.datetime.fromisoformat(summary["start"]) == calls[0]["at"]
    assert summary["models"] == Counter(call["model"] for call in calls)
    assert summary["e2e_ms"]["mean"] == pytest.approx(float(sum(call["seconds"] for call in calls)) * 1000 / len(calls))


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("kind", ["timestamp", "zoned", "int96", "number"])
def test_pyarrow_parquet(kind, unit, calls, agrees, tmp_path):
    if unit == "s":
        calls = [call | {"at": call["at"].replace(microsecond=0)} for call in calls]
    times = pa.array([call["at"] for call in calls], pa.timestamp(unit, "Asia/Tokyo" if kind == "zoned" else None))
    path = tmp_path / "log.parquet"
    table = table_of(calls, times.cast(pa.int64()) if kind == "number" else times)
    pq.write_table(table, path, row_group_size=128, use_deprecated_int96_timestamps=kind == "int96")
    check_log(agrees, path, FLAT, calls)


@pytest.fixture
def table(calls):
    return table_of(calls, pa.array([call["at"] for call in calls], pa.timestamp("us")))


def test_pyarrow_structs(table, calls, agrees, tmp_path):
    for name, fields in {"call": ["at", "rate"], "usage": ["prompt", "output"]}.items():
        table = table.append_column(name, table.select(fields).to_struct_array()).drop_columns(fields)
    pq.write_table(table, tmp_path / "log.parquet", compression="zstd")
    check_log(agrees, tmp_path / "log.parquet", NESTED, calls)


def test_pyarrow_csv(table, calls, agrees, tmp_path):
    table = table.drop_columns("chat").append_column("chat", [[str(call["chat"]) for call in calls]])
    pyarrow.csv.write_csv(table, tmp_path / "log.csv")
    check_log(agrees, tmp_path / "log.csv", FLAT, calls)


@pytest.mark.parametrize(
    ("name", "options", "time"),
    [
        ("log.csv", "header", '"at"'),
        ("nulls.csv", r"nullstr '\N'", 'epoch_ms("at")'),
        ("log.csv.gz", "delimiter ';', nullstr 'NULL'", 'epoch("at")'),
        ("log.parquet", "format parquet", '"at"'),
        ("decimal.parquet", "format parquet", 'epoch("at")::decimal(18, 3)'),
        ("wide.parquet", "format parquet", 'epoch("at")::decimal(38, 6)'),
        ("log.jsonl", "format json", '"at"'),
        ("log.json", "format json, array true", 'epoch_ns("at")'),
    ],
)
def test_duckdb(name, options, time, table, calls, agrees, tmp_path):
    output, columns = "try_cast(output as int)", FLAT
    fields = f'{time} as "at", prompt, {output} as output'
    if ".csv" not in name:
        fields, columns = f"{{'at': {time}}} as call, {{'prompt': prompt, 'output': {output}}} as usage", NESTED
    with duckdb.connect() as database:
        database.register("calls", table)
        database.sql(f"copy (select {fields}, chat, model, seconds, day from calls) to '{tmp_path / name}' ({options})")
    check_log(agrees, tmp_path / name, columns, calls)


def test_a_date_is_no_arrival(table, tokentape, tmp_path):
    pq.write_table(table, tmp_path / "log.parquet")
    done = tokentape("inspect", tmp_path / "log.parquet", "--columns", "arrival=day,prompt_tokens=prompt")
    assert done.returncode and '"day" must be a date and a time' in done.stderr


# Messages.

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}


def ask_openai(url, messages, tools):
    more = {"tools": [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]} if tools else {}
    with openai.OpenAI(base_url=url + "/v1", api_key="none") as client:
        system = {"role": "system", "content": "Answer briefly. " * 30}
        reply = client.chat.completions.create(model=MODEL, messages=[system, *messages], max_tokens=5, **more)
    return reply, reply.usage.prompt_tokens, reply.usage.completion_tokens


def ask_anthropic(url, messages, tools):
    more = {"tools": [{"name": "weather", "input_schema": SCHEMA}]} if tools else {}
    with anthropic.Anthropic(base_url=url, api_key="none") as client:
        system = "Answer briefly. " * 30
        reply = client.messages.create(model=MODEL, system=system, messages=messages, max_tokens=5, **more)
    usage = reply.usage
    cache = (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0)
    return reply, usage.input_tokens + cache, usage.output_tokens


@pytest.mark.parametrize(("ask", "api"), [(ask_openai, "chat"), (ask_anthropic, "messages")])
def test_logged_sdk_bodies(ask, api, simulator, agrees, records, tmp_path):
    log, prompts, outputs = [], 0, 0
    with watch(simulator) as witness:
        for chat in range(3):
            messages = []
            for turn in range(3):
                messages.append({"role": "user", "content": f"How is the weather in town {chat}, on day {turn}?"})
                reply, prompt, output = ask(witness.url, messages, tools=chat == 1)
                messages.append({"role": "assistant", "content": "Mild."})
                at = START + dt.timedelta(seconds=1.5 * len(log))
                log.append({"timestamp": at.isoformat(), "session_id": str(chat), "response": reply.model_dump()})
                prompts, outputs = prompts + prompt, outputs + output
    bodies = [exchange.body for exchange in witness.exchanges]
    path = write_rows(tmp_path / "log.jsonl", [row | {"request": body} for row, body in zip(log, bodies, strict=True)])
    agrees(path, requests=9, sessions=3, prompt_tokens=prompts, output_tokens=outputs, duration_s=12)

    bare = records(write_rows(tmp_path / "bodies.jsonl", bodies))
    assert [(record["api"], record["body"]) for record in bare] == [(api, body) for body in bodies]


def test_taubench(taubench, agrees, records):
    talks = [task["traj"] for task in json.loads(taubench.read_text())]
    prompts = [[talk[:i] for i, message in enumerate(talk) if message["role"] == "assistant"] for talk in talks]
    agrees(taubench, "--columns", "transcript=traj", requests=sum(map(len, prompts)), sessions=len(talks))

    def words(messages):
        return json.dumps([(m["role"], m["content"], m.get("tool_calls")) for m in messages])

    read = Counter(words(record["body"]["messages"]) for record in records(taubench, "--columns", "transcript=traj"))
    assert read == Counter(words(prompt) for talk in prompts for prompt in talk)

    pairs = zip(talks, prompts, strict=True)
    requests = sum(len(each) if talk[-1]["role"] == "assistant" else 1 for talk, each in pairs)
    agrees(taubench, "--columns", "messages=traj", requests=requests)


def test_a_data_set_in_parquet_reads_as_in_json(agrees, records, tmp_path):
    """Arrow gives every message every field."""
    call = {"id": "a", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    talk = [
        {"role": "user", "content": "Is it <5 degrees?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "4", "tool_call_id": "a"},
        {"role": "assistant", "content": "Yes."},
    ]
    rows = [{"messages": talk}, {"messages": [talk[0], talk[3]]}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "set.parquet")
    agrees(tmp_path / "set.parquet", requests=3, sessions=2)
    clean = [record["body"] for record in records(write_rows(tmp_path / "set.jsonl", rows))]
    (tmp_path / "converted.jsonl").unlink()
    assert [record["body"] for record in records(tmp_path / "set.parquet")] == clean


# Langfuse.


def test_langfuse_api_pages(calls, agrees, tmp_path):
    """The server is not run. Its SDK's model of a page writes the file, with usage split as the server splits it."""
    from langfuse import api  # slow to import, and only needed here

    def observation(i, call, kind):
        cached, output = call["prompt"] // 3, call["output"] or 0
        usage = {"input": call["prompt"] - cached, "input_cached_tokens": cached, "total": call["prompt"] + output}
        usage |= {"output": output - output // 2, "output_reasoning_tokens": output // 2}
        generation = {
            "model": call["model"],
            "usage_details": usage,
            "model_parameters": {"temperature": 1, "max_tokens": "Infinity"},
            "input": json.dumps([{"role": "user", "content": f"Question {i}"}]) if i % 2 else None,
        }
        return api.ObservationV2(
            id=f"{kind}-{i}",
            trace_id=str(i),
            project_id="project",
            type=kind,
            session_id=str(call["chat"]),
            start_time=call["at"],
            end_time=call["at"] + dt.timedelta(seconds=float(call["seconds"])),
            **(generation if kind == "GENERATION" else {}),
        )

    newest_first = [observation(i, call, kind) for i, call in enumerate(calls) for kind in ("GENERATION", "SPAN")][::-1]
    pages = [api.ObservationsV2Response(data=newest_first[i : i + 250], meta={}) for i in (0, 250, 500)]
    path = tmp_path / "observations.json"
    path.write_text("\n".join(page.json() for page in pages))
    summary = agrees(path, **totals(calls))
    assert summary["models"] == Counter(call["model"] for call in calls)


# AIPerf.


@pytest.fixture
def aiperf(tokentape, full, tmp_path):
    if not full:
        pytest.skip("AIPerf runs with --full")
    if subprocess.run([BENCHMARKS, "installed", "aiperf"]).returncode:
        pytest.skip(f"AIPerf is not installed; see {BENCHMARKS.name}")

    def run(command):
        words = [BENCHMARKS, "aiperf", *shlex.split(command)]
        ran = subprocess.run(words, cwd=tmp_path, env=tokentape.env, capture_output=True, text=True, timeout=300)
        assert ran.returncode == 0, (ran.stdout + ran.stderr)[-4000:]

    return run


def test_aiperf_synthesis(aiperf, agrees, tmp_path):
    """Its later turns have only their new tokens."""
    aiperf("synthesize agentic-code --num-sessions 20 --output .")
    (path,) = tmp_path.rglob("dataset.jsonl")
    rows, context, clock, prompts = rows_of(path), Counter(), Counter(), 0
    for row in rows:
        session = row["session_id"]
        clock[session] += row.get("timestamp", 0) + row.get("delay", 0)
        prompts += context[session] + row["input_length"]
        context[session] += row["input_length"] + row["output_length"]
    expected = {"prompt_tokens": prompts, "output_tokens": sum(row["output_length"] for row in rows)}
    summary = agrees(path, requests=len(rows), sessions=20, duration_s=max(clock.values()) / 1000, **expected)
    assert summary["prefix_reuse"] > 0.9


def turn(i, field="text"):
    when = {"delay": 150} if i % 2 else {"timestamp": 100 * i}
    return {field: f"Tell me of river {i}.", "output_length": 3 + i, **when}


AIPERF_INPUTS = {
    "single_turn": [{"session_id": str(i // 2), **turn(i)} for i in range(6)],
    "multi_turn": [
        {"session_id": "a", "turns": [{"role": "system", "text": "Be brief."}, turn(0), turn(1)]},
        {"turns": [turn(2), turn(3)]},
        {"session_id": "b", "turns": [turn(4)]},
        {"session_id": "b", "turns": [turn(5)]},
    ],
    "mooncake_trace": [{"session_id": str(i // 2), **turn(i, "text_input")} for i in range(6)],
}


@pytest.mark.parametrize("kind", AIPERF_INPUTS)
def test_aiperf_sends_what_we_read(kind, aiperf, simulator, agrees, records, tmp_path):
    path = write_rows(tmp_path / f"{kind}.jsonl", AIPERF_INPUTS[kind])
    # It looks for times only at the top of the first row.
    pace = "--conversation-num 3 --concurrency 3" if kind == "multi_turn" else "--fixed-schedule"
    with watch(simulator) as witness:
        aiperf(
            f"profile --model {MODEL} --url {witness.url} --endpoint-type chat --streaming --input-file {path}"
            f" --custom-dataset-type {kind} {pace}"
            " --no-gpu-telemetry --no-server-metrics --ui-type none --workers-max 2"
        )
    sent = [exchange.body for exchange in witness.exchanges if exchange.path == "/v1/chat/completions"]
    outputs = sum(body["max_completion_tokens"] for body in sent)
    agrees(path, requests=len(sent), sessions=3, output_tokens=outputs, duration_s=0.55)

    def outline(body):
        return [(m["role"], "" if m["role"] == "assistant" else m["content"]) for m in body["messages"]]

    assert sorted(outline(record["body"]) for record in records(path)) == sorted(map(outline, sent))
