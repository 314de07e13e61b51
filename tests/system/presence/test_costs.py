"""What presence costs a real Redis, under the documented ACL, with the workers' parts in this process."""

import json
from types import SimpleNamespace
from urllib.parse import quote

import anyio
import pytest

from tailrace_edge.auth.revocations import Revocations
from tailrace_edge.auth.tokens import Grant
from tailrace_edge.hub.feed import Feed, Subscriber
from tailrace_edge.sessions.presence.seating import Seating
from tailrace_edge.sessions.presence.sending import Sender
from tailrace_edge.sessions.presence.telling import Teller
from tailrace_shared.config.file import parse_config
from tailrace_shared.config.redis_url import parse_address
from tailrace_shared.config.settings import InForce
from tailrace_shared.model.positions import NOW
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.presence.directory import Directory
from tailrace_shared.streams.presence.shares import Share
from tailrace_shared.streams.room import Room
from tests.support import eventually
from tests.support.acl import PASSWORD, SETUSER
from tests.support.rooms import ROOM_RULES
from tests.support.topologies import Node

pytestmark = [pytest.mark.anyio, pytest.mark.redis_server]


@pytest.fixture
def redis(tmp_path):
    with Node(tmp_path, password="administrator") as redis:
        redis.call(*SETUSER)
        yield redis
        assert redis.call("ACL", "LOG") == []


@pytest.fixture
async def directory(redis):
    url = redis.url.replace("://", f"://tailrace:{quote(PASSWORD, safe='')}@")
    await (log := Log(parse_address(url, None), "tailrace", None)).open()
    yield Directory(log, InForce(parse_config(ROOM_RULES)))
    log.primary(0).close()


async def commands(redis, work):
    """How many Redis runs meanwhile, in scripts too."""
    before = int(redis.info("INFO", "stats")["total_commands_processed"])
    await work
    return int(redis.info("INFO", "stats")["total_commands_processed"]) - before


async def settled(redis, directory, key, size):
    async def is_settled():
        await directory.settle()
        return redis.call("ZCARD", f"tailrace:{{0}}:presence-{key}") == size + 1

    await eventually(is_settled, f"{size} in {key}")


async def test_commands_follow_batches_and_a_lease_is_reaped_in_steps(redis, directory):
    share = Share(directory, Room(directory.log))
    crowd = {("lobby:big", f"u{n}"): f'{{"sender":"u{n}"}}' for n in range(2000)}
    assert (
        await commands(redis, share.send(crowd | {(f"lobby:{n}", "u"): "-" for n in range(2000)}, {})) < 250
    )
    await share.send(dict(crowd), {}, 3600)  # a repeat changes nothing
    await settled(redis, directory, "due", 0)
    state = await directory.state_of(b"lobby:big", 100)
    assert (state.count, len(state.entries)) == (2000, 100)
    assert await commands(redis, directory.settle()) < 20
    assert await commands(redis, share.send({}, {}, 0)) < 20
    await eventually(lambda: _reaps(directory), "the first step")
    assert redis.call("ZCARD", "tailrace:{0}:presence-shares") == 3501
    for key in "shares", "leases", "lists", "due":
        await settled(redis, directory, key, 0)
    assert [redis.call("HLEN", f"tailrace:{{0}}:presence-{key}") for key in ("rooms", "members")] == [1, 1]


async def _reaps(directory):
    return (await directory.settle()).more


async def test_a_client_that_was_behind_gets_only_the_newest_state(directory):
    seating = Seating(Revocations())
    seating._revocations._on_read(True)
    feed = Feed("club:1", b"club:1", b'"club:1"', directory.in_force.settings.rules.of("club:1"))

    def tell(subscribers, page):
        for each in subscribers:
            each.client.told.append(json.loads(page.events[0].json))

    async def join(sender):
        client = SimpleNamespace(full=False, takes_asides=True, deliver=None, tell=tell, told=[])
        feed.subscribers[subscriber := Subscriber(client, feed, NOW, False, True)] = None
        seating.seat(subscriber, Grant(1e12, sender, ("*",), (), None))
        await eventually(
            lambda: client.told and client.told[-1]["count"] == len(feed.subscribers), "presence"
        )
        return client

    async with anyio.create_task_group() as tasks:
        for part in Sender(seating, directory), Teller(seating, directory):
            tasks.start_soon(part.run)
        slow = await join("a")
        slow.full = True
        await join("b")
        await join("c")
        slow.full = False
        await eventually(lambda: len(slow.told) > 1, "the slow client to be told")
        tasks.cancel_scope.cancel()
    members = [{"sender": name} for name in "abc"]
    assert slow.told[1:] == [{"type": "presence", "channel": "club:1", "count": 3, "members": members}]
