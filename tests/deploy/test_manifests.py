"""What the rendered manifests must mean, and no API server checks."""

import pytest

from tailrace_shared.config.file import load_config
from tailrace_shared.process.server import GRACE_SECONDS
from tests.support import API_KEY

from .hosts import SECRETS
from .manifests import OVERLAYS, Manifests, selects

pytestmark = pytest.mark.deploy


@pytest.fixture(scope="module", params=OVERLAYS)
def manifests(request):
    return Manifests(f"overlays/{request.param}", "loadtest")


def reachable(manifests, labels, namespace=None):
    """What a pod can connect to, as `component:port`. `namespace` has the labels of another than ours."""

    def admits(peer):
        ((kind, selector),) = peer.items()
        if kind == "podSelector":
            return namespace is None and selects(selector, labels)
        return selects(selector, namespace or {})

    found = set()
    for pod in manifests.pods().values():
        policies = [each["spec"] for each in manifests.of("NetworkPolicy").values()]
        policies = [policy for policy in policies if selects(policy["podSelector"], pod["labels"])]
        rules = [rule for policy in policies for rule in policy.get("ingress", [])]
        rules = [rule for rule in rules if "from" not in rule or any(map(admits, rule["from"]))]
        for port in (each["containerPort"] for c in pod["containers"] for each in c.get("ports", [])):
            if not policies or any({"port": port} in rule["ports"] for rule in rules):
                found.add(f"{pod['labels']['app.kubernetes.io/component']}:{port}")
    return found


def test_only_the_edge_is_open_to_all(manifests):
    pods = {name: pod["labels"] for name, pod in manifests.pods().items()}
    redis = {"redis:6379"} if "redis-0" in pods else set()
    redis |= {"redis:26379"} if "redis-1" in pods else set()

    def beyond_the_edge(*source):
        return reachable(manifests, *source) ^ {"edge:8080"}

    assert beyond_the_edge({}) == beyond_the_edge(pods["edge-0"], {}) == set()
    assert beyond_the_edge(pods["edge-0"]) == {"writer:8081"} | redis
    assert beyond_the_edge(pods["writer-0"]) == redis
    assert not redis or beyond_the_edge(pods["redis-0"]) == redis
    assert beyond_the_edge(pods["locust-worker-0"]) == {"writer:8081", "locust-master:5557"}
    assert beyond_the_edge({}, {"tailrace/backend": "true"}) == {"writer:8081"}
    assert beyond_the_edge({}, {"tailrace/monitoring": "true"}) == {"edge:9090", "writer:9090"}
    for ingress in manifests.of("Ingress").values():
        paths = [path for rule in ingress["spec"]["rules"] for path in rule["http"]["paths"]]
        assert [path["backend"]["service"] for path in paths] == [{"name": "edge", "port": {"name": "http"}}]


def test_secrets_are_references_and_an_edge_lacks_the_api_key(manifests):
    assert not manifests.of("Secret")
    holders = {recipe.name for recipe in manifests.recipes() if API_KEY in repr((recipe.env, recipe.mounts))}
    assert holders == {"writer", "locust"}


@pytest.mark.parametrize("role", ["edge", "writer"])
def test_a_new_rule_or_secret_reaches_running_pods(manifests, role):
    pod = manifests.pods()[f"{role}-0"]
    recipe = next(recipe for recipe in manifests.recipes() if recipe.name == role)
    assert {"name": "config", "configMap": {"name": "tailrace-config"}} in pod["volumes"]
    assert not any("subPath" in mount for mount in pod["containers"][0]["volumeMounts"])
    assert not SECRETS.keys() & recipe.env.keys()
    assert "TAILRACE_EDGE_KEY" in recipe.mounts[recipe.env["TAILRACE_SECRETS_DIR"]]


@pytest.mark.parametrize("role", ["edge", "writer"])
def test_the_grace_period_fits_the_shutdown_with_a_filter(manifests, role, tmp_path):
    pod = manifests.pods()[f"{role}-0"]
    recipe = next(recipe for recipe in manifests.recipes() if recipe.name == role)
    config = tmp_path / "tailrace.toml"
    config.write_text(recipe.mounts["/etc/tailrace"]["tailrace.toml"])
    filtering = max(rule.filter_timeout for rule in load_config(config).rules.all) / 1000
    pre_stop = pod["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"]
    drain = int(recipe.env["TAILRACE_DRAIN"]) if role == "edge" else 0
    assert pod["terminationGracePeriodSeconds"] > pre_stop + drain + GRACE_SECONDS + filtering


def test_the_bundled_redis_acknowledges_only_what_is_on_disk():
    [recipe] = [each for each in Manifests("overlays/development").recipes() if each.name == "redis"]
    assert {"appendonly yes", "appendfsync always"} <= {
        *recipe.mounts["/etc/redis"]["redis.conf"].splitlines()
    }


def test_an_autoscaler_alone_sets_its_workloads_size(manifests):
    scaled = {
        each["spec"]["scaleTargetRef"]["name"] for each in manifests.of("HorizontalPodAutoscaler").values()
    }
    assert scaled == {
        name for name, each in manifests.of("Deployment").items() if "replicas" not in each["spec"]
    }
