"""The browser client's posts keep their order, are stored once, and are answered one by one."""

import pytest

from tests.support import free_port, token, unique

from .tabs import on_both_ways_to_post, on_each_transport

pytestmark = [pytest.mark.anyio, pytest.mark.browser]


@pytest.fixture
def stack(filtered_stack):
    return filtered_stack


@pytest.mark.firefox
@on_each_transport
async def test_posts_wait_while_disconnected_and_keep_their_order(stack, open_tab, kind):
    channel = unique("room")
    tab = await open_tab(kind, token=token(sub="ann", subscribe=[channel], publish=[channel]))
    assert await tab.run("isSecureContext") is False
    await tab.follow(channel)
    await tab.reaches()
    values = [*range(5), "long" * 10_000, None, {"a": ["é"]}]
    await tab.run(
        """([channel, values]) => {
          client.disconnect();
          window.posted = Promise.all(values.map((each) => post(channel, each, { event: "note" })));
        }""",
        [channel, values],
    )
    await stack.publish(channel, ["meanwhile"])
    assert await stack.stored(channel) == ["meanwhile"]
    results = await tab.run("client.connect(), posted")
    _, *events = await tab.events(channel, len(values) + 1)
    assert [(e["data"], e["event"], e["sender"]) for e in events] == [(v, "note", "ann") for v in values]
    assert results == [{"channel": channel, "id": event["id"]} for event in events]


@pytest.mark.firefox
@on_both_ways_to_post
async def test_a_post_whose_acknowledgement_is_lost_is_stored_once(stack, open_tab, network, channel, kind):
    guest = unique("guest")
    tab = await open_tab(kind, url=network.url)
    await tab.follow(channel)
    await tab.reaches()
    network.lose = rb'"type":"ok","ref":\d+,"id"|^HTTP/1.1 201'
    results = await tab.run("(channel) => Promise.all([post(channel, 1), post(channel, 2)])", guest)
    assert network.lose is None
    stored = (await stack.history(guest))["messages"]
    assert [(each["id"], each["data"]) for each in stored] == [(results[0]["id"], 1), (results[1]["id"], 2)]


@pytest.mark.firefox
@on_both_ways_to_post
async def test_a_refused_post_rejects_and_the_next_goes_on(stack, open_tab, kind):
    channel, guest = unique("strict"), unique("guest")
    tab = await open_tab(kind, token=token(sub=unique(), publish=[channel]))
    await tab.follow(channel)
    await tab.reaches()
    results = await tab.run("(c) => Promise.all(['spam', 1, 2, 3, 4].map((each) => post(c, each)))", channel)
    assert results[0] == {"code": "rejected", "detail": "no spam, please", "status": 422, "retryAfter": None}
    assert "id" in results[1]
    assert (results[4]["code"], results[4]["status"]) == ("rate_limited", 429)
    assert results[4]["retryAfter"] > 0
    assert (await tab.run("(c) => post(c, 'x'.repeat(1_200_000))", guest))["code"] == "too_large"
    deep = "(c) => post(c, JSON.parse('['.repeat(2000) + ']'.repeat(2000)))"
    assert (await tab.run(deep, guest))["code"] == "too_deep"
    assert "id" in await tab.post(guest, "fine")
    assert await stack.stored(guest) == ["fine"]


async def test_posting_needs_no_subscription_and_closing_rejects_what_waits(stack, open_tab):
    channel = unique("room")
    tokens = iter([token(publish=[channel], expires_in=-60), token(publish=[channel])])
    tab = await open_tab(url=[f"http://127.0.0.1:{free_port()}", stack.edge.url], sign=lambda: next(tokens))
    assert "id" in await tab.post(channel, 1)
    script = "(c) => { client.disconnect(); const posted = post(c, 2); client.close(); return posted; }"
    assert (await tab.run(script, channel))["code"] == "closed"
    await tab.reaches("closed")
    assert await stack.stored(channel) == [1]
