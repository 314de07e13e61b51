"""The browser client in Chromium, on a page whose origin is neither the edge's nor a secure one."""

import time

import pytest

from tests.support import RULES, Site, eventually, free_port, token, unique
from tests.support.guards import Key, key_set

from .tabs import on_both_ways_to_post, on_each_transport

pytestmark = [pytest.mark.anyio, pytest.mark.browser]


@pytest.fixture(scope="module")
def stack(shared_stack):
    def judge(call):
        return (422, {"detail": "no spam, please"}) if call.json()["data"] == "spam" else (204, b"")

    with Site(judge) as spam_filter:
        rules = f"""
            [[channels]]
            match = "strict:*"
            subscribe = "anyone"
            publish = "anyone"
            rate_limit = "3/1h"
            filter_url = "{spam_filter.url}"
        """
        yield shared_stack(edges=2, config=rules + RULES, edge_flags=("--heartbeat", 1))


# Subscribing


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


@on_each_transport
async def test_a_refused_channel_leaves_the_others_alone(stack, open_tab, kind):
    good, private, cursor = unique(), unique("private"), unique()
    tab = await open_tab(kind)
    await tab.follow(good, private, "unruled", "no*good", after="0")
    await tab.follow(cursor, after="nonsense")
    await stack.publish(good, [1])
    assert await tab.data(good, 1) == [1]
    codes = [(await tab.events(each, 1))[0]["code"] for each in (private, "unruled", "no*good", cursor)]
    assert codes == ["unauthorized", "no_rule", "bad_channel", "bad_cursor"]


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


# Staying connected


@on_each_transport
async def test_it_resumes_after_a_frozen_connection_502s_and_going_offline(stack, open_tab, network, kind):
    one, two = unique(), unique()
    tab = await open_tab(kind, url=network.url, silenceTimeout=2500, connectTimeout=1500)
    await tab.follow(one, two)
    await tab.reaches()

    network.freeze()
    await stack.publish(one, ["frozen"])
    assert await tab.data(one, 1) == ["frozen"]

    network.blocked = {kind, "history", "poll"}
    network.routes.clear()
    network.cut()
    await eventually(lambda: "history" in network.routes, "an attempt to meet a 502")
    await stack.publish(two, ["502"])
    network.blocked = set()
    assert await tab.data(two, 1) == ["502"]

    await tab.page.context.set_offline(True)
    await tab.reaches("disconnected")
    await stack.publish(one, ["offline"])
    await tab.page.context.set_offline(False)
    assert await tab.data(one, 2) == ["frozen", "offline"]
    await stack.publish(two, ["end"])
    assert await tab.data(two, 2) == ["502", "end"]


async def test_a_quiet_connection_is_not_taken_for_a_dead_one(open_tab, network):
    tabs = []
    for kind in ("ws", "sse", "poll", "iframe"):
        tabs.append(await open_tab(kind, url=network.url, silenceTimeout=3000))
        await tabs[-1].follow(unique())
    await tabs[-1].reaches()
    await tabs[-1].run("window.since = performance.now()")
    await tabs[-1].until("performance.now() - since > 3500")
    for tab in tabs:
        assert [each["state"] for each in await tab.run("states")][1:] == ["connecting", "connected"]


async def test_it_falls_back_when_blocked_or_buffered_and_later_returns(stack, open_tab, network, channel):
    network.blocked, network.buffered = {"ws"}, {"sse"}
    tab = await open_tab(url=network.url, connectTimeout=700, upgradeInterval=300)
    await tab.follow(channel, after="0")
    await tab.reaches(transport="poll")
    await stack.publish(channel, ["poll"])
    assert await tab.data(channel, 1) == ["poll"]
    network.buffered = set()
    await tab.reaches(transport="sse")
    await stack.publish(channel, ["sse"])
    network.blocked = set()
    await tab.reaches(transport="ws")
    await stack.publish(channel, ["ws"])
    assert await tab.data(channel, 3) == ["poll", "sse", "ws"]


async def test_an_edge_that_is_down_means_another_edge_not_another_transport(
    stack, open_tab, network, channel
):
    network.blocked = {"ws", "sse", "poll", "history"}
    doomed = stack.add_edge()
    tab = await open_tab(url=[f"http://127.0.0.1:{free_port()}", network.url, doomed.url, stack.edges[1].url])
    await tab.follow(channel)
    await tab.reaches(url=doomed.url)
    await stack.publish(channel, [1])
    doomed.kill()
    await stack.publish(channel, [2])
    await tab.reaches(url=stack.edges[1].url)
    assert await tab.data(channel, 2) == [1, 2]
    assert await tab.transports_tried() == {"ws"}


async def test_redis_being_away_is_no_reason_to_fall_back(build_stack, open_tab, channel):
    own = build_stack()
    own.redis.kill()
    tab = await open_tab(url=own.edge.url)
    await tab.follow(channel, after="0")
    await tab.until("states.filter(({ state }) => state === 'connecting').length >= 2")
    own.redis.start()
    await tab.reaches()
    assert await tab.transports_tried() == {"ws"}


# Tokens


@on_each_transport
async def test_tokens_are_renewed_before_and_after_expiry_with_no_loss(stack, open_tab, kind):
    channel = unique("room")
    signed = {"early": [], "late": []}

    def signer(name):
        def sign():
            signed[name].append(token(subscribe=[channel], expires_in=3600 if signed[name] else 3))
            return signed[name][-1]

        return sign

    early, late = await open_tab(kind, sign=signer("early")), await open_tab(kind, sign=signer("late"))
    # With its clock an hour behind, a page hears of the expiry only from the edge.
    await late.run("() => { const { now } = Date; Date.now = () => now() - 3_600_000; }")
    for tab in (early, late):
        await tab.follow(channel, after="0")
    sent = []

    async def both_renewed():
        sent.extend(await stack.publish(channel, [len(sent)]))
        return all(len(tokens) > 1 for tokens in signed.values())

    await eventually(both_renewed, "both pages to renew")
    await both_renewed()
    for tab in (early, late):
        assert await tab.data(channel, len(sent)) == list(range(len(sent)))
    assert [len(tokens) for tokens in signed.values()] == [2, 2]
    assert [each["state"] for each in await early.run("states")][1:] == ["connecting", "connected"]


@on_each_transport
async def test_a_token_that_cannot_be_mended_ends_only_its_own_channels(stack, open_tab, channel, kind):
    private = unique("room")
    await stack.publish(channel, [1])
    expired, elsewhere = token(subscribe=[private], expires_in=-60), token(subscribe=["room:other"])
    for options, code in [
        ({"token": expired}, "token_expired"),
        ({"sign": lambda: expired}, "token_expired"),
        ({"sign": lambda: elsewhere}, "forbidden"),
    ]:
        tab = await open_tab(kind, **options)
        await tab.follow(private, channel, after="0")
        assert [event["code"] for event in await tab.events(private, 1)] == [code]
        assert await tab.data(channel, 1) == [1]


@on_both_ways_to_post
async def test_a_failing_token_callback_holds_up_only_what_needs_it(stack, open_tab, channel, kind):
    private, guest = unique("room"), unique("guest")
    for each in (channel, private):
        await stack.publish(each, [1])
    tab = await open_tab()
    await tab.run(
        "(options) => start({ ...options, token: () => window.jwt ?? Promise.reject(new Error('down')) })",
        {"url": stack.edge.url, "transports": [kind]},
    )
    await tab.follow(channel, private, after="0")
    assert await tab.data(channel, 1) == [1]
    assert (await tab.post(guest, "not anonymously"))["code"] == "token_unavailable"
    await tab.run("(jwt) => { window.jwt = jwt }", token(subscribe=[private]))
    assert await tab.data(private, 1) == [1]


# Posting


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


# The iframe, and no client at all


async def test_markup_stays_data_in_the_iframe_and_other_windows_are_ignored(stack, open_tab, channel):
    attack = "parent.postMessage('ran', '*')"
    values = [
        f"</script><script>{attack}</script>",
        f'</ScRiPt ><img src=x onerror="{attack}">',
        f'");{attack};("',
        "<!--<script>",
        "\\\u2028\u2029\0",
    ]
    tab = await open_tab("iframe")
    await tab.run("addEventListener('message', ({ data }) => { window.ran ||= data === 'ran' })")
    await tab.follow(channel)
    await tab.reaches()
    (frame,) = tab.page.main_frame.child_frames
    await tab.run("(channel) => postMessage({ type: 'message', channel, data: 'forged' }, '*')", channel)
    # The edge's origin and the same channel, but not the client's own frame.
    await tab.run(
        """(src) => new Promise((resolve) => {
          const other = Object.assign(document.createElement("iframe"), { src });
          addEventListener("message", ({ source }) => source === other.contentWindow && resolve());
          document.body.append(other);
        })""",
        frame.url,
    )
    await stack.publish(channel, values)
    await tab.events(channel, len(values))
    await stack.publish(channel, ["end"])
    assert await tab.data(channel, len(values) + 1) == [*values, "end"]
    assert await frame.evaluate("document.images.length") == 0
    assert not await tab.run("window.ran")


async def test_the_iframe_reloads_itself_and_misses_nothing(stack, open_tab, network):
    one, two = unique(), unique()
    tab = await open_tab("iframe", url=network.url)
    await tab.follow(one, two)
    await tab.reaches()
    values = [f"{n}{'.' * 50_000}" for n in range(30)]
    for n, value in enumerate(values):
        await stack.publish(one, [value])
        await stack.publish(two, [n])
    assert await tab.data(one, 30) == values
    assert await tab.data(two, 30) == list(range(30))
    assert network.routes.count("iframe") > 1
    assert [each["state"] for each in await tab.run("states")][1:] == ["connecting", "connected"]


async def test_an_allow_list_keeps_other_origins_out(stack, open_tab, site, channel):
    await stack.publish(channel, [1])
    edge = stack.add_edge("--allow-origin", site)
    for kind in ("ws", "sse", "poll", "iframe"):
        tab = await open_tab(kind, url=edge.url)
        await tab.follow(channel, after="0")
        assert await tab.data(channel, 1) == [1]

        await tab.page.goto(site.replace("site.test", "localhost"))
        await tab.run("(options) => start(options)", {"url": edge.url, "transports": [kind]})
        await tab.follow(channel, after="0")
        await tab.until("states.length > 2")
        assert (await tab.run("states"))[2]["state"] == "disconnected"
        assert await tab.events(channel, 0) == []

    # Naming an allowed origin gets the frame, but the browser delivers its events to that origin alone.
    await tab.run("client.close(), addEventListener('message', ({ data }) => (window.got ??= []).push(data))")
    async with tab.page.expect_event("framenavigated") as navigated:
        await tab.run(
            "(src) => document.body.append(Object.assign(document.createElement('iframe'), { src }))",
            f"{edge.url}/v1/iframe/{channel}?after=0&origin={site}",
        )
    frame = await navigated.value
    await eventually(lambda: frame.evaluate("positions.size > 0"), "the frame to get its events")
    await frame.evaluate("parent.postMessage('last', '*')")
    await tab.until("window.got?.includes('last')")
    assert await tab.run("got") == ["last"]
    edge.kill()


async def test_a_plain_event_source_resumes_by_itself(stack, open_tab, network, channel):
    tab = await open_tab()
    await tab.run(
        """([url, channel]) => new Promise((resolve) => {
          seen[channel] = [];
          const source = new EventSource(`${url}/v1/sse/${channel}`);
          source.onmessage = ({ data }) => seen[channel].push(JSON.parse(data));
          source.addEventListener("subscribed", () => resolve());
        })""",
        [network.url, channel],
    )
    await stack.publish(channel, [1])
    await tab.events(channel, 1)
    network.cut()
    await stack.publish(channel, [2, 3])
    assert await tab.data(channel, 3) == [1, 2, 3]
    assert network.routes == ["sse", "sse"]


async def test_a_brief_absence_of_the_signing_keys_does_not_end_a_subscription(build_stack, open_tab):
    key, channel, keys = Key("ES256", "one"), unique("room"), []
    with Site(lambda _: (200, key_set(*keys)) if keys else (503, b"")) as provider:
        own = build_stack(edge_flags=("--jwks", provider.url))
        await own.publish(channel, ["there"])
        tab = await open_tab("ws", url=own.edge.url, sign=lambda: key.token(subscribe=[channel]))
        await tab.follow(channel, after="0")
        await tab.until("() => states.filter((each) => each.state === 'connecting').length > 1")
        keys.append(key)
        assert await tab.data(channel, 1) == ["there"]


async def test_a_post_is_refused_while_the_token_callback_fails(open_tab):
    def sign():
        raise RuntimeError("signed out")

    tab, channel = await open_tab("ws", sign=sign), unique("room")
    await tab.follow(channel)
    assert (await tab.post(channel, 1))["code"] == "token_unavailable"


@on_both_ways_to_post
async def test_a_callback_may_keep_its_token_until_it_expires(stack, open_tab, kind):
    channel, signed = unique("room"), []

    def sign():
        if not signed or time.time() >= signed[-1][0]:
            signed.append(
                (
                    int(time.time()) + (life := 3600 if signed else 3),
                    token(subscribe=[channel], expires_in=life),
                )
            )
        return signed[-1][1]

    tab = await open_tab(kind, sign=sign)
    await tab.follow(channel, after="0")
    await eventually(lambda: len(signed) > 1, "a second token")
    await stack.publish(channel, ["later"])
    assert await tab.data(channel, 1) == ["later"]
