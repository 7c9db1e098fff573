#!/usr/bin/env bash
# Installs the Prometheus server that the dashboard's queries are checked against, and runs it.
set -euo pipefail

name=prometheus
pins=(prometheus=2.34.0)
source "$(dirname "${BASH_SOURCE[0]}")/conda.sh"

case ${1:-} in
install)
  installed && exit
  create_env --no-deps
  mark_installed
  ;;
installed) installed ;;
serve)
  need
  exec "$env/bin/prometheus" "${@:2}"
  ;;
*)
  echo "usage: prometheus.sh install | installed | serve FLAGS..." >&2
  exit 2
  ;;
esac
