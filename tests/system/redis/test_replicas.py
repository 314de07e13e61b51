"""`--wait-replicas`: nothing is acknowledged that the replica has not confirmed."""

import pytest

from tests.support import Stack, eventually, route, wait_until
from tests.support.moderating import about, ban, cut_short, lock, publish_as, remove, someone
from tests.support.topologies import Node
from tests.support.witnesses import DELETED, RETRACTED, audience, insist, key, post, unavailable

pytestmark = [pytest.mark.anyio, pytest.mark.slow, pytest.mark.redis_server]


@pytest.fixture(scope="module")
def replicated_stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stack")
    with (
        Node(folder / "primary", lines=["repl-diskless-sync-delay 0"]) as primary,
        Node(folder / "replica", lines=[f"replicaof 127.0.0.1 {primary.port}"]) as replica,
        Stack(folder, redis=primary, writer_flags=["--wait-replicas", 1]) as stack,
    ):
        stack.replica = replica
        wait_until(lambda: replica.follows(primary), "replication")
        yield stack


@pytest.fixture
def stack(watch, replicated_stack):
    return watch(replicated_stack)


async def test_a_publish_and_its_repeat_both_wait(stack, channel):
    await insist(stack, channel, "A")
    assert stack.replica.call("XLEN", key("s", channel)) == 1
    with stack.replica.paused():
        await unavailable(post(stack, channel, "B", key=channel))
        stack.writer.restart()  # on a new connection, WAIT alone would have nothing to wait for
        await unavailable(post(stack, channel, "B", key=channel))
        assert "0 of the 1 replicas" in stack.writer.log
    response = await post(stack, channel, "B", key=channel)
    assert response.json()["id"].endswith("-2")
    assert stack.replica.call("XLEN", key("s", channel)) == 2
    assert await stack.stored(channel) == ["A", "B"]


@pytest.mark.parametrize("outcome", [RETRACTED, DELETED])
async def test_moderation_and_its_repeat_both_wait_and_are_announced_once(stack, channel, outcome):
    async with audience(stack, channel) as everyone:
        id = await insist(stack, channel, "A")
        await everyone.expect(channel, ["A"])
        target = route("history", channel, id=id) if outcome == RETRACTED else route("channels", channel)
        with stack.replica.paused():
            await unavailable(stack.writer.request("DELETE", target))
            stack.writer.restart()
            await unavailable(stack.writer.request("DELETE", target))
        assert (await stack.writer.request("DELETE", target)).status_code == 204
        assert stack.replica.call("XRANGE", key("s", channel), id, id) == []
        await stack.publish(channel, ["B"])
        await everyone.expect(channel, ["A", outcome, "B"])


async def test_bans_locks_revocations_and_removals_wait_even_if_they_change_nothing(stack, channel):
    sender = someone()
    await insist(stack, channel, "A")
    await publish_as(stack, sender, [channel])
    await ban(stack, sender)
    await lock(stack, channel)
    assert stack.replica.call("HEXISTS", key("bans", channel), sender) == 1
    assert stack.replica.call("HEXISTS", key("locks", channel), channel) == 1
    for method, target in [
        ("DELETE", about("bans", someone())),
        ("DELETE", route("locks", "open:never-locked")),
        ("POST", about("revocations", sender)),
    ]:
        stack.writer.restart()
        with stack.replica.paused():
            await unavailable(stack.writer.request(method, target))
    stack.writer.restart()
    with stack.replica.paused():
        *progress, last = await cut_short(stack, "DELETE", about("senders", sender, match=channel))
    assert (progress[0]["retracted"], last["error"]["code"]) == (0, "unavailable")
    assert await remove(stack, sender) == 0
    assert await stack.stored(channel) == ["A"]


async def test_a_replica_is_not_taken_for_a_primary(stack, build_stack):
    writer = build_stack(redis=stack.replica, edges=0, writers=0).add_writer(wait=False)
    await eventually(lambda: "is a replica" in writer.log, "the log to name the cause")
    assert (await writer.request("GET", "/readyz")).status_code == 503
