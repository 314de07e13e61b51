"""A replica is promoted without the newest messages, while an edge still reads the old primary."""

import pytest

from tests.support import TRANSPORTS, Stack, eventually, route, wait_until
from tests.support.topologies import Node
from tests.support.witnesses import audience, insist, key

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


def numbers(id):
    return tuple(map(int, id.split("-")))


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folders = [tmp_path_factory.mktemp(name) for name in ("old", "new")]
    with (
        Node(folders[0] / "redis", lines=["repl-diskless-sync-delay 0"]) as first,
        Node(folders[1] / "redis") as second,
        Stack(folders[0], redis=first) as old,
        Stack(folders[1], redis=second) as new,
    ):
        yield old, new


@pytest.fixture
async def split(watch, pair, channel):
    """Both sides have A. Only the old one has B and C. Returns them, and the three IDs."""
    old, new = map(watch, pair)
    ids = [await insist(old, channel, "A")]
    new.redis.call("REPLICAOF", "127.0.0.1", old.redis.port)
    wait_until(lambda: new.redis.follows(old.redis), "replication")
    assert new.redis.call("XLEN", key("s", channel)) == 1
    new.redis.call("REPLICAOF", "NO", "ONE")
    ids += [await insist(old, channel, data) for data in "BC"]

    async def serving():
        return (await new.edge.request("GET", route("poll", channel, last=1))).status_code == 200

    await eventually(serving, "the edge to read the new primary")
    return old, new, ids


async def poll(side, channel, cursor, timeout=0):
    response = await side.edge.request("GET", route("poll", channel, after=cursor, timeout=timeout))
    assert response.status_code == 200, response.text
    return response.json()["events"], response.json()["cursor"]


async def page(side, channel, cursor):
    found = await side.history(channel, after=cursor)
    return [*filter(None, [found.get("gap")]), *found["messages"]], found["cursor"]


@pytest.mark.parametrize("read", [poll, page])
async def test_reading_each_primary_in_turn_brings_no_id_twice(split, channel, read):
    old, new, _ = split
    seen, cursor = await read(old, channel, "0")
    for side in (new, old, new, old, new):
        events, cursor = await read(side, channel, cursor)
        seen += events
    assert [each.get("data") or each["reason"] for each in seen] == ["A", "B", "C", *["reset"] * 5]
    positions = [numbers(each["id"]) for each in seen]
    assert positions == sorted(set(positions))
    assert await read(new, channel, cursor) == ([], cursor)


@pytest.mark.parametrize("kind", TRANSPORTS)
async def test_a_resets_position_resumes_with_no_second_reset(split, channel, kind):
    _, new, ids = split
    async with kind(new.edge).subscribe(channel, after=ids[-1]) as events:
        gap = await events.next()
        assert gap.reason == "reset"
        if greeting := events.subscribed.get(channel):  # a poll with a cursor has none
            assert greeting.head == gap.id
        other = channel + ":other"
        async with audience(new, channel, other, after={channel: gap.id}) as everyone:
            await insist(new, channel, "D")
            await everyone.expect(channel, ["D"])
        assert await events.data(1) == ["D"]


@pytest.mark.parametrize("read", [poll, page])
async def test_a_retracted_message_after_a_reset_is_no_gap(split, channel, read):
    _, new, ids = split
    _, cursor = await read(new, channel, ids[-1])
    await new.retract(channel, await insist(new, channel, "D"))
    await insist(new, channel, "E")

    async def up_to_the_last():  # an edge may be a moment late
        events, _ = await read(new, channel, cursor)
        return events if events and events[-1].get("data") == "E" else None

    events = await eventually(up_to_the_last, "the last message")
    assert [each.get("data") for each in events if each["type"] != "retracted"] == ["E"]


async def test_a_retracted_message_below_a_lost_positions_number_is_no_second_gap(split, channel):
    _, new, ids = split
    await insist(new, channel, "D")
    await new.retract(channel, await insist(new, channel, "E"))
    events, _ = await poll(new, channel, ids[-1])
    assert [each["type"] for each in events] == ["gap", "message", "retracted"]


async def test_a_reset_before_a_newer_message_does_not_go_back_either(split, channel):
    old, new, ids = split
    await insist(new, channel, "D")
    (gap, message), _ = await poll(new, channel, ids[-1])
    assert numbers(ids[-1]) < numbers(gap["id"]) < numbers(message["id"])
    assert (await poll(new, channel, gap["id"], timeout=20))[0] == [message]
    assert [each["type"] for each in (await poll(old, channel, gap["id"]))[0]] == ["gap"]


@pytest.mark.redis_server
async def test_two_primaries_never_give_ids_in_the_same_millisecond(split, channel):
    old, new, _ = split
    parities = [
        {
            numbers(await insist(side, name, n))[0] % 2
            for n in range(10)
            for name in (channel, f"{channel}:{n}")
        }
        for side in (old, new)
    ]
    assert parities in ([{0}, {1}], [{1}, {0}])
