"""Locations and webhooks that come, change and go under running servers."""

import asyncio
from contextlib import AsyncExitStack

import pytest
import websockets

from tests.support import PATIENCE, bearer, eventually, unique
from tests.support.receivers import Receiver, caught_up, webhook
from tests.support.scraping import Scrape, reaches
from tests.support.tokens import API_KEY

from .conftest import OPEN

pytestmark = pytest.mark.anyio


def location(name, *lines, protocol="nchan", role="subscriber"):
    keys = [f'path = "/{name}/{{channel}}"', f'protocol = "{protocol}"', f'role = "{role}"', *lines]
    return "\n".join(["[[locations]]", *keys, ""])


def connect(server, path, **options):
    return websockets.connect(server.ws_url + path, proxy=None, open_timeout=PATIENCE, **options)


async def heard(socket):
    try:
        return await asyncio.wait_for(socket.recv(), PATIENCE)
    except websockets.ConnectionClosed:
        return None


@pytest.mark.parametrize("protocol", ["nchan", "push-stream"])
async def test_only_a_removed_or_tightened_location_loses_its_clients(live, protocol):
    def at(name, *lines):
        return location(name, 'transports = ["websocket"]', *lines, protocol=protocol)

    channel, local = unique(), 'allow = ["127.0.0.1"]'
    await live.reload(OPEN + at("same") + at("looser", local) + at("tighter") + at("removed"))
    async with AsyncExitStack() as opened:
        names = "same", "looser", "tighter", "removed"
        sockets = [await opened.enter_async_context(connect(live.edge, f"/{n}/{channel}")) for n in names]
        await live.reload(
            OPEN + at("new") + at("same") + at("looser") + at("tighter", 'allow = ["10.0.0.0/8"]')
        )
        sockets.append(await opened.enter_async_context(connect(live.edge, f"/new/{channel}")))
        await eventually(lambda: Scrape(live.edge)("connections") == 3, "the new client to subscribe")
        await live.publish(channel, [1])
        assert [await heard(each) for each in sockets] == ["1", "1", None, None, "1"]


@pytest.mark.parametrize("protocol", ["nchan", "push-stream"])
async def test_a_narrowed_allow_closes_only_the_addresses_that_it_leaves_out(live, protocol):
    def at(network):
        return OPEN + location("sub", 'transports = ["websocket"]', f'allow = "{network}"', protocol=protocol)

    path = f"/sub/{(channel := unique())}"
    await live.reload(at("0.0.0.0/0"))
    forwarded = connect(live.edge, path, additional_headers={"x-forwarded-for": "192.0.2.1"})
    async with connect(live.edge, path) as kept, forwarded as lost:
        await reaches(live.edge, 2, "connections")
        await live.reload(at("127.0.0.0/8"))
        await live.publish(channel, [1])
        assert [await heard(kept), await heard(lost)] == ["1", None]


async def test_an_unchanged_location_loses_its_clients_to_a_guarded_one_above_it(live):
    channel, below = unique(), location("sub")
    await live.reload(OPEN + below)
    async with connect(live.edge, f"/sub/private/{channel}") as socket:
        await reaches(live.edge, 1, "connections")
        await live.reload(OPEN + location("sub/private", 'allow = "10.0.0.0/8"') + below)
        await live.publish(f"private/{channel}", ["secret"])
        assert await heard(socket) is None


async def test_a_socket_goes_on_publishing_at_a_location_that_has_gained_a_host(live):
    rules = f'{OPEN}publish = "anyone"\n'
    await live.reload(rules + location("both", 'host = "127.0.0.1"', role="pubsub"))
    async with connect(live.edge, f"/both/{unique()}") as socket:
        await reaches(live.edge, 1, "connections")
        await live.reload(rules + location("both", 'host = ["127.0.0.1", "example.com"]', role="pubsub"))
        await socket.send("hello")
        assert await heard(socket) == "hello"


async def test_a_waiting_firehose_poll_gets_nothing_once_its_key_is_withdrawn(live):
    other = "another-api-key-of-a-backend"
    await live.reload(f"{OPEN}firehose = true\n", API_KEY=f"{API_KEY},{other}")
    now = (await live.writer.request("GET", "/v1/firehose")).json()["cursor"]
    path = f"/v1/firehose?timeout=300&after={now}"
    poll = asyncio.create_task(live.writer.request("GET", path, headers=bearer(other)))
    await reaches(live.writer, 1, "firehose_waiting")
    await live.reload(API_KEY=API_KEY)
    await live.publish(unique(), ["secret"])
    assert (await poll).status_code == 401


async def test_a_client_that_was_being_authorized_does_not_slip_in_after_its_location_has_gone(live):
    with Receiver() as site:
        site.reply = 200, b""
        site.open.clear()
        await live.reload(OPEN + location("sub", f'authorize_url = "{site.url}"', 'upstream_timeout = "1m"'))
        poll = asyncio.create_task(live.edge.request("GET", f"/sub/{unique()}"))
        await site.next_call(0)
        await live.reload(OPEN)
        site.open.set()
        assert (await poll).status_code == 503


async def test_a_publishers_socket_ends_with_its_key(live):
    other, channel = "another-api-key-of-a-backend", unique()
    await live.reload(OPEN + location("pub", role="publisher"), API_KEY=f"{API_KEY},{other}")
    kept, lost = (
        connect(live.writer, f"/pub/{channel}", additional_headers=bearer(k)) for k in (API_KEY, other)
    )
    async with kept as kept, lost as lost:
        await live.reload(API_KEY=API_KEY)
        await kept.send("hello")
        assert await heard(kept) and await heard(lost) is None
    assert (await live.post(channel, json=1, headers=bearer(other))).status_code == 401


async def test_a_webhook_starts_moves_and_stops(live):
    channel, hosed = unique(), f"{OPEN}firehose = true\n"
    with Receiver() as first, Receiver() as second:
        await live.reload(hosed + webhook("site", first.url))
        await live.publish(channel, [1])
        await first.hears(1)
        await caught_up(live.writer)
        first.reply = 500, b""
        await live.publish(channel, [2])
        await live.reload(hosed + webhook("new", first.url, "other:*") + webhook("site", second.url))
        await second.hears(2)
        await reaches(live.writer, 2, "webhook_events_total", webhook="site")
        await reaches(live.writer, 0, "webhook_events_total", webhook="new")
        await live.reload(hosed)
        assert (await live.writer.request("GET", "/v1/webhooks/site")).status_code == 404
        assert 'webhook="site"' not in Scrape(live.writer).text
        assert (first.data(), second.data()) == ([1], [2])
