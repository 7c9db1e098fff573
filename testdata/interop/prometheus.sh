#!/usr/bin/env bash
# Installs the Prometheus server that the dashboard's queries are checked against, and runs it.
set -euo pipefail

root=${TOKENTAPE_SERVERS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/tokentape-servers}
[[ $root == /* ]] || root=$PWD/$root
env=$root/prometheus
pin=prometheus=2.34.0

installed() { [[ -f $env.installed && $(<"$env.installed") == "$pin" ]]; }

case ${1:-} in
install)
  installed && exit
  rm -rf "$env" "$env.installed"
  MAMBA_ROOT_PREFIX=$root/mamba micromamba create --quiet --yes --prefix "$env" --no-deps \
    --override-channels --channel conda-forge "$pin"
  printf '%s\n' "$pin" >"$env.installed"
  ;;
installed) installed ;;
serve)
  installed || { echo "prometheus.sh: not installed; run: $0 install" >&2; exit 1; }
  exec "$env/bin/prometheus" "${@:2}"
  ;;
*)
  echo "usage: prometheus.sh install | installed | serve FLAGS..." >&2
  exit 2
  ;;
esac
