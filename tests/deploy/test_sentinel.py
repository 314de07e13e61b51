"""The production overlay's Redis and Sentinels, from its own scripts, under its own edge and writer."""

import asyncio
import shutil
import signal

import pytest

from tests.support import eventually, route

from .hosts import start_all
from .manifests import Manifests
from .manual import passes_doctor
from .traffic import Traffic

pytestmark = [pytest.mark.deploy, pytest.mark.anyio, pytest.mark.timeout(400)]

MEMBERS = ("redis-0", "redis-1", "redis-2")


class Production:
    def __init__(self, build_network):
        manifests = Manifests("overlays/production")
        self.network = build_network(manifests.names())
        self.containers = [self.network.add(recipe) for recipe in manifests.recipes()]
        self.edge, self.writer = self.network.server("edge", 8080), self.network.server("writer", 8081)
        start_all(self.containers)

    def pod(self, *names):
        return [container for container in self.containers if container.recipe.host in names]

    def cli(self, member, port, *command):
        return self.pod(member)[0].execute("redis-cli", "-h", member, "-p", port, *command).stdout

    def said(self, member):
        """The last line of its Redis container's log."""
        return self.pod(member)[0].log.splitlines()[-1]

    async def primary(self):
        """The primary's name, once all Sentinels agree. In a cluster, the probes' successThreshold waits."""

        def settled():
            reports = {self.cli(each, "26379", "info", "sentinel").split()[-1] for each in MEMBERS}
            if len(reports) != 1 or not (report := reports.pop()).endswith("slaves=2,sentinels=3"):
                return None
            for each in MEMBERS:
                saving = self.cli(each, "6379", "info", "persistence")
                if "aof_rewrite_in_progress:0\naof_rewrite_scheduled:0" not in saving:
                    return None
                replicas = self.cli(each, "26379", "sentinel", "replicas", "tailrace")
                if replicas.count("\nflags\nslave\n") != 2 or replicas.count("master-link-status\nok") != 2:
                    return None
            return report.split("address=")[1].split(":")[0]

        return await eventually(lambda: asyncio.to_thread(settled), "the Sentinels to settle", 90)

    async def stop(self, *members):
        for container in self.pod(*members):
            container.send_signal(signal.SIGTERM)
        for container in self.pod(*members):
            assert await asyncio.to_thread(container.wait) == 0

    async def start(self, *members):
        for container in self.pod(*members):
            container.launch()
        await self.ready(*members)

    async def ready(self, *members):
        for container in self.pod(*members):
            await eventually(lambda c=container: asyncio.to_thread(c.is_ready), "its readiness probe", 90)


async def test_no_acknowledged_message_is_lost_whatever_is_restarted(build_network):
    cluster = Production(build_network)
    first = await cluster.primary()
    subjects = await asyncio.to_thread(passes_doctor, cluster.pod("writer-0")[0], "kubectl")
    assert sum(subject.startswith("Redis") for subject in subjects) == len(MEMBERS)
    for port in ("6379", "26379"):
        stranger = cluster.pod(first)[0].execute(
            "env", "-u", "REDISCLI_AUTH", "redis-cli", "-h", first, "-p", port, "info"
        )
        assert "NOAUTH" in stranger.stdout + stranger.stderr

    async with Traffic(cluster.edge, cluster.writer).flowing() as traffic:
        # An upgrade: the primary is back before the Sentinels have missed it.
        await cluster.stop(first)
        await cluster.start(first)
        second = await cluster.primary()
        assert second != first
        await traffic.moves()

        # The primary's node dies with its volume.
        for container in cluster.pod(second):
            container.kill()
        shutil.rmtree(cluster.network.volume(second, "data"))
        await cluster.start(second)
        third = await cluster.primary()
        assert third != second
        assert "this volume is empty" in cluster.pod(second)[0].log
        await traffic.moves()

        # All stop, the primary last. The replicas come back first, with older data.
        replicas = [member for member in MEMBERS if member != third]
        await cluster.stop(replicas[0])
        await traffic.moves()
        await cluster.stop(replicas[1], third)
        for container in cluster.pod(*replicas):
            container.launch()
        waiting = f"Waiting for the primary, {third}."
        await eventually(lambda: all(waiting in cluster.said(each) for each in replicas), "both to wait")
        assert not cluster.pod(replicas[0])[0].is_ready()
        assert all(container.is_ready() for container in cluster.pod("edge-0", "writer-0"))
        await cluster.start(third)
        assert await cluster.primary() == third

    described = await cluster.writer.request("GET", route("channels", traffic.channel))
    assert described.json()["messages"] == len(traffic.acknowledged)


async def test_all_restart_with_a_new_password_and_the_primarys_volume_empty(build_network):
    cluster = Production(build_network)
    lost = await cluster.primary()
    assert (
        await cluster.writer.request("POST", route("publish", "public:a"), json="kept")
    ).status_code == 201
    await cluster.stop(*MEMBERS)
    for container in cluster.pod(*MEMBERS):
        container.env |= {"PATIENCE_SECONDS": "0", "REDISCLI_AUTH": "a new password"}
    shutil.rmtree(cluster.network.volume(lost, "data"))
    for container in cluster.pod(*MEMBERS):
        container.launch()
    # Either replica may lack writes that only the other confirmed, so neither takes over unasked.
    replicas = [member for member in MEMBERS if member != lost]
    await eventually(lambda: all("touch /tmp/" in cluster.said(each) for each in replicas), "both to wait")
    chosen = cluster.pod(replicas[1])[0]
    assert not chosen.is_ready()
    assert chosen.execute("touch", "/tmp/take-over").returncode == 0
    await cluster.ready(*MEMBERS)
    assert await cluster.primary() == replicas[1]

    (edge,) = cluster.pod("edge-0")
    edge.recipe.mounts["/etc/tailrace-secrets"]["TAILRACE_REDIS_PASSWORD"] = "a new password"
    edge.kill()
    edge.start()
    history = await cluster.edge.request("GET", route("history", "public:a"))
    assert [message["data"] for message in history.json()["messages"]] == ["kept"]
