#!/usr/bin/env bash
# Installs and runs, on loopback, LiteLLM as a gateway, the OpenTelemetry Collector, and clients that trace their calls.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=${TOKENTAPE_SERVERS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/tokentape-servers}
[[ $root == /* ]] || root=$PWD/$root

pins() {
  case $1 in
  otel) cat "$here/requirements-otel.txt" ;;
  collector) cat "$here"/collector/{go.mod,main.go} ;;
  esac
}

installed() { pins "$1" | cmp --silent - "$root/$1.installed"; }

once() {
  installed "$1" && return
  rm -rf "${root:?}/$1" "$root/$1.installed"
  "install_$1"
  pins "$1" >"$root/$1.installed"
}

# In a folder of their own, so that the LiteLLM which the benchmark times stays as it is.
install_otel() {
  "$root/uv/bin/uv" pip install --quiet --cache-dir "$root/uv-cache" --python "$root/litellm/bin/python" \
    --target "$root/otel" --no-deps --requirement "$here/requirements-otel.txt"
}

install_collector() {
  CGO_ENABLED=0 go build -C "$here/collector" -trimpath -buildvcs=false -o "$root/collector/otelcol" .
}

# serve_litellm PORT FOLDER UPSTREAM MODEL LOG_URL [SPANS_URL]
serve_litellm() {
  cat >"$2/litellm.yaml" <<YAML
model_list:
  - model_name: $4
    litellm_params: {model: hosted_vllm/$4, api_base: "$3/v1", api_key: none}
litellm_settings: {num_retries: 0, forward_traceparent_to_llm_provider: true, callbacks: [generic_api${6:+, otel}]}
router_settings: {num_retries: 0}
YAML
  export GENERIC_LOGGER_ENDPOINT=$5 DEFAULT_FLUSH_INTERVAL_SECONDS=1 OTEL_EXPORTER=otlp_http OTEL_ENDPOINT=${6:-}
  exec "$here/benchmarks.sh" litellm --config "$2/litellm.yaml" --host 127.0.0.1 --port "$1" --num_workers 1
}

# serve_collector PORT FOLDER
serve_collector() {
  cat >"$2/collector.yaml" <<YAML
receivers: {otlp: {protocols: {http: {endpoint: "127.0.0.1:$1"}}}}
exporters: {file: {path: "$2/spans.jsonl", flush_interval: 100ms}}
service:
  telemetry: {metrics: {level: none}}
  pipelines: {traces: {receivers: [otlp], exporters: [file]}}
YAML
  exec "$root/collector/otelcol" --config "file:$2/collector.yaml"
}

unset PYTHONDONTWRITEBYTECODE
export NO_PROXY=127.0.0.1 no_proxy=127.0.0.1 OTEL_BSP_SCHEDULE_DELAY=200

case "${1:-} $#" in
"install 1")
  "$here/benchmarks.sh" install litellm
  once otel
  once collector
  ;;
"installed 1") "$here/benchmarks.sh" installed litellm && installed otel && installed collector ;;
"litellm 6" | "litellm 7") PYTHONPATH=$root/otel serve_litellm "${@:2}" ;;
"collector 3") serve_collector "${@:2}" ;;
"client 4") PYTHONPATH=$root/otel exec "$root/litellm/bin/python" "$here/traced_client.py" "${@:2}" ;;
*)
  cat >&2 <<'TEXT'
usage: gateway.sh install | installed
       gateway.sh litellm PORT FOLDER UPSTREAM MODEL LOG_URL [SPANS_URL]   its key is LITELLM_MASTER_KEY
       gateway.sh collector PORT FOLDER                                    writes FOLDER/spans.jsonl
       gateway.sh client official|openllmetry URL SPANS_URL                sends the chats on standard input
TEXT
  exit 2
  ;;
esac
