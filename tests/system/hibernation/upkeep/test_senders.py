"""A sender's messages in sleeping channels."""

import pytest

from tests.support import route, unique
from tests.support.moderating import about, cut_short, messages_of, remove, someone
from tests.support.sleeping import asleep

from .stores import lived_in, publish, slept, unmounted

pytestmark = pytest.mark.anyio


async def test_a_listing_wakes_nothing_and_a_removal_only_what_it_changes(stack):
    sender, stem = someone() + '"\\', unique().partition(":")[2]
    long, trimmed, clean = channels = f"all:{stem}a", f"keep3:{stem}b", f"all:{stem}c"
    await lived_in(stack, long, senders=(sender, "bob"))
    [id] = await publish(stack, trimmed, [(sender, "trimmed")])
    await stack.publish(trimmed, [1])
    await stack.edit(trimmed, id, "its edit stays")
    await stack.publish(trimmed, [2, 3])
    await publish(stack, clean, [("bob", {"sender": sender}), (sender + "x", 0)])

    async def listed():
        found = await messages_of(stack, sender, match=f"*:{stem}*")
        return sorted(found, key=lambda each: each["channel"])

    awake = await listed()
    assert len(awake) == 149 and awake[-1]["data"] == "its edit stays"
    fields = await slept(stack, *channels)
    assert await listed() == awake
    assert [asleep(stack, channel) for channel in channels] == fields

    assert await remove(stack, sender, match=f"*:{stem}*") == 149
    after = [asleep(stack, channel) for channel in channels]
    assert all(after) and [old == new for old, new in zip(fields, after, strict=True)] == [False, False, True]
    assert await listed() == []
    assert len(await stack.stored(long)) == 148


async def test_a_store_that_is_away_fails_the_search_after_the_awake_channels(stack, store):
    sender, stem = someone(), unique("all")
    for name in "ab":
        await publish(stack, stem + name, [(sender, name)])
    await slept(stack, stem + "a")
    with unmounted(store):
        first, last = await cut_short(stack, "GET", route("messages", sender=sender))
        assert (first["data"], last["error"]["status"]) == ("b", 503)
        *_, last = await cut_short(stack, "DELETE", about("senders", sender))
        assert last["error"]["status"] == 503
    assert await remove(stack, sender, match=f"{stem}*") == 1
