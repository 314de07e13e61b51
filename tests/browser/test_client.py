"""Subscribing with the browser client, on a page whose origin is neither the edge's nor a secure one."""

from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support import eventually, token, unique

from .tabs import on_each_transport

pytestmark = [pytest.mark.anyio, pytest.mark.browser]


@pytest.fixture
def stack(filtered_stack):
    return filtered_stack


@pytest.mark.firefox
@on_each_transport
async def test_channels_share_a_connection_and_each_starts_where_it_asked(stack, open_tab, kind):
    after, last1, last2, now, trimmed = unique(), unique(), unique(), f"{unique()}/../é &", unique("keep3")
    ids = {each: await stack.publish(each, range(10)) for each in (after, last1, last2, now, trimmed)}
    starts = {
        after: {"after": ids[after][6]},
        last1: {"last": 1},
        last2: {"last": 2},
        now: {},
        trimmed: {"after": ids[trimmed][0]},
    }
    tab = await open_tab(kind)
    await tab.run("(starts) => Object.entries(starts).forEach((each) => follow(...each))", starts)
    await tab.reaches(transport=kind, url=stack.edge.url)
    assert await tab.data(after, 3) == [7, 8, 9]
    gap, *kept = await tab.data(trimmed, 4)
    assert (gap["type"], gap["reason"], gap["missed"], kept) == ("gap", "trimmed", 6, [7, 8, 9])
    for channel in (last1, last2, now):
        await stack.publish(channel, ["new"])
    assert await tab.data(last1, 2) == [9, "new"]
    assert await tab.data(last2, 3) == [8, 9, "new"]
    assert await tab.data(now, 1) == ["new"]

    await stack.retract(after, ids[after][8])
    assert (await tab.events(after, 4))[3]["target"] == ids[after][8]
    await stack.erase(after)
    assert (await tab.events(after, 5))[4]["type"] == "deleted"

    await tab.run("(channel) => subscriptions[channel].unsubscribe()", last1)
    await tab.follow(last1, after="0")
    assert await tab.data(last1, 11) == [*range(10), "new"]
    assert await tab.data(last2, 3) == [8, 9, "new"]
    assert [each["state"] for each in await tab.run("states")] == ["disconnected", "connecting", "connected"]


@pytest.mark.firefox
@on_each_transport
async def test_a_refused_channel_leaves_the_others_alone(stack, open_tab, kind):
    good, private, cursor = unique(), unique("private"), unique()
    tab = await open_tab(kind, connectTimeout=600_000)  # a refusal must be noticed, not waited out
    await tab.follow(good, private, "unruled", "no*good", after="0")
    await tab.follow(cursor, after="nonsense")
    await stack.publish(good, [1])
    assert await tab.data(good, 1) == [1]
    codes = [(await tab.events(each, 1))[0]["code"] for each in (private, "unruled", "no*good", cursor)]
    assert codes == ["unauthorized", "no_rule", "bad_channel", "bad_cursor"]


@pytest.mark.firefox
@pytest.mark.parametrize("kind", ["ws", "sse", "poll"])
async def test_a_full_connection_refuses_one_more_and_resumes_with_a_gap(stack, open_tab, kind):
    channels, extra = [unique("keep3") for _ in range(100)], unique()
    tab = await open_tab(kind)
    await tab.follow(*channels, after="0")
    await tab.reaches()
    await tab.follow(extra)
    assert [event["code"] for event in await tab.events(extra, 1)] == ["too_many_channels"]
    await tab.run("client.disconnect()")
    await stack.publish(channels[-1], range(5))
    await tab.run("client.connect()")
    gap, *kept = await tab.data(channels[-1], 4)
    assert (gap["missed"], kept) == (2, [2, 3, 4])


@pytest.mark.firefox
async def test_a_throwing_handler_is_reported_and_delivery_goes_on(stack, open_tab, channel):
    await stack.publish(channel, range(3))
    tab = await open_tab()
    await tab.run(
        """(channel) => {
          client.onState(({ state }) => { if (state === "connected") throw new Error("state"); });
          follow(channel, { after: 0, onMessage(m) { seen[channel].push(m); throw new Error("message"); } });
        }""",
        channel,
    )
    assert await tab.data(channel, 3) == [0, 1, 2]
    await eventually(lambda: len(tab.uncaught) == 4, "the exceptions to be reported")
    assert sorted(tab.uncaught) == ["message"] * 3 + ["state"]
    tab.uncaught.clear()


@pytest.mark.firefox
async def test_an_edge_serves_the_module_which_then_needs_no_url(stack, open_tab, channel):
    ids = await stack.publish(channel, range(5))
    tab = await open_tab()
    page = await tab.run(
        """async ([edge, channel, before]) => {
          const { Tailrace } = await import(`${edge}/v1/client.js`);
          return new Tailrace().history(channel, { before, limit: 2 });
        }""",
        [stack.edge.url, channel, ids[4]],
    )
    assert ([each["data"] for each in page["messages"]], page["more"]) == ([2, 3], True)


@pytest.mark.firefox
async def test_the_browser_revalidates_a_page_that_it_has(stack, open_tab, network):
    channel, replies = unique("private"), []
    network.on_reply = lambda _, data: replies.append(data) or data
    doomed, _ = await stack.publish(channel, ["doomed", "kept " * 500])
    tab = await open_tab(url=network.url, token=token(subscribe=[channel]))
    read = "async (channel) => (await client.history(channel)).messages.map((each) => each.data.slice(0, 4))"
    assert [await tab.run(read, channel) for _ in range(2)] == [["doom", "kept"]] * 2
    assert [b"".join(replies).count(text) for text in (b"content-encoding: gzip", b"HTTP/1.1 304")] == [1, 1]
    await stack.retract(channel, doomed)
    assert await tab.run(read, channel) == ["kept"]


async def test_misuse_is_named(open_tab, channel):
    tab = await open_tab()
    await tab.follow(channel)
    for call, message in [
        ("new Tailrace()", "url is needed"),
        ("new Tailrace({url: 'ws://site.test'})", "http or https"),
        ("new Tailrace({url: '/', transports: ['pigeon']})", "transports must be"),
        ("new Tailrace({url: '/', silenceTimeout: '1'})", "silenceTimeout must be"),
        ("new Tailrace({url: '/', token: {}})", "a token must be"),
        ("client.subscribe(channel)", "already has"),
        ("client.subscribe('')", "channel name"),
        ("client.subscribe('open:x', {last: -1})", "last must be"),
        ("client.publish(channel)", "data must be"),
        ("client.publish(channel, 1, {key: 'é'})", "a key must be"),
        ("client.history('unruled')", "rule"),
    ]:
        script = f"async (channel) => {{ try {{ await {call} }} catch (error) {{ return error.message }} }}"
        assert message in await tab.run(script, channel)


@pytest.mark.parametrize("refused", [[], ["unruled"]])
async def test_first_channels_go_in_the_sockets_url_unless_that_is_refused(stack, open_tab, refused):
    channel, urls = f"{unique()}/../é &", []
    await stack.publish(channel, [1])
    tab = await open_tab("ws")
    tab.page.on("websocket", lambda socket: urls.append(urlsplit(socket.url)))
    await tab.follow(channel, *refused, after="0")
    assert await tab.data(channel, 1) == [1]
    assert [(await tab.events(each, 1))[0]["code"] for each in refused] == ["no_rule"] * len(refused)
    named = [parse_qs(url.query).get("channel") for url in urls]
    assert named == ([[channel, *refused], None] if refused else [[channel]])
