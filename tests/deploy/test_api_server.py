"""Every overlay, edited as the docs say and applied to a real API server."""

import json
import shutil
from collections import Counter

import pytest

from tests.support import wait_until

from .control_plane import control_plane
from .manifests import K8S, OVERLAYS
from .programs import fetched, output_of

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(400)]

LOCUST = {"locust-master": 1, "locust-worker": 4}
PODS = {
    "development": {"edge": 2, "writer": 1, "redis": 1},
    "production": {"edge": 3, "writer": 2, "redis": 3},
    "own-redis": {"edge": 3, "writer": 2},
}


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("cluster")) as kubectl:
        yield kubectl


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_its_pods_are_admitted_at_the_restricted_level(kubectl, tmp_path, overlay):
    k8s = shutil.copytree(K8S, tmp_path / "k8s")
    folder = k8s / "overlays" / overlay

    def apply(folder, *edits):
        for edit in (f"set namespace {overlay}", *edits):
            output_of(fetched("kustomize"), "edit", *edit.split(), cwd=folder)
        done = kubectl("apply", "--kustomize", folder, "--validate=strict", "--warnings-as-errors")
        assert (done.returncode, done.stderr) == (0, "")

    def get(kind):
        return json.loads(kubectl("get", kind, "--namespace", overlay, "--output=json").stdout)["items"]

    def components():
        return Counter(pod["metadata"]["labels"]["app.kubernetes.io/component"] for pod in get("pods"))

    def budgeted():
        return {each["metadata"]["name"]: each["status"]["expectedPods"] for each in get("pdb")}

    apply(folder, "set image tailrace=mine/tailrace:1")
    apply(k8s / "loadtest", "set image tailrace-load=mine/tailrace-load:1")
    wait_until(lambda: components() == PODS[overlay] | LOCUST, "the controllers to make every pod", 90)
    images = {container["image"] for pod in get("pods") for container in pod["spec"]["containers"]}
    assert images - {"redis:8"} == {"mine/tailrace:1", "mine/tailrace-load:1"}
    guarded = {name: count for name, count in PODS[overlay].items() if (name, count) != ("redis", 1)}
    wait_until(lambda: budgeted() == guarded, "each disruption budget to cover its pods")

    unconfined = kubectl("run", "unconfined", "--image=tailrace", "--namespace", overlay)
    assert unconfined.returncode != 0 and 'violates PodSecurity "restricted' in unconfined.stderr

    # An upgrade changes nothing that is immutable, and leaves the autoscalers' sizes alone.
    edits = ["set image tailrace=mine/tailrace:2"]
    if get("hpa"):
        edits.append("add component ../../components/autoscaling-on-connections")
    kubectl("rollout", "pause", "deployment/writer", "--namespace", overlay, check=True)
    apply(folder, *edits)
    assert [each["metadata"]["name"] for each in get("deployments") if each["spec"].get("paused")] == [
        "writer"
    ]
    for deployment in get("deployments"):
        assert deployment["spec"]["replicas"] == PODS[overlay][deployment["metadata"]["name"]]
        assert deployment["spec"]["template"]["spec"]["containers"][0]["image"] == "mine/tailrace:2"
    metrics = [[metric["type"] for metric in each["spec"]["metrics"]] for each in get("hpa")]
    assert metrics == ([] if overlay == "development" else [["Resource", "Pods"], ["Resource"]])
