# Sourced by the scripts that install programs from conda-forge. Each first sets
# name, its folder's, and pins, its packages; and also_pinned if it installs more.

root=${TOKENTAPE_SERVERS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/tokentape-servers}
[[ $root == /* ]] || root=$PWD/$root
env=$root/$name
stamp="${pins[*]}${also_pinned:+ $also_pinned}"

installed() { [[ -f $env.installed && $(<"$env.installed") == "$stamp" ]]; }
need() { installed || { echo "$name.sh: not installed; run: $0 install" >&2; exit 1; }; }
mark_installed() { printf '%s\n' "$stamp" >"$env.installed"; }

# create_env FLAGS... replaces the environment.
create_env() {
  rm -rf "$env" "$env.installed"
  MAMBA_ROOT_PREFIX=$root/mamba micromamba create --quiet --yes --prefix "$env" "$@" \
    --override-channels --channel conda-forge "${pins[@]}"
}
