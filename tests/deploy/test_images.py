"""The Dockerfile's steps, and the overlays' and the load test's commands on what they produce."""

import re

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support import Sse, WebSocket, eventually, route
from tests.support.blob_stores import Bucket, Seaweed

from .hosts import SECRETS, start_all
from .images import Dockerfile
from .manifests import K8S, Manifests, port_number
from .programs import output_of
from .traffic import Traffic

pytestmark = [pytest.mark.deploy, pytest.mark.anyio, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    return Dockerfile(tmp_path_factory.mktemp("image")).build


def test_the_image_has_a_user_and_no_tools(build):
    image = build("tailrace")
    assert image.user != 0
    assert "edge" in output_of(image.programs / image.entrypoint[0], "--help")
    assert not {"pip", "locust", "pytest"} & {program.name for program in image.programs.iterdir()}


async def test_the_development_overlay(build, build_network):
    manifests = Manifests("overlays/development")
    network = build_network(manifests.names(), {"tailrace": build("tailrace")})
    pods = {recipe.host: network.add(recipe) for recipe in manifests.recipes()}
    start_all(pods.values())
    edge, writer = network.server("edge", 8080), network.server("writer", 8081)
    assert (await edge.request("GET", "/v1/client.js")).status_code == 200

    async with Sse(edge).subscribe("public:a"), WebSocket(edge).subscribe("public:a"):
        metrics = pods["edge-0"].get(9090, "/metrics").text
    samples = [sample for family in text_string_to_metric_families(metrics) for sample in family.samples]
    adapter = K8S / "components/autoscaling-on-connections/prometheus-adapter-values.yaml"
    scaled_on = yaml.safe_load(adapter.read_text())["rules"]["custom"][0]["seriesQuery"].partition("{")[0]
    assert sum(sample.value for sample in samples if sample.name == scaled_on) == 2
    assert f"metric: {{name: {scaled_on}}}" in adapter.with_name("kustomization.yaml").read_text()

    for pod in pods.values():
        assert "Read-only file system" in pod.execute("touch", "/tmp/../stray").stderr
        assert pod.execute("touch", "/tmp/scratch").returncode == 0

    async with Traffic(edge, writer).flowing():
        assert pods["redis-0"].terminate() == 0
        for name in ("edge-0", "writer-0"):
            (container,) = manifests.pods()[name]["containers"]
            for kind in ("startup", "readiness", "liveness"):
                probe = container[f"{kind}Probe"]["httpGet"]
                assert pods[name].get(port_number(probe["port"], container), probe["path"]).status_code == 200
        pods["redis-0"].start()
    assert [pods[name].terminate() for name in ("edge-0", "writer-0")] == [0, 0]


@pytest.fixture
def bucket(tmp_path_factory):
    with Seaweed(tmp_path_factory.mktemp("s3")) as server:
        yield Bucket(server)


async def test_the_overlay_for_your_own_redis_with_a_bucket(build, build_network, bucket):
    manifests = Manifests("overlays/own-redis")
    names = manifests.names() | {"redis-0": "redis-0", "redis.example.com": "redis-0"}
    network = build_network(names, {"tailrace": build("tailrace")})
    (redis,) = [recipe for recipe in Manifests("overlays/development").recipes() if recipe.name == "redis"]
    extra = {name: value for name, value in bucket.options["env"].items() if value}
    extra |= {"TAILRACE_BLOBS": bucket.options["flags"][1], "TAILRACE_PREFIX": "extra"}
    extra["AWS_ENDPOINT_URL"] = extra["AWS_ENDPOINT_URL"].replace("127.0.0.1", "localhost")
    start_all(map(network.add, [redis, *manifests.recipes({"tailrace-extra": extra})]))
    writer, large = network.server("writer", 8081), "large " * 50_000

    async def stored():
        """A new SeaweedFS can stall for longer than a writer waits, so 503 is retried as a backend would."""
        keyed = {"Idempotency-Key": "once"}
        answer = await writer.request("POST", route("publish", "public:a"), json=large, headers=keyed)
        assert answer.is_success or answer.status_code == 503
        return answer.is_success

    async with Sse(network.server("edge", 8080)).subscribe("public:a") as events:
        await eventually(stored, "the bucket to take it", 90)
        assert await events.data(1) == [large]
    assert bucket.holding(large)
    keys = network.processes[0].execute("redis-cli", "-h", "127.0.0.1", "-p", "6379", "keys", "*").stdout
    assert {key.partition(":")[0] for key in keys.split()} == {"extra"}


def test_the_load_test_jobs(build, build_network):
    manifests = Manifests("overlays/development", "loadtest")
    network = build_network(
        manifests.names(), {"tailrace": build("tailrace"), "tailrace-load": build("load")}
    )
    pods = {recipe.host: network.add(recipe) for recipe in manifests.recipes()}
    jobs = {name: pod for name, pod in pods.items() if name.startswith("locust")}
    start_all(pod for name, pod in pods.items() if name not in jobs)
    master = jobs["locust-master-0"]
    master.env |= {"LOCUST_USERS": "24", "LOCUST_RUN_TIME": "5s", "TAILRACE_LOAD_CHANNELS": "3"}
    for job in jobs.values():
        job.launch()
    assert [job.wait(120) for job in jobs.values()] == [0] * 5
    assert re.search(r"PASSED.* [1-9]\d* delivered", master.log)
    assert re.search(r"^publish +edge +[1-9]", master.log, re.M)
    assert SECRETS["TAILRACE_API_KEY"] not in master.env.values()
