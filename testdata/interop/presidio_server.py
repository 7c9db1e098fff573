"""Serves Presidio's own AnalyzerEngine on loopback: presidio_server.py PORT SPACY_MODEL.

The presidio-analyzer package has no server; that exists only in its container image.
This one takes the same POST /analyze, and answers in the same form.
"""

import importlib
import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any


def load_engine(model: str) -> Any:
    # Imported by name because they live in an environment that mypy does not see.
    presidio = importlib.import_module("presidio_analyzer")
    nlp = importlib.import_module("presidio_analyzer.nlp_engine")
    tldextract: Any = importlib.import_module("tldextract")
    # Otherwise the email recognizer downloads the list of public suffixes.
    tldextract.extract = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)

    configuration = nlp.NlpEngineProvider().nlp_configuration
    configuration["models"] = [{"lang_code": "en", "model_name": model}]
    return presidio.AnalyzerEngine(nlp_engine=nlp.NlpEngineProvider(nlp_configuration=configuration).create_engine())


def serve(port: int, engine: Any) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path != "/analyze":
                self.answer(404, {"error": "not found"})
            elif not asked.get("text") or asked.get("language") != "en":
                self.answer(500, {"error": "no text, or an unsupported language"})
            else:
                results = engine.analyze(asked["text"], "en", score_threshold=asked.get("score_threshold"))
                self.answer(200, [result.to_dict() for result in results])

        def answer(self, status: int, value: object) -> None:
            body = json.dumps(value).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    server = HTTPServer(("127.0.0.1", port), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    serve(int(sys.argv[1]), load_engine(sys.argv[2]))
