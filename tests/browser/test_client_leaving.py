"""The browser client when its page is left, or stays after all."""

import pytest

from tests.support import Site, eventually, unique
from tests.support.proxy import Proxy

from .tabs import on_both_ways_to_post, on_each_transport

pytestmark = [pytest.mark.anyio, pytest.mark.browser, pytest.mark.firefox]


@pytest.fixture
def stack(filtered_stack):
    return filtered_stack


class Holding(Proxy):
    def on_request(self, connection, data):
        if data.startswith(b"GET "):
            connection.held = b"timeout=0" not in data
        return data

    def held(self):
        """How many sockets, streams and long polls are open."""
        return sum(getattr(each, "held", False) for each in list(self._connections))


async def follow_a_dead_link(tab):
    with Site(lambda _: (204, b"")) as nowhere:
        await tab.run("(url) => { location.href = url }", nowhere.url)
        await eventually(lambda: nowhere.calls, "the link to be followed")


@on_each_transport
async def test_a_page_that_is_left_holds_no_connection(stack, open_tab, site, channel, kind):
    with Holding(stack.edge) as network:
        tab = await open_tab(kind, url=network.url, silenceTimeout=600_000)
        await tab.follow(channel)
        await tab.reaches()
        await eventually(network.held, "a request that stays open")
        await tab.page.goto(f"{site}/elsewhere")
        await eventually(lambda: not network.held(), "the connection to end")


@on_each_transport
async def test_a_link_that_leads_to_no_page_loses_nothing(stack, open_tab, channel, kind):
    """As a download does. Firefox ends a page's requests as soon as it starts to leave."""
    tab = await open_tab(kind)
    await tab.follow(channel)
    await tab.reaches()
    await follow_a_dead_link(tab)
    await stack.publish(channel, [1, 2])
    assert await tab.data(channel, 2) == [1, 2]


@on_both_ways_to_post
async def test_a_post_that_such_a_link_interrupts_is_stored_once(stack, open_tab, network, channel, kind):
    guest, tab = unique("guest"), await open_tab(kind, url=network.url)
    await tab.follow(channel)
    await tab.reaches()
    with network.stalled():
        await tab.run("(c) => { window.waiting = Promise.all([outcome(c, 1), outcome(c, 2)]) }", guest)
        await follow_a_dead_link(tab)
    assert (await tab.run("waiting"), await stack.stored(guest)) == (["stored", "stored"], [1, 2])
