"""The real kubectl against a real API server. No kubelet runs, so a script stands in for `exec`."""

import json
import os
import subprocess
import sys

import pytest

from fixtures import kubernetes
from tests.support import KERNODECK, ROOT, script, valid

pytestmark = [
    pytest.mark.rig,
    pytest.mark.skipif(bool(kubernetes.unavailable()), reason=str(kubernetes.unavailable())),
]
RUNNING = {"phase": "Running"}
CRASHING = {
    "name": "train",
    "image": "x",
    "imageID": "",
    "ready": False,
    "restartCount": 3,
    "state": {"waiting": {"reason": "CrashLoopBackOff"}},
}
PODS = {
    "train-0": ("gpu-a", RUNNING),
    "train-1": ("gpu-b", RUNNING),
    "train-2": ("gpu-b", {**RUNNING, "containerStatuses": [CRASHING]}),
    "train-3": (None, {"phase": "Pending"}),
}


def kubectl(enter, *arguments, given=None):
    command = [*enter, "kubectl", *map(str, arguments)]
    result = subprocess.run(command, input=given, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def record(kind, name, **rest):
    labels = {"app": "trainer"}
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "labels": labels}, **rest}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    containers = [
        {"name": "sidecar", "image": "x"},
        {"name": "train", "image": "x", "resources": {"limits": {"nvidia.com/gpu": 8}}},
    ]
    # The API server looks for their kubelets on its own loopback, where there is none.
    address = {"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}]}
    items = [record("Node", name, status=address) for name in ("gpu-a", "gpu-b")]
    for name, (node, _) in PODS.items():
        items.append(record("Pod", name, spec={"nodeName": node, "containers": containers}))
    with kubernetes.api_server(tmp_path_factory.mktemp("kubernetes")) as enter:
        everything = {"apiVersion": "v1", "kind": "List", "items": items}
        kubectl(enter, "create", "-f-", given=json.dumps(everything))
        for name, (_, status) in PODS.items():
            patch = json.dumps({"status": status})
            kubectl(enter, "patch", "pod", name, "--subresource=status", "--patch", patch)
        kubectl(enter, "create", "role", "view", "--verb=get,list", "--resource=pods")
        kubectl(enter, "create", "rolebinding", "view", "--role=view", "--user=viewer")
        yield enter


def fleet(enter, *options, selector="app=trainer"):
    command = [*enter, KERNODECK, "fleet", f"--kubernetes={selector}", *map(str, options)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200)


def findings(result):
    reports = valid(json.loads(result.stdout), "batch")["reports"]
    return {report["name"]: valid(report)["findings"][0] for report in reports}


def test_it_checks_the_running_pods_and_names_their_nodes(cluster, tmp_path):
    stand_in = f"""[ "$1" = exec ] || exec {kubernetes.BIN}/kubectl "$@"
        echo "$1 $2 $3 $4 $5 $6" >> {tmp_path}/calls; shift 6; exec "$@" """
    script(tmp_path / "kubectl", stand_in)
    enter = [*cluster, f"PATH={tmp_path}:{os.environ['PATH']}"]
    before = kubectl(cluster, "get", "all,configmaps,secrets", "--all-namespaces", "--output=json")
    options = ("--python", ROOT / ".targets/cuda", "--device=cpu", "--quick")
    text = fleet(enter, *options, "--output", tmp_path / "json").stdout
    rows = [line.split()[1:] for line in text.splitlines()]
    assert ["train-1", "gpu-b", "quick_ok"] in rows
    assert "This pod is not running: its container has stopped, CrashLoopBackOff." in text
    assert "This pod is not running: Pending." in text
    data = valid(json.loads((tmp_path / "json").read_text()), "batch")
    assert data["kubernetes_nodes"] == {"train-0": "gpu-a", "train-1": "gpu-b", "train-2": "gpu-b"}
    assert sorted((tmp_path / "calls").read_text().splitlines()) == [
        f"exec -i --namespace=ml --container=train train-{number} --" for number in (0, 1)
    ]
    assert before == kubectl(cluster, "get", "all,configmaps,secrets", "--all-namespaces", "-ojson")


def test_a_kubelet_that_does_not_answer(cluster):
    finding = findings(fleet(cluster, "--json", "--python", sys.executable))["train-0"]
    assert (finding["code"], "kubectl get nodes" in finding["fix"]) == ("node_unreachable", True)


def test_no_permission_to_run_commands(cluster):
    finding = findings(fleet(cluster, "--json", "--kubectl-option=--context=viewer"))["train-0"]
    assert (finding["code"], "pods/exec" in finding["fix"]) == ("not_checked", True)


@pytest.mark.parametrize(
    ("selector", "options", "words"),
    [
        ("app=trainer", ["--kubectl-option=--context=stranger"], "you may not list the pods"),
        ("app=trainer", ["--kubectl-option=--namespace=default"], "no pod matches 'app=trainer'"),
        ("app=trainer", ["--kubectl-option=--context=absent"], "absent"),
        ("app=other", [], "no pod matches"),
        ("$(true);", [], "unable to parse requirement"),
    ],
)
def test_refusals(selector, options, words, cluster):
    result = fleet(cluster, *options, selector=selector)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr


def test_the_api_server_accepts_the_example_manifests(cluster):
    examples = (ROOT / "docs/examples").glob("*.yaml")
    manifests = [path for path in examples if "\nkind: " in path.read_text()]
    assert {"pod.yaml", "daemonset.yaml"} <= {path.name for path in manifests}
    for path in manifests:
        said = kubectl(cluster, "create", "--dry-run=server", "--validate=strict", "-f", path)
        assert "created" in said


def test_the_daemonsets_pod_is_admitted_with_no_runtime_class_and_under_restrictions(cluster):
    """Its own dry run creates no pod, and only a pod is held against these."""
    kubectl(cluster, "create", "namespace", "restricted")
    kubectl(
        cluster, "label", "namespace/restricted", "pod-security.kubernetes.io/enforce=restricted"
    )
    create = ("create", "--namespace=restricted", "--dry-run=server", "--output=json")
    daemonset = json.loads(kubectl(cluster, *create, "-f", ROOT / "docs/examples/daemonset.yaml"))
    pod = record("Pod", "of-the-daemonset", spec=daemonset["spec"]["template"]["spec"])
    assert json.loads(kubectl(cluster, *create, "-f-", given=json.dumps(pod)))["kind"] == "Pod"
