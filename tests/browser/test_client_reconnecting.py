"""The browser client stays connected: it resumes, falls back and tries other edges."""

import pytest

from tests.support import eventually, free_port, unique

from .tabs import on_each_transport

pytestmark = [pytest.mark.anyio, pytest.mark.browser]


@pytest.fixture
def stack(filtered_stack):
    return filtered_stack


@on_each_transport
async def test_it_resumes_after_a_frozen_connection_502s_and_going_offline(stack, open_tab, network, kind):
    one, two = unique(), unique()
    tab = await open_tab(kind, url=network.url, silenceTimeout=2500, connectTimeout=1500)
    await tab.follow(one, two)
    await tab.reaches()

    network.silence()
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


@pytest.mark.firefox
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


@pytest.mark.firefox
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


@pytest.mark.firefox
async def test_each_transport_resumes_at_another_edge_when_its_own_is_killed(stack, open_tab):
    channel, doomed = unique("keep3"), stack.add_edge()
    urls = [doomed.url, stack.edges[1].url]
    tabs = [await open_tab(kind, url=urls) for kind in ("ws", "sse", "poll", "iframe")]
    await stack.publish(channel, ["before"])
    for tab in tabs:
        await tab.follow(channel, after="0")
        assert await tab.data(channel, 1) == ["before"]
    with doomed.paused():
        await stack.publish(channel, range(5))
        doomed.kill()
    for tab in tabs:
        before, gap, *kept = await tab.data(channel, 5)
        assert (before, gap["missed"], kept) == ("before", 2, [2, 3, 4])
        await tab.reaches(url=stack.edges[1].url)


async def test_redis_being_away_is_no_reason_to_fall_back(build_stack, open_tab, channel):
    own = build_stack()
    own.redis.kill()
    tab = await open_tab(url=own.edge.url)
    await tab.follow(channel, after="0")
    await tab.until("states.filter(({ state }) => state === 'connecting').length >= 2")
    own.redis.start()
    await tab.reaches()
    assert await tab.transports_tried() == {"ws"}


@pytest.mark.firefox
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
