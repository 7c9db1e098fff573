#!/usr/bin/env bash
# Installs and starts real inference servers on loopback, and runs the Python suite.
# Needs Linux on x86-64 (AVX2 or later), python3 with venv, and micromamba.
set -euo pipefail

usage() {
  cat >&2 <<'TEXT'
usage: servers.sh install [tools|vllm|llama]...  install those three, or only the parts named
       servers.sh install [sglang|vision]...     install what only --full uses
       servers.sh installed sglang|vision        succeed if that part is installed
       servers.sh vllm PORT [flags]              run vLLM in the foreground
       servers.sh embedder PORT [flags]          the same with an embedding model, which also scores
       servers.sh reranker PORT [flags]          the same with a cross-encoder
       servers.sh vision PORT [flags]            the same with a vision model
       servers.sh router PORT [flags]            run vLLM's router in the foreground
       servers.sh llama PORT [flags]             run llama.cpp's server in the foreground
       servers.sh sglang PORT [flags]            run SGLang in the foreground
       servers.sh fields                         list the fields of vLLM's requests, as JSON
       servers.sh pytest [args]                  run the suite in this folder
       servers.sh lint                           run ruff and mypy on the Python under testdata
       servers.sh run PROGRAM [args]             run python, ruff, mypy... from the test tools
TEXT
  exit 2
}

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=${TOKENTAPE_SERVERS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/tokentape-servers}
[[ $root == /* ]] || root=$PWD/$root

model=HuggingFaceTB/SmolLM2-135M-Instruct
embedder=sentence-transformers/all-MiniLM-L6-v2
reranker=cross-encoder/ms-marco-MiniLM-L6-v2
vision=HuggingFaceTB/SmolVLM-256M-Instruct
uv_version=0.13.15
llama_packages=('llama.cpp=9222=cpu*')
vllm_packages=(python=3.11 'pytorch=2.13.0=cpu_mkl*' 'torchvision=0.28.0=cpu*' libnuma gperftools)

# Without cached bytecode, every vLLM process compiles thousands of modules again.
unset PYTHONDONTWRITEBYTECODE
export HF_HUB_CACHE=$root/hub HF_HUB_DISABLE_TELEMETRY=1 DO_NOT_TRACK=1

fail() {
  echo "servers.sh: $*" >&2
  exit 1
}

# once PART PINS: run install_PART unless it has already finished with the same pins.
once() {
  local stamp=$root/$1.installed
  [[ -f $stamp && $(<"$stamp") == "$2" ]] && return
  echo "servers.sh: installing $1 in $root" >&2
  rm -f "$stamp"
  "install_$1"
  printf '%s\n' "$2" >"$stamp"
}

# need PART [ARGUMENT]: the argument is the one that install needs for it.
need() {
  [[ -f $root/$1.installed ]] || fail "$1 is not installed; run: $0 install${2:+ $2}"
}

conda_env() {
  command -v micromamba >/dev/null || fail "micromamba is not on PATH; it installs the servers from conda-forge"
  rm -rf "${root:?}/$1"
  MAMBA_ROOT_PREFIX=$root/mamba micromamba create --quiet --yes --prefix "$root/$1" \
    --override-channels --channel conda-forge "${@:2}"
}

pip_install() {
  "$root/uv/bin/uv" pip install --quiet --cache-dir "$root/uv-cache" --python "$root/$1/bin/python" \
    --no-deps --requirement "$here/requirements-$1.txt"
}

install_uv() {
  python3 -m venv --clear "$root/uv"
  "$root/uv/bin/pip" install --quiet "uv==$uv_version"
}

install_tools() {
  python3 -m venv --clear --without-pip "$root/tools"
  pip_install tools
}

# download NAME MODEL: fetch MODEL and link it as NAME.
download() {
  local snapshot
  snapshot=$("$root/tools/bin/python" -c '
import sys
from huggingface_hub import snapshot_download
print(snapshot_download(sys.argv[1], allow_patterns=["*.json", "merges.txt", "model.safetensors"]))
' "$2")
  ln -sfn "$snapshot" "$root/$1"
}

install_model() {
  download model "$model"
}

install_encoders() {
  download embedder "$embedder"
  download reranker "$reranker"
}

install_vllm() {
  conda_env vllm "${vllm_packages[@]}"
  pip_install vllm
}

# over_vllm NAME: an environment that also sees vLLM's packages.
over_vllm() {
  "$root/vllm/bin/python" -m venv --clear --without-pip --system-site-packages "$root/$1"
  pip_install "$1"
}

install_router() {
  over_vllm router
}

install_sglang() {
  over_vllm sglang
}

install_vision() {
  download vision "$vision"
}

install_llama() {
  conda_env llama "${llama_packages[@]}"
}

install_gguf() {
  "$root/tools/bin/python" "$here/make_gguf.py" "$root/model" "$root/model.gguf"
}

install() {
  (($#)) || set -- vllm llama
  local part
  for part; do
    [[ $part =~ ^(tools|vllm|llama|sglang|vision)$ ]] || usage
  done
  mkdir -p "$root"
  exec 9>"$root/install.lock"
  flock 9
  once uv "$uv_version"
  once tools "$(<"$here/requirements-tools.txt")"
  for part; do
    case $part in
    vllm | sglang | vision)
      once model "$model"
      once encoders "$embedder $reranker"
      once vllm "${vllm_packages[*]} $(<"$here/requirements-vllm.txt")"
      once router "${vllm_packages[*]} $(<"$here/requirements-router.txt")"
      ;;
    llama)
      once model "$model"
      once llama "${llama_packages[*]}"
      once gguf "$model $(cksum <"$here/make_gguf.py")"
      ;;
    esac
    case $part in
    sglang) once sglang "${vllm_packages[*]} $(<"$here/requirements-sglang.txt")" ;;
    vision) once vision "$vision" ;;
    esac
  done
}

# exec_vllm FOLDER MODEL PORT [flags]
exec_vllm() {
  need vllm
  export VLLM_TARGET_DEVICE=cpu HF_HUB_OFFLINE=1 VLLM_NO_USAGE_STATS=1 VLLM_CACHE_ROOT=$root/vllm-cache
  export VLLM_SERVER_DEV_MODE=${VLLM_SERVER_DEV_MODE:-1}
  # The engine's own sockets would otherwise listen on every interface.
  export VLLM_HOST_IP=127.0.0.1 GLOO_SOCKET_IFNAME=lo
  # bfloat16 pays only where the processor has it. Either way the cache holds 139,808 tokens.
  local dtype=float32 cache_gib=6
  if grep -qw avx512_bf16 /proc/cpuinfo; then dtype=bfloat16 cache_gib=3; fi
  export VLLM_CPU_KVCACHE_SPACE=${VLLM_CPU_KVCACHE_SPACE:-$cache_gib}
  # One unpinned compute thread: with more, any other busy process stalls them all at each barrier.
  export VLLM_CPU_OMP_THREADS_BIND=${VLLM_CPU_OMP_THREADS_BIND:-nobind} OMP_NUM_THREADS=${OMP_NUM_THREADS:-1}
  # Keeps the worker inside the engine's process, which saves importing everything a third time.
  export VLLM_ENABLE_V1_MULTIPROCESSING=0
  export LD_PRELOAD=$root/vllm/lib/libtcmalloc_minimal.so.4 PATH=$root/vllm/bin:$PATH
  # The vllm command fails in this build: it looks up the version of a package named vllm.
  exec python -m vllm.entrypoints.launchers.api_server.entry \
    --model "$root/$1" --served-model-name "$2" --host 127.0.0.1 --port "$3" \
    --dtype "$dtype" --enforce-eager --enable-prompt-tokens-details "${@:4}"
}

serve_vllm() {
  export VLLM_ENABLE_RESPONSES_API_STORE=${VLLM_ENABLE_RESPONSES_API_STORE:-1}
  exec_vllm model "$model" "$1" --max-model-len 4096 --block-size 32 \
    --enable-auto-tool-choice --tool-call-parser hermes "${@:2}"
}

serve_embedder() {
  need encoders
  exec_vllm embedder "$embedder" "$@"
}

serve_reranker() {
  need encoders
  exec_vllm reranker "$reranker" "$@"
}

serve_vision() {
  need vision vision
  # By default an image is cut into as many as 17 tiles, each of which takes a core seconds.
  exec_vllm vision "$vision" "$1" --max-model-len 2048 --block-size 32 \
    --mm-processor-kwargs '{"size": {"longest_edge": 1024}}' --limit-mm-per-prompt '{"image": 2}' \
    --skip-mm-profiling "${@:2}"
}

serve_sglang() {
  need sglang sglang
  # SGLANG_USE_CPU_ENGINE stays unset: it needs kernels that are only built from source.
  export HF_HUB_OFFLINE=1 SGLANG_CACHE_DIR=$root/sglang-cache OMP_NUM_THREADS=${OMP_NUM_THREADS:-1}
  export SGLANG_HOST_IP=127.0.0.1 GLOO_SOCKET_IFNAME=lo PATH=$root/sglang/bin:$PATH
  # PyTorch's TCP store would listen on every interface.
  mkdir -p "$SGLANG_CACHE_DIR"
  rm -f "$SGLANG_CACHE_DIR/store-$1"
  export SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE=file://$SGLANG_CACHE_DIR/store-$1
  exec python -m sglang.launch_server --model-path "$root/model" --served-model-name "$model" \
    --host 127.0.0.1 --port "$1" --device cpu --dtype float32 --attention-backend torch_native \
    --disable-overlap-schedule --sleep-on-idle --context-length 4096 --max-total-tokens 16384 \
    --enable-metrics --enable-cache-report "${@:2}"
}

serve_router() {
  need router
  exec "$root/router/bin/vllm-router" --host 127.0.0.1 --port "$1" --worker-startup-check-interval 1 "${@:2}"
}

serve_llama() {
  need llama
  need gguf
  mkdir -p "$root/slots"
  # This build converts float16 in software, so a float32 cache is faster.
  exec "$root/llama/bin/llama-server" --model "$root/model.gguf" --alias "$model" --host 127.0.0.1 --port "$1" \
    --ctx-size 4096 -np 1 -sps 0 --metrics --jinja --slot-save-path "$root/slots" \
    --flash-attn on --cache-type-k f32 --cache-type-v f32 --threads "${OMP_NUM_THREADS:-1}" --offline "${@:2}"
}

verb=${1:-}
shift || usage
case $verb in
install) install "$@" ;;
installed)
  [[ ${1:-} =~ ^(sglang|vision)$ ]] || usage
  [[ -f $root/$1.installed ]]
  ;;
vllm | embedder | reranker | vision | router | llama | sglang)
  [[ ${1:-} =~ ^[0-9]+$ ]] || usage
  "serve_$verb" "$@"
  ;;
fields)
  need vllm
  VLLM_TARGET_DEVICE=cpu HF_HUB_OFFLINE=1 exec "$root/vllm/bin/python" "$here/vllm_fields.py"
  ;;
pytest)
  need tools
  # With no path among the arguments, pytest collects from the folder it runs in.
  cd "$here"
  exec "$root/tools/bin/python" -m pytest "$@"
  ;;
lint)
  need tools
  cd "$here/.."
  "$root/tools/bin/ruff" check --config "$here/ruff.toml" .
  "$root/tools/bin/ruff" format --config "$here/ruff.toml" --check .
  "$root/tools/bin/mypy" --strict --cache-dir "$root/mypy-cache" --exclude '(^|/)(test_[^/]*|conftest)\.py$' .
  ;;
run)
  (($#)) || usage
  need tools
  PATH=$root/tools/bin:$PATH exec "$@"
  ;;
*) usage ;;
esac
