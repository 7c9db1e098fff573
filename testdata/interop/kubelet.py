"""Stands in for a node: runs a namespace's pods as local processes, and tells the API server how they fare.

A container gets the environment and arguments that a kubelet would give it, with three changes: its image is a local
command, each of the pod's ports is a free one on loopback, and each volume is a local folder.
"""

import base64
import contextlib
import os
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from cluster import Cluster, Object
from engines import direct, free_port

# From an image's name without its tag, and a container's arguments, to a local command.
Images = dict[str, Callable[[list[str]], list[str]]]


def expand(text: str, env: dict[str, str]) -> str:
    """Kubernetes leaves an unknown $(NAME) as it is, which here would be a mistake."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda found: env[found[1]] if found[1] else "$", text)


class Pod:
    def __init__(self, node: "Node", pod: Object) -> None:
        self.node, self.metadata, self.spec = node, pod["metadata"], pod["spec"]
        self.name = str(self.metadata["name"])
        self.path = f"{node.api}/pods/{self.name}"
        self.folder = node.folder / self.name
        self.folder.mkdir()
        self.deleted = threading.Event()
        self.containers = {c["name"]: c for c in self.spec["containers"]}
        declared = [port for c in self.containers.values() for port in c.get("ports", [])]
        self.ports = {port["containerPort"]: free_port() for port in declared}
        self.ports |= {port["name"]: self.ports[port["containerPort"]] for port in declared}
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.exits: list[tuple[str, int]] = []  # each container's name and code, in the order that they stopped

    def url(self, port: int | str) -> str:
        return f"http://127.0.0.1:{self.ports[port]}"

    def log(self, container: str) -> str:
        return (self.folder / f"{container}.log").read_text()

    def probe(self, container: str, kind: str) -> bool:
        get = self.containers[container][kind]["httpGet"]
        try:
            direct.open(self.url(get["port"]) + get["path"], timeout=30).close()
        except OSError:
            return False
        return True

    def field(self, path: str) -> str:
        if keyed := re.fullmatch(r"metadata\.(\w+)\['(.+)'\]", path):
            return str(self.metadata[keyed[1]][keyed[2]])
        return str(self.metadata[path.removeprefix("metadata.")])

    def environment(self, container: Object) -> dict[str, str]:
        env: dict[str, str] = {}
        for source in container.get("envFrom", []):
            ((kind, reference),) = source.items()
            env |= self.node.data(kind, reference)
        for variable in container.get("env", []):
            if "valueFrom" not in variable:
                env[variable["name"]] = expand(variable.get("value", ""), env)
                continue
            ((kind, reference),) = variable["valueFrom"].items()
            if kind == "fieldRef":
                env[variable["name"]] = self.field(reference["fieldPath"])
            elif data := self.node.data(kind, reference):
                env[variable["name"]] = data[reference["key"]]
        return env

    def localize(self, container: Object, text: str) -> str:
        for port, local in self.ports.items():
            text = re.sub(rf"(127\.0\.0\.1|(?<==)):{port}\b", f"127.0.0.1:{local}", text)
        for mount in container.get("volumeMounts", []):
            (self.folder / mount["name"]).mkdir(exist_ok=True)
            text = re.sub(rf"(^|(?<==)){mount['mountPath']}(?=/|$)", str(self.folder / mount["name"]), text)
        return text

    def start(self, container: Object) -> None:
        # All that is outside the volumes is this one folder, which shows what a read-only root would refuse.
        root = self.folder / f"{container['name']}-root"
        root.mkdir()
        temporary = self.localize(container, "/tmp")
        env = self.environment(container)
        command = self.node.images[container["image"].rsplit(":", 1)[0]]([expand(a, env) for a in container["args"]])
        env |= {"HOME": str(root), "TMPDIR": str(root / "tmp") if temporary == "/tmp" else temporary}
        with (self.folder / f"{container['name']}.log").open("wb") as log:
            self.processes[container["name"]] = subprocess.Popen(
                [command[0], *(self.localize(container, word) for word in command[1:])],
                cwd=root,
                env=env,
                stdout=log,
                stderr=log,
            )

    def stop(self, container: Object) -> None:
        grace = self.spec["terminationGracePeriodSeconds"]
        hook = container.get("lifecycle", {}).get("preStop", {})
        if "sleep" in hook:
            time.sleep(hook["sleep"]["seconds"])
        elif hook:
            command = [self.localize(container, word) for word in hook["exec"]["command"]]
            subprocess.run(command, env={"PATH": os.environ["PATH"]}, check=True, timeout=grace)
        process = self.processes[container["name"]]
        process.terminate()
        self.exits.append((container["name"], process.wait(grace)))

    def report(self, phase: str, ready: bool = False) -> None:
        status = {"phase": phase, "conditions": [{"type": "Ready", "status": str(ready)}]}
        self.node.cluster.call("PATCH", self.path + "/status", {"status": status})

    def run(self) -> None:
        binding = {"metadata": {"name": self.name}, "target": {"kind": "Node", "name": "local"}}
        self.node.cluster.call("POST", self.path + "/binding", binding)
        if self.node.evicts(self):
            return self.report("Failed")
        try:
            for container in self.containers.values():
                self.start(container)
            self.watch()
        finally:
            for process in self.processes.values():
                process.kill()
                process.wait()
        for name, container in self.containers.items():
            if container["securityContext"].get("readOnlyRootFilesystem"):
                assert not list((self.folder / f"{name}-root").iterdir()), f"{self.name} wrote outside its volumes"

    def watch(self) -> None:
        ready = False
        self.report("Running")
        while not self.deleted.wait(0.1):
            if self.node.closing.is_set():
                return
            codes = {name: process.poll() for name, process in self.processes.items()}
            if ended := [(name, code) for name, code in codes.items() if code is not None]:
                assert self.spec["restartPolicy"] == "Never", self.log(ended[0][0])
                self.exits = ended
                return self.report("Failed" if any(codes.values()) else "Succeeded")
            probed = [name for name, container in self.containers.items() if "readinessProbe" in container]
            if not ready and (ready := all(self.probe(name, "readinessProbe") for name in probed)):
                self.report("Running", ready)
        with ThreadPoolExecutor() as pool:
            list(pool.map(self.stop, self.containers.values()))
        self.node.cluster.call("DELETE", self.path, {"gracePeriodSeconds": 0})


class Node:
    def __init__(self, cluster: Cluster, namespace: str, images: Images, folder: Path) -> None:
        self.cluster, self.images, self.folder = cluster, images, folder
        self.api = f"/api/v1/namespaces/{namespace}"
        self.evicts: Callable[[Pod], bool] = lambda pod: False
        self.pods: dict[str, Pod] = {}
        self.closing = threading.Event()
        self.tasks: list[Future[None]] = []

    def named(self, prefix: str) -> list[Pod]:
        return [self.pods[name] for name in sorted(self.pods) if name.startswith(prefix)]

    def check(self) -> None:
        """Raises what went wrong in running a pod."""
        for task in list(self.tasks):
            if task.done():
                task.result()

    def data(self, kind: str, reference: Object) -> dict[str, str]:
        secret = kind.startswith("secret")
        found = self.cluster.get(f"{self.api}/{'secrets' if secret else 'configmaps'}/{reference['name']}")
        assert found or reference.get("optional"), f"{kind} {reference['name']} does not exist"
        data = found["data"] if found else {}
        return {key: base64.b64decode(value).decode() if secret else value for key, value in data.items()}

    def follow(self, pool: ThreadPoolExecutor) -> None:
        while not self.closing.wait(0.2):
            for pod in self.cluster.call("GET", self.api + "/pods")["items"]:
                name = pod["metadata"]["name"]
                if name not in self.pods:
                    self.pods[name] = Pod(self, pod)
                    self.tasks.append(pool.submit(self.pods[name].run))
                if "deletionTimestamp" in pod["metadata"]:
                    self.pods[name].deleted.set()

    @contextlib.contextmanager
    def running(self) -> Iterator["Node"]:
        with ThreadPoolExecutor(32) as pool:
            self.tasks.append(pool.submit(self.follow, pool))
            try:
                yield self
            finally:
                self.closing.set()
        self.check()
