"""The browser client shows who is here, sends and hears signals, and follows a latest value."""

import asyncio

import pytest

from tests.support import eventually, route, unique
from tests.support.lively import LIVELY_RULES, member_token

from .tabs import on_both_ways_to_post, released_client

pytestmark = [pytest.mark.anyio, pytest.mark.browser]

KINDS = ["ws", "sse", "poll", "iframe"]
# The handler empties its list, as a page may, which must not spoil the next difference.
JOIN = """(channel) => follow(channel, {
  after: "0",
  onPresence({ count, members }) {
    window.here = [count, members?.splice(0).map((each) => each.info.name).sort()];
  },
  onSignal: (signal) => (window.signals ??= []).push(signal),
})"""


@pytest.fixture
def stack(shared_stack):
    return shared_stack(config=LIVELY_RULES)


async def join(open_tab, channel, kind, sender, **options):
    tab = await open_tab(kind, **{"token": sender and member_token(sender), **options})
    await tab.run(JOIN, channel)
    await tab.reaches()
    return tab


async def all_see(tabs, count, names):
    for tab in tabs:
        await tab.until("(state) => JSON.stringify(window.here) === JSON.stringify(state)", [count, names])


@pytest.mark.firefox
@pytest.mark.slow
async def test_each_transport_gives_the_whole_room_and_keeps_its_place(stack, open_tab):
    """All four at once, since a leaver takes eight seconds to go."""
    channel = unique("party")
    await stack.publish(channel, ["first"])
    tabs = [await join(open_tab, channel, kind, kind) for kind in KINDS]
    await all_see(tabs, 4, sorted(KINDS))
    stranger = await join(open_tab, channel, "ws", None)
    late = await join(open_tab, channel, "ws", "late")
    await all_see(tabs, 6, sorted([*KINDS, "late"]))
    await all_see([stranger], 6, None)
    await late.run("client.close()")
    await all_see(tabs, 5, sorted(KINDS))

    asked = await tabs[0].call("presence", channel)
    assert (asked["count"], {each["sender"] for each in asked["members"]}) == (5, set(KINDS))
    assert await stranger.call("presence", channel) == {"channel": channel, "count": 5}
    assert (await stranger.call("presence", unique("open")))["code"] == "not_found"

    await asyncio.gather(*(tab.run("client.disconnect(); window.here = null") for tab in tabs))
    await stack.publish(channel, ["second"])
    await asyncio.gather(*(tab.run("client.connect()") for tab in tabs))
    await all_see(tabs, 5, sorted(KINDS))
    for tab in tabs:
        assert await tab.data(channel, 2) == ["first", "second"]


@pytest.mark.firefox
async def test_each_transport_hears_the_others_signals_and_not_its_own(open_tab):
    channel, data = unique("party"), {"at": "</script>é"}
    # An echo is awaited for `connectTimeout`, which a busy machine must not outlast.
    tabs = {
        f"{kind}é": await join(open_tab, channel, kind, f"{kind}é", connectTimeout=60_000) for kind in KINDS
    }

    async def all_have_heard():  # a poller misses what falls between its polls
        for tab in tabs.values():
            assert await tab.call("signal", channel, "typing", data) is True
        heard = [await tab.run("(window.signals ?? []).map((each) => each.sender)") for tab in tabs.values()]
        return all({*senders, own} == tabs.keys() for own, senders in zip(tabs, heard, strict=True))

    await eventually(all_have_heard, "every signal")
    for own, tab in tabs.items():
        for signal in await tab.run("signals"):
            assert signal["sender"] != own
            about = {"sender": signal["sender"], "info": {"name": signal["sender"]}}
            assert signal == {"type": "signal", "channel": channel, "event": "typing", "data": data, **about}
        assert await tab.run("(channel) => seen[channel]", channel) == []


@pytest.mark.firefox
@on_both_ways_to_post
async def test_a_signal_is_refused_or_dropped_and_never_sent_later(open_tab, network, kind):
    channel, hushed = unique("party"), unique("hushed")
    listener = await join(open_tab, channel, "ws", "listener")
    tab = await join(open_tab, channel, kind, unique(), url=network.url)
    assert (await tab.call("signal", channel, "shouting"))["code"] == "forbidden"
    assert (await tab.call("signal", channel, "typing", "x" * 5000))["code"] == "too_large"
    assert (await tab.call("signal", channel, ""))["code"] == "bad_event"

    assert [await tab.call("signal", hushed, "typing") for _ in range(2)] == [True, False]
    requests = len(network.routes)
    flood = """async (channel) => {
      for (let n = 0; n < 5000; n++) if (await client.signal(channel, "typing")) return n;
    }"""
    assert await tab.run(flood, hushed) is None
    assert len(network.routes) == requests  # no more signals, and no new socket

    await tab.run("client.disconnect()")
    assert await tab.call("signal", channel, "typing", "offline") is False
    await tab.run("client.connect()")
    await tab.reaches()
    network.lose = rb'"type":"ok"|^HTTP/1.1 202'  # Chromium may resend the POST, and then it is answered
    await tab.call("signal", channel, "typing", "unanswered")
    await eventually(lambda: tab.call("signal", channel, "typing", "last"), "a signal to be taken")
    await listener.until("() => window.signals?.at(-1).data === 'last'")
    heard = await listener.run("signals.map((each) => each.data).filter((data) => data !== 'last')")
    assert heard == ["unanswered"]


async def test_pages_that_know_neither_keep_their_place(stack, open_tab):
    """On each transport, one has the release's client, and one has this one with no new handler."""
    channels = [unique("party"), unique("party")]
    for channel in channels:
        await stack.publish(channel, ["first"])
    watcher = await join(open_tab, channels[0], "ws", "watcher")
    tabs = [await open_tab() for _ in KINDS]
    for kind, tab in zip(KINDS, tabs, strict=True):
        await tab.run(
            """async ([source, channels, options]) => {
              const script = new Blob([source], { type: "text/javascript" });
              const release = await import(URL.createObjectURL(script));
              window.clients = [release.Tailrace, Tailrace].map((Kind, name) => {
                const note = (event) => seen[name].push(event);
                seen[name] = [];
                const client = new Kind(options);
                for (const each of channels) {
                  client.subscribe(each, { after: "0", onMessage: note, onGap: note, onError: note });
                }
                return client;
              });
            }""",
            [
                released_client(),
                channels,
                {"url": stack.edge.url, "transports": [kind], "token": member_token(kind)},
            ],
        )
    await all_see([watcher], 5, sorted([*KINDS, "watcher"]))
    sent = await stack.writer.request("POST", route("signal", channels[0], event="edited"), json="signal")
    assert sent.status_code == 202
    await watcher.until("() => window.signals")
    await stack.publish(channels[0], ["second"])
    for tab in tabs:
        await tab.until("() => seen[0].length > 2 && seen[1].length > 2")
        await tab.run("clients.forEach((each) => each.disconnect())")
    await stack.publish(channels[1], ["third"])
    for tab in tabs:
        await tab.run("clients.forEach((each) => each.connect())")
        for name in 0, 1:
            assert await tab.data(name, 4) == ["first", "first", "second", "third"]


@pytest.mark.firefox
async def test_each_transport_starts_and_resumes_with_the_latest_value(stack, open_tab):
    channel = unique("score")
    await stack.publish(channel, [1, 2])
    tabs = [await open_tab(kind) for kind in KINDS]
    for tab in tabs:
        await tab.follow(channel)
        assert await tab.data(channel, 1) == [2]
        await tab.run("client.disconnect()")
    *_, newest = await stack.publish(channel, [3, 4, 5])
    for tab in tabs:
        await tab.run("client.connect()")
        assert await tab.data(channel, 2) == [2, 5]
    await stack.retract(channel, newest)
    for tab in tabs:
        assert [event["type"] for event in await tab.events(channel, 3)][2:] == ["retracted"]
