#!/usr/bin/env bash
# Installs the Presidio analyzer with spaCy's small English model, and serves it on loopback.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=${TOKENTAPE_SERVERS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/tokentape-servers}
[[ $root == /* ]] || root=$PWD/$root
env=$root/presidio
model=spacy-model-en_core_web_sm=3.8.0
pins="$model $(<"$here/requirements-presidio.txt")"

installed() { [[ -f $env.installed && $(<"$env.installed") == "$pins" ]]; }

case ${1:-} in
install)
  installed && exit
  [[ -x $root/uv/bin/uv ]] || "$here/servers.sh" install tools
  rm -rf "$env" "$env.installed"
  python3 -m venv --without-pip "$env/venv"
  "$root/uv/bin/uv" pip install --quiet --cache-dir "$root/uv-cache" --python "$env/venv/bin/python" \
    --no-deps --requirement "$here/requirements-presidio.txt"
  # The model's makers do not publish it on PyPI.
  MAMBA_ROOT_PREFIX=$root/mamba micromamba create --quiet --yes --prefix "$env/model" --no-deps \
    --override-channels --channel conda-forge "$model"
  printf '%s\n' "$pins" >"$env.installed"
  ;;
installed) installed ;;
serve)
  installed || { echo "presidio.sh: not installed; run: $0 install" >&2; exit 1; }
  unset PYTHONDONTWRITEBYTECODE
  exec "$env/venv/bin/python" "$here/presidio_server.py" "${2:?give a port}" \
    "$(dirname "$(find "$env/model" -name config.cfg -print -quit)")"
  ;;
*)
  echo "usage: presidio.sh install | installed | serve PORT" >&2
  exit 2
  ;;
esac
