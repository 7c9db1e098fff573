"""A real Kubernetes control plane on loopback, started through kubernetes.sh. It has no nodes."""

import contextlib
import json
import secrets
import ssl
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from engines import HERE, free_port

SCRIPT = HERE / "kubernetes.sh"
CONTROLLERS = "job,deployment,replicaset,serviceaccount,garbagecollector,resourcequota"

Object = dict[str, Any]
T = TypeVar("T")


def until(find: Callable[[], T], what: str, limit_s: float = 180) -> T:
    deadline = time.monotonic() + limit_s
    while not (found := find()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return found


@dataclass(frozen=True)
class Cluster:
    url: str
    token: str
    certificate: Path

    def call(self, method: str, path: str, body: Object | None = None) -> Any:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        data = None if body is None else json.dumps(body).encode()
        tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.certificate))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)
        with opener.open(urllib.request.Request(self.url + path, data, headers, method=method), timeout=60) as reply:
            return json.load(reply) if reply.headers.get_content_type() == "application/json" else reply.read()

    def get(self, path: str) -> Any:
        """None if it is not there, or the server is not."""
        try:
            return self.call("GET", path)
        except OSError:
            return None

    def write_config(self, path: Path, namespace: str) -> Path:
        server = {"server": self.url, "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
            "current-context": "test",
        }
        path.write_text(json.dumps(config))
        return path

    def restricted_namespace(self) -> str:
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        made = self.call("POST", "/api/v1/namespaces", {"metadata": {"generateName": "test-", "labels": labels}})
        name = str(made["metadata"]["name"])
        until(lambda: self.get(f"/api/v1/namespaces/{name}/serviceaccounts/default"), "the controller manager")
        return name


@contextlib.contextmanager
def control_plane(folder: Path) -> Iterator[Cluster]:
    port, etcd, peer = free_port(), f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
    cluster = Cluster(f"https://127.0.0.1:{port}", secrets.token_hex(), folder / "tls.crt")
    (folder / "tokens.csv").write_text(f"{cluster.token},test,1,system:masters\n")
    make_key = "openssl req -x509 -newkey rsa:2048 -nodes -keyout tls.key -out tls.crt -subj /CN=test -days 1"
    subprocess.run([*make_key.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=folder, check=True)

    with contextlib.ExitStack() as stack:

        def start(program: str, flags: str) -> None:
            with (folder / f"{program}.log").open("wb") as log:
                process = subprocess.Popen([SCRIPT, program, *flags.split()], cwd=folder, stdout=log, stderr=log)
            stack.callback(process.wait)
            stack.callback(process.kill)

        start(
            "etcd",
            f"""--data-dir=etcd --listen-client-urls={etcd} --advertise-client-urls={etcd}
            --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}""",
        )
        start(
            "kube-apiserver",
            f"""--etcd-servers={etcd} --bind-address=127.0.0.1 --secure-port={port}
            --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24
            --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens.csv
            --authorization-mode=RBAC --service-account-issuer={cluster.url}
            --service-account-key-file=tls.key --service-account-signing-key-file=tls.key""",
        )
        until(lambda: cluster.get("/readyz"), f"the API server; see {folder}")
        config = cluster.write_config(folder / "kubeconfig", "default")
        start(
            "kube-controller-manager",
            f"--kubeconfig={config} --secure-port=0 --cloud-provider= --leader-elect=false --controllers={CONTROLLERS}",
        )
        yield cluster
