#!/usr/bin/env bash
# Installs the Kubernetes control plane that the manifests are checked against, and runs its programs.
set -euo pipefail

name=kubernetes
pins=(kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16)
source "$(dirname "${BASH_SOURCE[0]}")/conda.sh"

case ${1:-} in
install)
  installed && exit
  # Without its dependencies, the server package brings no kubelet.
  create_env --no-deps
  mark_installed
  ;;
installed) installed ;;
etcd | kube-apiserver | kube-controller-manager | kubectl)
  need
  exec "$env/bin/$1" "${@:2}"
  ;;
*)
  echo "usage: kubernetes.sh install | installed | (etcd | kube-apiserver | kube-controller-manager | kubectl) FLAGS..." >&2
  exit 2
  ;;
esac
