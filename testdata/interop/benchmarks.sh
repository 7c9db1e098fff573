#!/usr/bin/env bash
# Installs and runs tokentape's peers: the load generators that read its exports, LiteLLM, and a cache simulator.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=${TOKENTAPE_SERVERS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/tokentape-servers}
[[ $root == /* ]] || root=$PWD/$root

installed() { cmp --silent "$here/requirements-$1.txt" "$root/$1.installed"; }

# install NAME [venv flags]
install() {
  installed "$1" && return
  "$here/servers.sh" install vllm
  rm -f "$root/$1.installed"
  "$root/vllm/bin/python" -m venv --clear --without-pip "${@:2}" "$root/$1"
  "$root/uv/bin/uv" pip install --quiet --cache-dir "$root/uv-cache" --python "$root/$1/bin/python" \
    --no-deps --requirement "$here/requirements-$1.txt"
  cp "$here/requirements-$1.txt" "$root/$1.installed"
}

unset PYTHONDONTWRITEBYTECODE
export HF_HUB_CACHE=$root/hub HF_HUB_DISABLE_TELEMETRY=1 DO_NOT_TRACK=1 NO_PROXY=127.0.0.1 no_proxy=127.0.0.1

case "${1:-} ${2:-}" in
"install " | "install guidellm") install guidellm --system-site-packages ;; # for vLLM's PyTorch, which needs no CUDA
"install aiperf" | "install litellm" | "install kvcache-simulator") install "$2" ;;
"install all") for tool in guidellm aiperf litellm kvcache-simulator; do "$0" install "$tool"; done ;;
"installed vllm") installed guidellm ;;
"installed guidellm" | "installed aiperf" | "installed litellm" | "installed kvcache-simulator") installed "$2" ;;
"guidellm "*) HF_HUB_OFFLINE=1 exec "$root/guidellm/bin/guidellm" "${@:2}" ;;
"aiperf "*)
  # Offline, it wants every file that the cache lists for a model. This view has the files without the list.
  for model in "$root"/hub/models--*; do
    mkdir -p "$root/aiperf/hub/${model##*/}"
    ln -sf "$model"/{refs,snapshots} "$root/aiperf/hub/${model##*/}/"
  done
  HF_HUB_CACHE=$root/aiperf/hub HF_HUB_OFFLINE=1 exec "$root/aiperf/bin/aiperf" "${@:2}"
  ;;
"litellm "*)
  # Left alone, it downloads these tables.
  export LITELLM_LOCAL_MODEL_COST_MAP=True LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS=True LITELLM_LOCAL_BLOG_POSTS=True
  export LITELLM_LOCAL_AUTOROUTER_PRESETS=True LITELLM_LOCAL_POLICY_TEMPLATES=True LITELLM_TELEMETRY_DISABLED=true
  LITELLM_MODE=PRODUCTION LITELLM_LOG=ERROR HF_HUB_OFFLINE=1 exec "$root/litellm/bin/litellm" "${@:2}"
  ;;
"kvcache-simulator "*) exec "$root/kvcache-simulator/bin/kvcache-simulator" "${@:2}" ;; # its first run needs a C++ compiler
"vllm bench")
  # The vllm command fails in this build, so call what it would. GuideLLM's environment adds pandas.
  VLLM_TARGET_DEVICE=cpu HF_HUB_OFFLINE=1 exec "$root/guidellm/bin/python" -c '
from vllm.benchmarks.serve import add_cli_args, main
from vllm.utils.argparse_utils import FlexibleArgumentParser
parser = FlexibleArgumentParser()
add_cli_args(parser)
main(parser.parse_args())' "${@:4}"
  ;;
*)
  echo "usage: benchmarks.sh install [guidellm|aiperf|litellm|kvcache-simulator|all] | installed TOOL" >&2
  echo "       benchmarks.sh guidellm ARGS | aiperf ARGS | litellm ARGS | kvcache-simulator ARGS | vllm bench serve ARGS" >&2
  exit 2
  ;;
esac
