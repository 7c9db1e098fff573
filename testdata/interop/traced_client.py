"""Sends chats from standard input with a real instrumentation of the OpenAI SDK. Run by gateway.sh."""

import json
import os
import sys
from importlib import import_module

import openai

INSTRUMENTATIONS = {"official": "instrumentation.genai.openai", "openllmetry": "instrumentation.openai"}


def main(instrumentation: str, url: str, spans_url: str) -> None:
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
    # By name, since the type checker's environment lacks these.
    sdk, export, otlp, library = (
        import_module("opentelemetry." + name)
        for name in (
            "sdk.trace",
            "sdk.trace.export",
            "exporter.otlp.proto.http.trace_exporter",
            INSTRUMENTATIONS[instrumentation],
        )
    )
    provider = sdk.TracerProvider()
    provider.add_span_processor(export.BatchSpanProcessor(otlp.OTLPSpanExporter(endpoint=spans_url)))
    library.OpenAIInstrumentor().instrument(tracer_provider=provider)

    http = openai.DefaultHttpxClient(trust_env=False)
    client = openai.OpenAI(base_url=url + "/v1", max_retries=0, timeout=600, http_client=http)
    with provider.get_tracer("application").start_as_current_span("task"):
        for request in json.load(sys.stdin):
            try:
                reply = client.chat.completions.create(**request)
                usage = (list(reply)[-1] if request.get("stream") else reply).usage
                print(usage.model_dump_json())
            except openai.BadRequestError:
                print("null")
    provider.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
