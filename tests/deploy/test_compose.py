"""compose.yaml as Compose reads it, with nginx and the config that we ship in front."""

import asyncio
import json
import subprocess
from pathlib import Path

import pytest

from tests.browser.conftest import browser, chromium  # noqa: F401 (fixtures)
from tests.browser.event_source import LISTEN, page, sees, turned_away  # noqa: F401
from tests.support import CHECKOUT, STREAMS, HttpPoster, clean_environment, problem, route, token

from .hosts import SECRETS, Recipe, Volume, start_all
from .manual import passes_doctor
from .programs import fetched, output_of
from .traffic import Traffic

pytestmark = [pytest.mark.deploy, pytest.mark.anyio]


def config_command():
    compose = [fetched("docker-compose"), "--file", CHECKOUT / "compose.yaml", "--env-file", "/dev/null"]
    return [*compose, "config", "--format", "json"]


def recipe(name, service):
    mounts = {path: Volume("tmp") for path in service["tmpfs"]}
    for volume in service["volumes"]:
        if volume["type"] == "volume":
            mounts[volume["target"]] = Volume(volume["source"])
        elif (source := Path(volume["source"])).is_dir():
            mounts[volume["target"]] = {
                file.name: file.read_text() for file in source.iterdir() if file.is_file()
            }
        else:
            mounts[volume["target"]] = source.read_text()
    return Recipe(
        host=name,
        name=name,
        image=service["image"],
        entrypoint=service["entrypoint"],
        arguments=service["command"] or [],
        env=service.get("environment", {}),
        mounts=mounts,
        user=int(service.get("user", "0").split(":")[0]),
        ready=service["healthcheck"]["test"][1:] if "healthcheck" in service else None,
        read_only=service["read_only"],
    )


@pytest.fixture
def services(build_network):
    services = json.loads(output_of(*config_command(), env=clean_environment(SECRETS)))["services"]
    network = build_network({name: name for name in services})
    containers = {name: network.add(recipe(name, service)) for name, service in services.items()}
    for name in ("edge-1", "edge-2"):
        containers[name].env["TAILRACE_DRAIN"] = "5"  # the only change, and it saves half a minute
    start_all(containers.values())
    return containers


@pytest.fixture
def proxied(services):
    network = services["nginx"].network
    return network.server("nginx", 8080), network.server("nginx", 8081)


@pytest.mark.parametrize("missing", SECRETS)
def test_a_missing_secret_is_named(missing):
    env = clean_environment(SECRETS | {missing: None})
    done = subprocess.run(config_command(), env=env, capture_output=True, text=True)
    assert done.returncode != 0 and missing in done.stderr


async def test_replacing_every_edge_and_writer_loses_nothing(services, proxied, page):  # noqa: F811
    edge, _ = proxied
    traffic, statuses = Traffic(*proxied), []
    page.on("response", lambda response: statuses.append(response.status))
    await page.evaluate(LISTEN, edge.url + route("sse", traffic.channel, after="0", token=traffic.token))
    async with traffic.flowing():
        for name in ("edge-1", "edge-2", "writer-1", "writer-2"):
            assert await asyncio.to_thread(services[name].terminate) == 0
            await traffic.moves()
            await asyncio.to_thread(services[name].start)
    assert all(traffic.resumes[kind.name] for kind in STREAMS)
    await sees(page, [data for _, data in traffic.seen["sse"]])
    assert len(statuses) > 1 and set(statuses) == {200}
    assert f"/v1/sse/{traffic.channel} 200" in services["nginx"].log
    assert traffic.token not in services["nginx"].log
    assert not any("Traceback" in container.log for container in services.values())


async def test_with_every_server_killed_nginx_tells_clients_to_retry(services, proxied, page):  # noqa: F811
    edge, writer = proxied
    publish = route("publish", "public:news")
    servers = [container for container in services.values() if container.recipe.image == "tailrace"]
    await page.evaluate(LISTEN, edge.url + route("sse", "public:news", after="0"))
    await writer.request("POST", publish, json="before")
    await sees(page, ["before"])

    for server in servers:
        server.kill()
    await turned_away(page, 3)
    for response in (
        await writer.request("POST", publish, json="refused"),
        await edge.request("GET", route("poll", "public:news")),
    ):
        assert (problem(response), response.headers["retry-after"]) == ((503, "unavailable"), "1")

    await asyncio.to_thread(start_all, servers)
    assert (await writer.request("POST", publish, json="after")).status_code == 201
    await sees(page, ["before", "after"])


async def test_nginx_passes_all_that_tailrace_takes_and_keeps_the_writer_apart(services, proxied):
    edge, writer = proxied
    assert passes_doctor(services["writer-1"], "docker compose") == {
        f"Redis at redis:{services['redis'].network.ports[6379]}",
        "A message on tailrace:doctor",
    }
    name, grant = "load:a//b%2F.html", token(subscribe=["load:*"], publish=["load:*"])
    assert (await HttpPoster(edge).post(name, "x" * (2**20 - 2), token=grant)).type == "ok"
    assert (await HttpPoster(edge).post(name, "x" * 2**20, token=grant)).code == "too_large"
    batch = [{"channel": "load:batch", "data": "x" * 1_000_000}] * 16
    assert (await writer.request("POST", "/v1/publish", json=batch)).status_code == 200
    history = await edge.request("GET", route("history", name, token=grant, padding="x" * 30_000))
    assert [message["channel"] for message in history.json()["messages"]] == [name]
    for target in ("/metrics", route("channels", name)):
        assert (await edge.request("GET", target, headers=writer.headers)).status_code == 404
