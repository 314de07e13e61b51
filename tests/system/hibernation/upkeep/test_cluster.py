"""The sweep and the commands on Redis Cluster, as the ACL user of the manual."""

import pytest

from tests.support import eventually
from tests.support.acl import PASSWORD, SETUSER, as_user
from tests.support.blob_stores import Folder
from tests.support.moderating import messages_of, publish_as, remove
from tests.support.terminal import Terminal
from tests.support.topologies import RedisCluster

from .stores import large

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

CHANNELS = [f"c:{n}" for n in range(600)]  # more than a rebuild takes at once
RULE = '[[channels]]\nmatch = "*"\nhibernate_after = "1s"\n'


async def test_sleeping_channels_are_searched_exported_and_rebuilt(tmp_path, build_stack):
    place, user = Folder(tmp_path / "blobs"), ["--user", *SETUSER[2:], "+cluster|slots"]
    terminal = Terminal(tmp_path, env := {"TAILRACE_REDIS_PASSWORD": PASSWORD})
    with RedisCluster(tmp_path, password="administrator", flags=user) as cluster:
        cluster.url = as_user(cluster.url)
        options = {"edges": 0, "config": RULE, "env": env, "writer_flags": ["--blob-grace", 6]}
        stack = build_stack(redis=cluster, **options, **place.options)
        flags = "--redis", cluster.url, "--blobs", place.path

        def all_asleep():
            return not any(node.call("KEYS", "*}:s:*") for node in cluster.nodes)

        def exported():
            """Without `since`, which belongs to the Redis."""
            lines = terminal.run("export", *flags).splitlines()[1:-1]
            return sorted(line.partition(',"since"')[0] for line in lines)

        await publish_as(stack, "ann", CHANNELS)
        await publish_as(stack, "spammer", CHANNELS[:8], data=large("spam"))
        await eventually(all_asleep, "the channels to sleep")
        assert len(await messages_of(stack, "spammer")) == await remove(stack, "spammer") == 8
        await eventually(all_asleep, "the channels to sleep again")
        await eventually(
            lambda: sum("/marks/" not in path for path in place.paths()) == len(CHANNELS),
            "the spam's blobs and the earlier objects to go",
        )
        before = exported()
        stack.writer.kill()
        for node in cluster.nodes:
            if node.call("ROLE")[0] == b"master":
                node.call("FLUSHALL")
        terminal.run("rebuild", *flags, "--partitions", 5)
        assert exported() == before
        assert [node.call("ACL", "LOG") for node in cluster.nodes] == [[]] * len(cluster.nodes)
