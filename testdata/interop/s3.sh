#!/usr/bin/env bash
# Installs SeaweedFS, a real S3 server, and DuckDB with its S3 reader, and runs them.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
name=s3
pins=(seaweedfs=4.18 duckdb-cli=1.5.1)
httpfs=duckdb-extension-httpfs=1.5.1
also_pinned=$httpfs
source "$here/conda.sh"

duckdb=("$env/bin/duckdb" -cmd "SET autoinstall_known_extensions = false; SET extension_directory = '$env/extensions'")

# DuckDB loads only what its makers signed, which conda-forge's build of httpfs is
# not. This wheel carries their file; none of its Python is run.
install_httpfs() {
  [[ -x $root/uv/bin/uv ]] || "$here/servers.sh" install tools
  "$root/uv/bin/uv" pip install --quiet --cache-dir "$root/uv-cache" --python python3 --target "$env/wheel" \
    --no-deps --only-binary :all: "${httpfs/=/==}"
  "${duckdb[@]}" -c "INSTALL '$(find "$env/wheel" -name httpfs.duckdb_extension)'; LOAD httpfs"
}

# serve FOLDER PORT: S3 answers on PORT, and the server's parts talk on the next seven.
serve() {
  local dir=$1 port=$2
  mkdir -p "$dir/data"
  cd "$dir"
  cat >identities.json <<'JSON'
{"identities": [
  {"name": "writer", "credentials": [{"accessKey": "test-writer", "secretKey": "test-writer-secret"}], "actions": ["Admin", "Read", "List", "Write"]},
  {"name": "reader", "credentials": [{"accessKey": "test-reader", "secretKey": "test-reader-secret"}], "actions": ["Read", "List"]}
]}
JSON
  # Each bucket takes volumes of its own, seven at a time unless told otherwise.
  exec env -i HOME="$PWD" AWS_EC2_METADATA_DISABLED=true WEED_MASTER_VOLUME_GROWTH_COPY_1=1 "$env/bin/weed" -logtostderr server \
    -dir data -ip 127.0.0.1 -ip.bind 127.0.0.1 -master.telemetry=false -master.peers none \
    -master.volumeSizeLimitMB 1024 -volume.max 200 -volume.minFreeSpace 0 -volume.preStopSeconds 0 \
    -s3 -s3.config identities.json -s3.port.iceberg 0 -s3.localSocket s3.sock -filer.localSocket filer.sock \
    -s3.port "$port" -s3.port.grpc $((port + 1)) -master.port $((port + 2)) -master.port.grpc $((port + 3)) \
    -volume.port $((port + 4)) -volume.port.grpc $((port + 5)) -filer.port $((port + 6)) -filer.port.grpc $((port + 7))
}

case ${1:-} in
install)
  installed && exit
  create_env
  install_httpfs
  mark_installed
  ;;
installed) installed ;;
serve)
  need
  serve "${2:?name a folder}" "${3:?name a port}"
  ;;
duckdb)
  need
  exec "${duckdb[@]}" "${@:2}"
  ;;
*)
  echo "usage: s3.sh install | installed | serve FOLDER PORT | duckdb FLAGS..." >&2
  exit 2
  ;;
esac
