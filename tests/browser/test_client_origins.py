"""The iframe transport, and what keeps other origins and windows out."""

import pytest

from tests.support import eventually, unique

pytestmark = [pytest.mark.anyio, pytest.mark.browser]


@pytest.fixture
def stack(filtered_stack):
    return filtered_stack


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


@pytest.mark.firefox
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
