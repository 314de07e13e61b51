"""Clients that cannot set Last-Event-ID put it in the query, each under a name of its own."""

import pytest

from tests.support import problem, unique

pytestmark = pytest.mark.anyio

SPELLINGS = ["lastEventId", "lastEventID", "Last-Event-ID", "last_event_id", "evs_last_event_id"]


@pytest.mark.parametrize("name", SPELLINGS)
async def test_each_spelling_resumes_and_wins_over_the_first_url(stack, sse, channel, name):
    ids = await stack.publish(channel, [1, 2, 3])
    for first in {}, {"after": "0"}, {"last": 3}:
        async with sse.subscribe(channel, **first, **{name: ids[0]}) as events:
            assert await events.data(2) == [2, 3]


async def test_it_counts_on_every_transport(stack, transport, channel):
    ids = await stack.publish(channel, [1, 2, 3])
    async with transport.open(transport.target(channel, lastEventId=ids[0])) as events:
        while (event := await events.next()).type == "subscribed":
            pass
        assert event.data == 2


async def test_the_newest_cursor_wins(stack, sse, channel):
    ids = await stack.publish(channel, [1, 2, 3, 4])
    target = sse.target(channel, lastEventId=ids[0]) + f"&lastEventId={ids[1]}&lastEventId="
    for headers, expected in [({}, 3), ({"Last-Event-ID": ids[2]}, 4)]:
        async with sse.open(target, headers) as events:
            assert (await events.take(2))[1].data == expected


async def test_it_may_cover_several_channels(stack, sse, channel):
    other = unique()
    async with sse.subscribe(channel, other) as events:
        cursor = events.cursor
    await stack.publish(other, ["missed"])
    async with sse.subscribe(channel, other, lastEventId=cursor) as events:
        assert await events.data(1) == ["missed"]


async def test_a_bad_one_is_refused(sse, channel):
    assert problem(await sse.refusal(sse.target(channel, lastEventId="nonsense"))) == (400, "bad_cursor")
