"""The push stream module's publishers and statistics."""

import uuid
from xml.etree import ElementTree

import pytest
import yaml

from tests.support import unique

pytestmark = [pytest.mark.anyio, pytest.mark.redis_server]

EXPLAIN = "x-nginx-pushstream-explain"


@pytest.fixture
async def ask(stack):
    async with stack.writer.client() as client:
        yield client


def info(channel, published, stored, subscribers=0):
    counts = {"published_messages": published, "stored_messages": stored, "subscribers": subscribers}
    return {"channel": channel, **counts}


async def test_a_publish_is_answered_with_channel_info(ask, ws):
    channel = unique("three")
    assert (await ask.get(f"/push?id={channel}")).status_code == 404
    for _ in range(4):
        await ask.put(f"/push?id={channel}", content="x")
    async with ws.subscribe(channel) as events:
        response = await ask.post(
            f"/push?id={channel}", content="hi", headers={"Event-Id": "7", "Event-Type": "t"}
        )
        event = await events.next()
    assert (event.data, event.event, event.event_id) == ("hi", "t", "7")
    assert (response.status_code, response.headers["content-type"]) == (200, "application/json")
    assert response.text == (
        f'{{"channel": "{channel}", "published_messages": 5, "stored_messages": 3, "subscribers": 1}}\r\n'
    )


async def test_several_channels_are_published_to_at_once(stack, ask):
    one, two = unique(), unique()
    response = await ask.post(f"/push?id=/{one}/{two}", content="both")
    assert response.json()["infos"] == [info(one, 1, 1), info(two, 1, 1)]
    assert await stack.stored(one) == await stack.stored(two) == ["both"]
    assert (await ask.get(f"/stats?id={one}/no-rule/{unique()}")).json() == info(one, 1, 1)


async def test_refusals_are_explained_in_a_header(ask, channel):
    for name, body, status, cause in [
        ("", "x", 400, "No channel id provided."),
        ("ALL", "x", 403, "Channel id not authorized for this method."),
        ("open:*", "x", 403, "Channel id not authorized for this method."),
        ("open:" + "x" * 300, "x", 400, "Channel id is too large."),
        (channel, "", 400, "Empty post requests are not allowed."),
        ("no-rule", "x", 404, "no rule in the config matches the channel 'no-rule'"),
    ]:
        response = await ask.post(f"/push?id={name}", content=body)
        assert (response.status_code, response.headers[EXPLAIN], response.text) == (status, cause, "")
    assert (await ask.post("/stats")).headers["allow"] == "GET"


async def test_only_an_admin_deletes(stack, ask, ws, channel):
    await stack.publish(channel, ["x"])
    refused = await ask.delete(f"/push?id={channel}")
    assert (refused.status_code, refused.headers["allow"]) == (405, "GET, POST, PUT")
    async with ws.subscribe(channel) as events:
        response = await ask.request("DELETE", f"/admin?id={channel}", content=b"bye \xff")
        assert (await events.next()).type == "deleted"
    assert (response.status_code, response.headers[EXPLAIN]) == (200, "Channel deleted.")
    assert response.headers["access-control-allow-methods"] == "GET, POST, PUT, DELETE"
    assert await stack.stored(channel) == []


async def test_a_channel_that_was_deleted_with_a_text_is_unknown(stack, ask, channel):
    await stack.publish(channel, ["x"])
    statuses = [
        (await ask.request("DELETE", f"/admin?id={channel}", content="bye")).status_code for _ in "12"
    ]
    assert statuses == [200, 404]


async def test_a_publisher_may_store_nothing_and_be_told_nothing(ask, channel):
    assert (await ask.post(f"/quiet?id={channel}", content="x" * 11)).status_code == 413
    response = await ask.post(f"/quiet?id={channel}", content="x")
    assert (response.status_code, response.text) == (200, "")
    assert (await ask.get(f"/stats?id={channel}")).json() == info(channel, 1, 0)


@pytest.mark.parametrize("last", ["", "*"], ids=["one", "list"])
async def test_a_name_stays_text_in_every_format(stack, ask, last):
    channel = unique() + '": <b>&é #'
    await stack.publish(channel, ["x"])

    async def get(accept):
        target = f"/stats?id={channel.replace('&', '%26').replace('#', '%23')}{last}"
        response = await ask.get(target, headers={"Accept": accept})
        assert response.headers["content-type"] == accept
        return response.text

    for accept in ("application/json", "text/x-json", "application/yaml", "text/x-yaml"):
        found = yaml.safe_load(await get(accept))
        assert (found["infos"] if last else [found]) == [info(channel, 1, 1)]
    assert ElementTree.fromstring(await get("application/xml")).findtext(".//name") == channel
    assert f"channel: {channel}\r\npublished_messages: 1\r\n" in await get("text/plain")


async def test_statistics_show_only_what_the_location_can_name(stack, ask, ws):
    site = uuid.uuid4().hex
    for name, count in [("a1", 1), ("a2", 2), ("b", 3), ("gone", 1), ("with/slash", 1)]:
        await stack.publish(f"{site}:{name}", range(count))
    await stack.publish(unique(), ["another site's"])
    await stack.erase(f"{site}:gone")
    async with ws.subscribe(f"{site}:a3"), ws.subscribe(f"{site}:b"):
        everything, starred, some, summary = [
            (await ask.get(f"/stats/{site}?id={asked}")).json() for asked in ("ALL", "*", "a*", "")
        ]
    infos = [info(f"{site}:a1", 1, 1), info(f"{site}:a2", 2, 2), info(f"{site}:a3", 0, 0, 1)]
    assert (some["channels"], some["infos"]) == (4, infos)
    assert everything["infos"] == starred["infos"] == [*infos, info(f"{site}:b", 3, 3, 1)]
    assert (summary["channels"], summary["stored_messages"]) == (4, 6)
    assert [each["pid"] for each in summary["by_worker"]] == [str(stack.edge.pid)]
    assert summary["subscribers"] == summary["by_worker"][0]["subscribers"] >= 2


async def test_the_summary_comes_in_each_format(stack, ask):
    await stack.publish(unique("wild"), ["x"])
    texts = [
        (await ask.get("/stats", headers={"Accept": f"a/{each}"})).text for each in ("yaml", "xml", "plain")
    ]
    count = yaml.safe_load(texts[0])["wildcard_channels"]
    assert count >= 1
    assert ElementTree.fromstring(texts[1]).findtext("wildcard_channels") == str(count)
    assert f"\r\nwildcard_channels: {count}\r\n" in texts[2]
