"""A wake from a damaged object keeps what is whole, and leaves a gap for the rest."""

import pytest

from tailrace_shared.model.hibernation.header import unpack_header
from tests.support import Sse, unique
from tests.support.sleeping import put_to_sleep

from .looking import file_of, number

pytestmark = pytest.mark.anyio

PADDING = "x" * 2000  # so that 200 messages make four parts


def damage(file, index):
    """Returns the numbers of the part's entries."""
    header = unpack_header(data := file.read_bytes())
    at = header.starts()[index] + 3
    file.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
    return range(header.rows[index].first.n, header.rows[index].last.n + 1)


async def up_to(stack, channel, last, after="0"):
    async with Sse(stack.edge).subscribe(channel, after=after) as events:
        found = [await events.next()]
        while found[-1].id != last:
            found.append(await events.next())
    return found


@pytest.mark.parametrize("index", [0, 1, -1])
async def test_a_corrupt_part_is_a_gap(stack, store, index):
    channel = unique("all")
    await stack.publish(channel, [PADDING] * 200)
    await put_to_sleep(stack, channel)
    lost = damage(file_of(stack, store, channel), index)
    [last] = await stack.publish(channel, ["new"])
    events = await up_to(stack, channel, last)
    assert sum(event.missed for event in events if event.type == "gap") == len(lost)
    kept = [number(event.id) for event in events if event.type == "message"]
    assert kept == [n for n in range(1, 202) if n not in lost]
    assert "has woken with a gap" in stack.writer.log

    await put_to_sleep(stack, channel)
    [last] = await stack.publish(channel, ["newer"])
    assert (await up_to(stack, channel, last))[:-1] == events


@pytest.mark.parametrize("contents", [None, b"", b"not an object at all"])
async def test_an_object_that_is_gone_is_a_gap_and_the_channel_goes_on(stack, store, contents):
    channel = unique("all")
    ids = await stack.publish(channel, "abc")
    await stack.edit(channel, ids[0], "edited")
    await put_to_sleep(stack, channel)
    file = file_of(stack, store, channel)
    file.unlink() if contents is None else file.write_bytes(contents)
    [last] = await stack.publish(channel, ["new"])
    *gaps, message = await up_to(stack, channel, last, after=ids[0])
    assert (sum(gap.missed for gap in gaps), message.data, number(last)) == (3, "new", 5)
    assert "gap" in await stack.history(channel)
    assert "gap" in await stack.history(channel, after="0")


async def test_a_whole_parts_messages_keep_their_edits_when_the_newest_part_is_lost(stack, store):
    channel, large = unique("all"), "y" * 300_000
    ids = await stack.publish(channel, ["first", "second", "third", "fourth", *[PADDING] * 200])
    await stack.edit(channel, ids[0], {"now": "JSON"})
    await stack.edit(channel, ids[1], large)
    await stack.edit(channel, ids[2], "to be retracted")
    await stack.edit(channel, ids[-1], "lost with its message")
    await put_to_sleep(stack, channel)
    damage(file_of(stack, store, channel), -1)
    await stack.retract(channel, ids[2])
    page = await stack.history(channel, server=stack.writer, after="0", limit=3)
    assert [message["data"] for message in page["messages"]] == [{"now": "JSON"}, large, "fourth"]
