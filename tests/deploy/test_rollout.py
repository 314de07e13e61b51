"""A rollout of the Redis with Sentinel, by the real controllers. The test reports for the kubelets."""

import json
from itertools import cycle

import pytest

from tests.support import wait_until

from .control_plane import NEWEST, OLDEST, control_plane
from .manifests import K8S

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(400)]

REDIS = "statefulset/redis"
SETTLING_SECONDS = 20  # a Sentinel asks its primary for the replicas every 10 s


@pytest.mark.parametrize("version", [OLDEST, NEWEST])
def test_a_member_stops_only_when_the_last_has_been_healthy_for_a_while(tmp_path, version):
    idle_changes = cycle(["Delete", "Retain"])
    with control_plane(tmp_path, version) as cluster:

        def kubectl(*words):
            done = cluster("--namespace=tailrace", *words)
            assert done.returncode == 0, done.stderr
            return done.stdout

        def members():
            listed = kubectl("get", "pods", "--selector=app.kubernetes.io/component=redis", "--output=json")
            return {pod["metadata"]["name"]: pod for pod in json.loads(listed)["items"]}

        def report(name, ready):
            status = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}]}
            kubectl("patch", "pod", name, "--subresource=status", "--patch", json.dumps({"status": status}))

        def replaced():
            return {name for name, pod in members().items() if pod["metadata"]["uid"] not in first}

        def let_the_controller_look():
            """Make an idle change to the spec. The controller acts, and then reports having seen it."""
            spec = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": next(idle_changes)}}
            kubectl("patch", REDIS, "--patch", json.dumps({"spec": spec}))
            generation = kubectl("get", REDIS, "--output=jsonpath={.metadata.generation}")
            kubectl("wait", REDIS, f"--for=jsonpath={{.status.observedGeneration}}={generation}")

        kubectl("apply", "--kustomize", K8S / "overlays/production", "--validate=strict")
        wait_until(lambda: len(members()) == 3, "all three at once, since none is ready alone", 90)
        first = {pod["metadata"]["uid"] for pod in members().values()}
        for name, pod in members().items():
            report(name, True)
            for container in pod["spec"]["containers"]:
                probe = container["readinessProbe"]
                assert (probe["successThreshold"] - 1) * probe["periodSeconds"] >= SETTLING_SECONDS

        kubectl("rollout", "restart", REDIS)
        expected = set()
        for name in ("redis-2", "redis-1", "redis-0"):
            expected.add(name)
            wait_until(lambda: replaced() >= expected, f"{name} to be replaced")
            report(name, False)
            let_the_controller_look()
            assert (len(members()), replaced()) == (3, expected)
            report(name, True)
