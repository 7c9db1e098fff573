"""The commands of docs/kubernetes.md, on a real control plane. Install it first with kubernetes.sh."""

import json
import os
import shutil
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from cluster import SCRIPT, control_plane, until
from engines import MODEL, direct
from kubelet import Node
from manual import DOCS, blocks, rewrite, shell

SECRETS, CAPTURE, REPLAY = blocks(DOCS / "kubernetes.md")
USERS, TURNS = 6, 2
DAY = "date=2030-01-31"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    if subprocess.run([SCRIPT, "installed"]).returncode:
        pytest.fail(f"run: {SCRIPT} install")
    with control_plane(tmp_path_factory.mktemp("cluster")) as started:
        yield started


class Operator:
    """Has a copy of the manifests, and a shell whose kubectl fails on any warning from the server."""

    def __init__(self, folder, node, config):
        self.folder, self.node = shutil.copytree(DOCS / "kubernetes", folder), node
        self.env = os.environ | {"KUBECONFIG": str(config), "KUBECACHEDIR": str(folder / "cache")}

    def edit(self, name, changes):
        (self.folder / name).write_text(rewrite((self.folder / name).read_text(), changes))

    def run(self, commands, succeeds=True):
        kubectl = f'kubectl() {{ "{SCRIPT}" kubectl --warnings-as-errors "$@"; }}\n'
        commands = commands.replace("--timeout=30s", "--timeout=5s")

        def ended():
            self.node.check()  # kubectl would wait long for a pod that has crashed
            return process.poll() is not None

        with shell(kubectl + commands, self.folder, self.env) as (process, output):
            until(ended, commands, limit_s=300)
        logs = "".join(f"\n== {path}\n{path.read_text()}" for path in self.node.folder.glob("*/*.log"))
        assert (process.returncode == 0) == succeeds, output.read_text() + logs
        return output.read_text()


@pytest.fixture
def operator(cluster, tokentape, bucket, simulator, tmp_path):
    binary = str(tokentape.binary)
    images = {
        "registry.example.com/tokentape": lambda args: [binary, *args],
        # Like vLLM, the simulator aborts open requests on SIGTERM.
        "vllm/vllm-openai": lambda args: [binary, "sim", "--listen=:8000", f"--model={MODEL}"],
    }
    namespace = cluster.restricted_namespace()
    (tmp_path / "node").mkdir()
    with Node(cluster, namespace, images, tmp_path / "node").running() as node:
        operator = Operator(tmp_path / "work", node, cluster.write_config(tmp_path / "kubeconfig", namespace))
        operator.edit("capture/kustomization.yaml", {"s3://my-bucket": bucket.url})
        operator.edit(
            "replay/kustomization.yaml",
            {"s3://my-bucket": bucket.url, "http://vllm-staging:8000": simulator, "+2m": "+15s"},
        )
        (operator.folder / "s3.env").write_text("".join(f"{name}={value}\n" for name, value in bucket.env.items()))
        operator.run(SECRETS)
        yield operator


def chat(url, messages, **settings):
    body = json.dumps({"model": MODEL, "messages": messages, "ignore_eos": True} | settings).encode()
    request = urllib.request.Request(url + "/v1/chat/completions", body, {"Content-Type": "application/json"})
    return direct.open(request, timeout=120)


def converse(urls, user):
    """Each turn goes to the next replica."""
    messages = [{"role": "system", "content": "Answer in plain words. " * 40}]
    for turn in range(TURNS):
        messages.append({"role": "user", "content": f"User {user} asks question {turn}. " * 10})
        with chat(urls[(user + turn) % len(urls)], messages, max_tokens=8) as reply:
            messages.append({"role": "assistant", "content": json.load(reply)["choices"][0]["message"]["content"]})


@pytest.mark.timed
def test_sidecars_record_and_stop_in_order_and_the_jobs_replay_their_traces(operator, cluster, tokentape, bucket):
    # The sidecar joins a Deployment that is serving, whose Service must find both kinds of pod.
    operator.run("kubectl apply -f capture/vllm.yaml; kubectl rollout status deployment/vllm")
    plain = operator.node.named("vllm-")
    operator.run(CAPTURE)
    pods = [pod for pod in operator.node.named("vllm-") if pod not in plain]
    (port,) = cluster.get(operator.node.api + "/services/vllm")["spec"]["ports"]
    assert [pod.url(port["targetPort"]) for pod in plain] == [pod.url(8000) for pod in plain] != []
    urls = [pod.url(port["targetPort"]) for pod in pods]
    assert len(pods) == 2 and all(pod.probe("capture", "livenessProbe") for pod in pods)
    for user in range(USERS):
        converse(urls, user)

    # This reply takes about 16 s, so it outlasts both hooks' sleeps.
    long = chat(urls[0], [{"role": "user", "content": "Go on."}], max_tokens=3900, stream=True)
    with long, ThreadPoolExecutor() as pool:
        stream = pool.submit(long.read)
        operator.run("kubectl delete deployment vllm")
        until(lambda: not pods[0].probe("capture", "readinessProbe"), "capture to begin draining")
        assert pods[0].probe("capture", "livenessProbe") and not stream.done()
        assert stream.result().endswith(b"data: [DONE]\n\n")
    until(lambda: not cluster.get(operator.node.api + "/pods")["items"], "the pods to stop")
    assert [pod.exits for pod in pods] == [[("capture", 0), ("vllm", 0)]] * 2

    done = tokentape("convert", f"{bucket.url}/traces", "--out", "-")
    records = [json.loads(line) for line in done.stdout.splitlines()]
    assert [r["outcome"] for r in records] == ["ok"] * (USERS * TURNS + 1), done.stderr
    assert records[-1]["output_tokens"] == 3900
    assert {r["source"] for r in records} == {pod.name for pod in pods}
    assert len({r["key_id"] for r in records}) == 1

    # The long reply would only make the replay slow.
    operator.edit("replay/jobs.yaml", {"- --users=2x": f"- --users=2x\n            - --limit={USERS * TURNS}"})
    operator.edit("replay/kustomization.yaml", {f"/{DAY}": ""})  # the capture may have crossed midnight
    operator.run(REPLAY)
    assert [pod.exits for pod in operator.node.named("tokentape-")] == [[("tokentape", 0)]] * 5
    shards = [json.loads(bucket.read(f"runs/first/shards/{i}/run.json"))["summary"]["completed"] for i in range(3)]
    merged = json.loads(bucket.read("runs/first/merged/run.json"))
    assert merged["valid"] and all(shards)
    assert merged["summary"]["completed"] == merged["summary"]["scheduled"] == sum(shards) == 2 * USERS * TURNS
    assert "report.html" in bucket.keys("runs/first/merged")

    # Run again with the same RUN, it must neither pass on the old Jobs' success nor touch the results.
    operator.run(REPLAY, succeeds=False)
    assert json.loads(bucket.read("runs/first/merged/run.json")) == merged
    assert "configmap/tokentape-capture-" in operator.run("kubectl get configmaps -o name")


def test_the_sidecar_replaces_an_earlier_hook_and_needs_no_spare_gpu(operator):
    hook = "          lifecycle: {preStop: {sleep: {seconds: 1}}}\n"
    operator.edit("capture/vllm.yaml", {"          resources:\n": hook + "          resources:\n"})
    # There is no scheduler, so a quota stands for the cluster's two GPUs.
    operator.run("kubectl create quota gpus --hard=requests.nvidia.com/gpu=2")
    operator.run("kubectl apply -f capture/vllm.yaml; kubectl rollout status deployment/vllm")
    plain = operator.node.named("vllm-")
    operator.run(CAPTURE)
    pods = [pod for pod in operator.node.named("vllm-") if pod not in plain]
    assert len(pods) == 2 and all(pod.probe("capture", "readinessProbe") for pod in pods)


@pytest.mark.timed
def test_an_evicted_shard_is_not_retried_and_fails_the_merge(operator, tokentape, bucket):
    done = tokentape("generate", "--requests", "16", "--rate", "20", "--out", f"{bucket.url}/traces/{DAY}/trace.jsonl")
    assert done.returncode == 0, done.stderr
    operator.edit("replay/jobs.yaml", {"completions: 3": "completions: 4"})
    operator.node.evicts = lambda pod: pod.name.startswith("tokentape-shards-1-")

    assert "timed out waiting for the condition on jobs/tokentape-merge" in operator.run(REPLAY, succeeds=False)
    finished = [("tokentape", 0)]
    assert [pod.exits for pod in operator.node.named("tokentape-shards-")] == [finished, [], finished, finished]
    assert [pod.exits for pod in operator.node.named("tokentape-merge-")] == [[("tokentape", 3)]]
    merged = json.loads(bucket.read("runs/first/merged/run.json"))
    assert not merged["valid"] and "missing" in str(merged["invalid_reasons"])


def test_the_namespace_refuses_a_pod_that_is_not_restricted(operator):
    operator.edit("replay/pod.yaml", {"runAsNonRoot: true": "runAsNonRoot: false"})
    assert "violate PodSecurity" in operator.run("kubectl apply -k replay --selector step=prepare", succeeds=False)
    until(lambda: "forbidden" in operator.run("kubectl get events --field-selector reason=FailedCreate"), "the refusal")
    assert not operator.node.pods
