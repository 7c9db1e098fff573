#!/usr/bin/env bash
# Installs the Kubernetes control plane that the manifests are checked against, and runs its programs.
set -euo pipefail

root=${TOKENTAPE_SERVERS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/tokentape-servers}
[[ $root == /* ]] || root=$PWD/$root
env=$root/kubernetes
pins=(kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16)

installed() { [[ -f $env.installed && $(<"$env.installed") == "${pins[*]}" ]]; }

case ${1:-} in
install)
  installed && exit
  rm -rf "$env" "$env.installed"
  # Without its dependencies, the server package brings no kubelet.
  MAMBA_ROOT_PREFIX=$root/mamba micromamba create --quiet --yes --prefix "$env" --no-deps \
    --override-channels --channel conda-forge "${pins[@]}"
  printf '%s\n' "${pins[*]}" >"$env.installed"
  ;;
installed) installed ;;
etcd | kube-apiserver | kube-controller-manager | kubectl)
  installed || { echo "kubernetes.sh: not installed; run: $0 install" >&2; exit 1; }
  exec "$env/bin/$1" "${@:2}"
  ;;
*)
  echo "usage: kubernetes.sh install | installed | (etcd | kube-apiserver | kube-controller-manager | kubectl) FLAGS..." >&2
  exit 2
  ;;
esac
