"""Listing and removing all of a sender's messages."""

import json
import time

import pytest

from tests.support import eventually, problem, route, unique
from tests.support.moderating import about, messages_of, publish_as, remove, someone

pytestmark = pytest.mark.anyio


@pytest.mark.redis_server
async def test_only_the_sender_label_counts(stack, ws):
    channel, sender = unique("thread"), someone() + '/é "\\%d\u2028'
    label = f',"sender":{json.dumps(sender, ensure_ascii=False)}'
    await publish_as(stack, sender + "2", [channel], info={"a": 1, "sender": sender})
    await publish_as(stack, None, [channel], info={"a": 1, "sender": sender}, data={"a": 1, "sender": sender})
    await publish_as(stack, None, [channel], event=f'x"{label}', data=f"j{label}\n\n")
    await stack.post(channel, content=f"\nj{label}\n\n1", headers={"Content-Type": "text/plain"})
    others = await stack.stored(channel)
    own = await publish_as(stack, sender, [channel], event='quoted "\\', info={"sender": "other"})
    binary = {"Content-Type": "application/octet-stream"}
    own.append(
        (await stack.post(channel, content=b"\xff", params={"sender": sender}, headers=binary)).json()["id"]
    )
    for text in "first", "second":
        await stack.edit(channel, own[0], text)

    listed = await messages_of(stack, sender)
    assert listed == (await stack.history(channel))["messages"][4:]
    assert [(each["id"], each["data"]) for each in listed] == [(own[0], "second"), (own[1], "/w==")]
    cursor = (await stack.writer.request("GET", "/v1/firehose")).json()["cursor"]
    async with ws.subscribe(channel) as events:
        assert await remove(stack, sender) == 2
        told = await events.take(2)
    assert [(event.type, event.target) for event in told] == [("retracted", id) for id in own]
    heard = await stack.writer.request("GET", route("firehose", after=cursor, match=channel))
    assert heard.json()["events"] == told
    assert await stack.stored(channel) == others
    assert (await messages_of(stack, sender), await remove(stack, sender)) == ([], 0)


async def test_match_and_since_narrow_both_routes(stack):
    stem, sender = unique("all"), someone()
    first, second, other = f"{stem}/a", f"{stem}/b", unique("all")
    ids = await publish_as(stack, sender, [first, second, other])
    stored_at = int(ids[0].partition("-")[0]) / 1000
    assert [each["id"] for each in await messages_of(stack, sender, match=other, since="1h")] == ids[2:]
    assert {each["channel"] for each in await messages_of(stack, sender, match=f"{stem}/*")} == {
        first,
        second,
    }
    await eventually(lambda: time.time() > stored_at + 0.1, "the messages to age")
    await stack.edit(first, ids[0], "a new edit does not make a message new")
    assert await messages_of(stack, sender, since="50ms") == []
    assert await remove(stack, sender, since="50ms") == 0
    assert await remove(stack, sender, match=f"{stem}/*", since="1w") == 2
    assert [each["id"] for each in await messages_of(stack, sender)] == ids[2:]


@pytest.mark.redis_server
async def test_an_edit_whose_message_was_trimmed_is_found_and_retracted(stack):
    channel, sender = unique("keep3"), someone()
    [id] = await publish_as(stack, sender, [channel])
    await stack.publish(channel, ["A"])
    edit = await stack.edit(channel, id, "still there")
    await stack.publish(channel, ["B", "C"])
    assert await stack.stored(channel) == ["A", "B", "C"]
    expected = {"type": "message", "channel": channel, "id": id, "data": "still there", "sender": sender}
    assert await messages_of(stack, sender, match=channel) == [expected | {"edited": edit}]
    assert await messages_of(stack, someone(), match=channel) == []
    assert await remove(stack, sender, match=channel) == 1
    assert await messages_of(stack, sender, match=channel) == []
    assert await stack.stored(channel) == ["A", "B", "C"]


async def test_a_thousand_among_others_are_each_found_once(stack):
    long, sender = unique("all"), someone()
    await stack.publish(long, range(2500))
    channels = [long] * 900 + [f"{long}/{n}" for n in range(100)]
    ids = await publish_as(stack, sender, channels)
    listed = await messages_of(stack, sender, match=f"{long}*")
    assert sorted((each["data"], each["channel"], each["id"]) for each in listed) == [
        *zip(range(1000), channels, ids, strict=True)
    ]
    assert await remove(stack, sender, match=f"{long}*") == 1000
    assert (await stack.info(long))["messages"] == 2500


async def test_a_removal_that_is_not_understood_removes_nothing(stack, channel):
    await publish_as(stack, sender := someone(), [channel])
    for query in (
        "channel=other",
        "id=1-1",
        "Since=1d",
        "match=",
        "since=",
        "since=1",
        "since=-1d",
        "match=a&match=b",
    ):
        assert problem(await stack.writer.request("DELETE", f"{about('senders', sender)}?{query}")) == (
            400,
            "bad_parameter",
        )
    for method, target in (
        ("DELETE", "/v1/senders"),
        ("DELETE", "/v1/senders/?sender="),
        ("GET", "/v1/messages"),
    ):
        assert problem(await stack.writer.request(method, target)) == (400, "bad_parameter")
    assert await stack.stored(channel) == [0]
