"""A sender's messages where they are hard to reach, and a search that fails or is left."""

import json

import pytest

from tests.support import RULES, eventually, route, unique
from tests.support.blob_stores import Folder
from tests.support.moderating import about, cut_short, messages_of, publish_as, remove, someone
from tests.support.witnesses import key

pytestmark = pytest.mark.anyio


async def test_what_a_shorter_rule_hides_or_no_rule_covers_or_has_lost_its_state_is_reached(build_stack):
    stack, sender = build_stack(edges=0), someone()
    hidden, ruleless, stateless = unique("all"), unique("room"), unique("all")
    await publish_as(stack, sender, [hidden, hidden, ruleless, stateless])
    await stack.publish(hidden, ["shown"])
    stack.config_path.write_text('[[channels]]\nmatch = "all:*"\nkeep_messages = 1')
    stack.writer.restart()
    stack.redis.call("DEL", key("h", stateless))
    assert await stack.stored(hidden) == ["shown"]
    assert sorted(each["data"] for each in await messages_of(stack, sender)) == [0, 1, 2, 3]
    assert await remove(stack, sender) == 4
    stack.config_path.write_text(RULES)
    stack.writer.restart()
    assert [await stack.stored(channel) for channel in (hidden, ruleless, stateless)] == [["shown"], [], []]


async def test_blobs_are_listed_and_deleted_and_a_failure_half_way_shows(build_stack, tmp_path):
    place = Folder(tmp_path / "blobs")
    stack, channel, sender = build_stack(edges=0, **place.options), unique("all"), someone()
    large = {name: name.ljust(70_000) for name in ("first", "superseded", "newest", "lost")}
    for data in "small", large["first"], large["superseded"], large["lost"], "last":
        await publish_as(stack, sender, [channel], data=data)
    await stack.edit(channel, (await messages_of(stack, sender))[2]["id"], large["newest"])
    place.objects.delete(list(place.holding("lost")))
    listed = [each.get("data", each["type"]) for each in await messages_of(stack, sender)]
    assert listed == ["small", large["first"], large["newest"], "gap", "last"]

    with place.unreachable():
        first, last = await cut_short(stack, "GET", route("messages", sender=sender))
    assert (first["data"], last["error"]["status"]) == ("small", 503)

    stack.redis.call("SET", key("s", damaged := unique("all")), "another program's")
    *_, last = await cut_short(stack, "DELETE", about("senders", sender))
    assert last["error"]["code"] == "unavailable"
    assert await stack.stored(channel) == []
    assert damaged in stack.writer.log
    await eventually(lambda: not place.paths(), "the sweep to delete the blobs")


@pytest.mark.slow
async def test_a_listing_reads_no_further_than_its_caller(build_stack):
    stack = build_stack(edges=0, config=RULES + "[limits]\nstall_seconds = 600")
    channel, sender = unique("all"), someone()
    for _ in range(8):
        await publish_as(stack, sender, [channel] * 8, data="x" * 500_000)
    async with (
        stack.writer.client() as client,
        client.stream("GET", route("messages", sender=sender)) as slow,
    ):
        lines = slow.aiter_lines()
        await anext(lines)
        assert len(await messages_of(stack, sender)) == 64  # it began later, and has ended
        assert await remove(stack, sender) == 64
        rest = [json.loads(line)["id"] async for line in lines if line]
    assert len(rest) < 40
