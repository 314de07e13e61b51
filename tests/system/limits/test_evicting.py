"""When `buffer_bytes` runs out, clients that hold memory are closed and can resume, and others go on."""

import json
import os
import re
import select
import signal
import socket
from contextlib import ExitStack, suppress

import pytest
from websockets.frames import Opcode

from tests.support import RULES, STREAMS, RawHttp, Sse, WebSocket, eventually, problem, route, unique
from tests.support.raw_streams import HANDSHAKE, RawStream, masked
from tests.support.scraping import Scrape, metered, reaches

pytestmark = pytest.mark.anyio

BUDGET = 4 * 2**20
CONFIG = RULES + f"[limits]\nbuffer_bytes = {BUDGET}\nstall_seconds = 600\nrequest_seconds = 600"
LARGE = "x" * 900_000  # far more than the kernel takes for one socket
CROWD = 20


@pytest.fixture
def stack(watch, shared_stack, lane):
    stack = shared_stack(lane=lane, config=CONFIG, edges=0, writers=0)
    if not stack.edges:
        metered(stack.add_writer)
        metered(stack.add_edge)
    return watch(stack)


@pytest.fixture
async def crowd(stack):
    """Closes its connections, and checks that the budget gets everything back."""
    with ExitStack() as connections:
        yield connections
    for server in stack.edge, stack.writer:
        await reaches(server, 0, "budget_used_bytes")


def ask(crowd, server, target, headers=None, method="GET"):
    http = crowd.enter_context(RawHttp(server))
    http.send(http.request(method, target, headers))
    return http


def send_what_is_taken(client, data):
    """With a small buffer of our own, nearly all has been read before the next client sends."""
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 65536)
    with suppress(ConnectionError):
        client.send(data)


def read_to_the_end(client):
    data = b""
    with suppress(ConnectionError):
        while chunk := client.socket.recv(2**20):
            data += chunk
    return data


def readable(clients):
    return [each for each in clients if select.select([each.socket], [], [], 0)[0]]


def was_reset(client):
    return client.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) != 0


async def evictions(server, before, least):
    await reaches(server, lambda count: count >= before + least, "evictions_total")
    await reaches(server, lambda used: 0 < used <= BUDGET, "budget_used_bytes")


@pytest.mark.parametrize("name", ["ws", "sse", "iframe", "poll", "history"])
async def test_clients_that_do_not_read_make_room_for_one_that_does(stack, crowd, name):
    edge, channels = stack.edge, [unique() for _ in range(CROWD)]
    before, stalled = Scrape(edge)("evictions_total"), []
    for channel in channels:
        await stack.publish(channel, [LARGE])
        stalled.append(ask(crowd, edge, route(name, channel, after="0"), HANDSHAKE if name == "ws" else None))
        assert (await stack.history(channel))["messages"][0]["data"] == LARGE
    await evictions(edge, before, CROWD - 5)
    await eventually(lambda: was_reset(stalled[0]), "the oldest to be cut off")
    assert not was_reset(stalled[-1])


@pytest.mark.parametrize("kind", STREAMS)
async def test_a_subscriber_that_keeps_up_stays_and_one_that_is_closed_resumes(stack, crowd, channel, kind):
    edge, before = stack.edge, Scrape(stack.edge)("closes_total", reason="evicted")
    slow, ids = ask(crowd, edge, route("sse", channel, after="0")), []
    async with kind(edge).subscribe(quiet := unique()) as idle, Sse(edge).subscribe(channel) as prompt:
        for data in ["small", *[LARGE] * CROWD]:
            ids += await stack.publish(channel, [data])
            assert (await prompt.next()).id == ids[-1]
            ask(crowd, edge, route("sse", channel, after=ids[-2] if ids[1:] else "0", format="raw"))
        await reaches(edge, lambda count: count > before + CROWD // 2, "closes_total", reason="evicted")
        assert await stack.publish(quiet, ["fine"]) == [(await idle.next()).id]
    got = [json.loads(each) for each in re.findall(rb"data: (.*)\n\n", read_to_the_end(slow))]
    had = [event["id"] for event in got if event["type"] == "message"]
    async with Sse(edge).subscribe(channel, after=had[-1] if had else "0") as resumed:
        assert had + [event.id for event in await resumed.take(len(ids) - len(had))] == ids


async def test_a_page_that_many_wait_for_is_counted_once(stack, crowd, channel):
    edge, (cursor,) = stack.edge, await stack.publish(channel, ["first"])
    before = Scrape(edge)("evictions_total")
    targets = [route("sse", channel, after=cursor), route("poll", channel, after=cursor, timeout=300)]
    clients = [ask(crowd, edge, target) for target in targets * (CROWD // 2)]
    await reaches(edge, CROWD, "connections")
    await stack.publish(channel, [LARGE + "END"])
    await reaches(edge, lambda used: used > len(LARGE), "budget_used_bytes")
    for client in clients:
        client.read_until(b"END")
    assert Scrape(edge)("evictions_total") == before


async def test_frames_that_nobody_finishes(stack, crowd):
    edge, guest, before = stack.edge, unique("guest"), Scrape(stack.edge)("evictions_total")
    clients = [crowd.enter_context(RawStream(edge, "ws")) for _ in range(CROWD)]
    for client in clients:
        send_what_is_taken(client, masked(LARGE.encode())[:-1])
    await evictions(edge, before, CROWD - 5)
    told = [each for each in clients if not was_reset(each)]  # Quart's lane resets those in mid-send
    assert (await eventually(lambda: readable(told), "a close"))[0].close_code() == 1013
    async with WebSocket(edge).open() as poster:
        assert (await poster.command("publish", channel=guest, data="y" * 500_000)).type == "ok"


@pytest.mark.parametrize("cut", ["in a frame", "between fragments"])
async def test_a_message_has_request_seconds_to_arrive(low, cut):
    first, last = masked(b"1", fin=False), masked(b"2", Opcode.CONT)
    start, rest = (first[:-1], first[-1:] + last) if cut == "in a frame" else (first, last)
    with RawStream(low.edge, "ws") as idle, RawStream(low.edge, "ws") as late:
        idle.send(start)
        idle.send(rest)
        late.send(start)
        assert late.close_code() == 1013
        idle.send(masked(b"still here", Opcode.PING))
        idle.read_until(b"still here")


async def test_heads_that_nobody_finishes(stack, crowd, channel):
    edge, before = stack.edge, Scrape(stack.edge)("evictions_total")
    for _ in range(200):
        crowd.enter_context(RawHttp(edge)).send(b"GET /v1/sse/c HTTP/1.1\r\nPadding: " + b"x" * 30_000)
    await evictions(edge, before, 50)
    assert (await stack.history(channel))["messages"] == []


async def test_uploads_that_nobody_finishes(stack, crowd, channel):
    writer, before = stack.writer, Scrape(stack.writer)("evictions_total")
    head = route("publish", channel), {"Content-Length": 2**20}, "POST"
    clients = [ask(crowd, writer, *head) for _ in range(CROWD)]
    for client in clients:
        send_what_is_taken(client, LARGE.encode())
    await evictions(writer, before, CROWD - 5)
    told = [each for each in clients if not was_reset(each)]  # Quart's lane resets those in mid-send
    refused = (await eventually(lambda: readable(told), "an answer"))[0].response()
    assert problem(refused) == (503, "busy")
    assert int(refused.headers["retry-after"]) > 0
    await stack.publish(channel, ["y" * 500_000])
    assert await stack.stored(channel) == ["y" * 500_000]


async def test_the_connections_with_most_channels_go_and_the_others_stay(stack, crowd, channel):
    edge, before = stack.edge, Scrape(stack.edge)("evictions_total")

    def many():
        return Sse(edge).target(*(unique() for _ in range(100)))

    async with WebSocket(edge).subscribe(channel, unique()) as narrow:
        for _ in range(25):  # there is room for 18
            last = ask(crowd, edge, many(), {"Connection": "close"})
            with suppress(AssertionError):  # those that are sent away
                for _ in range(100):
                    last.read_until(b"event: subscribed")
        await evictions(edge, before, 7)
        assert Scrape(edge)("connections") > 15
        assert await stack.publish(channel, ["fine"]) == [(await narrow.next()).id]
    crowd.close()
    await reaches(edge, 0, "channels")


async def test_posts_that_wait_are_counted_after_their_client_has_left(stack, crowd):
    edge, guest, before = stack.edge, unique("guest"), Scrape(stack.edge)("evictions_total")
    post = masked(b'{"op":"publish","channel":"%b","data":"%b"}' % (guest.encode(), b"x" * 100_000))
    os.kill(stack.writer.pid, signal.SIGSTOP)
    try:
        for _ in range(CROWD):
            with RawStream(edge, "ws") as client:
                send_what_is_taken(client, post * 5 + masked(b"all read", Opcode.PING))
                with suppress(AssertionError, ConnectionError):
                    client.read_until(b"all read")
        await reaches(edge, lambda count: count > before, "evictions_total")
    finally:
        os.kill(stack.writer.pid, signal.SIGCONT)


@pytest.mark.parametrize("count", [40, 900])
async def test_a_head_of_many_headers_is_counted_while_it_waits(stack, crowd, channel, count):
    (cursor,) = await stack.publish(channel, ["first"])
    headers = {f"{n:x}": "b" for n in range(count)}  # under 8 KiB
    ask(crowd, stack.edge, route("poll", channel, after=cursor, timeout=300), headers)
    await reaches(stack.edge, 1, "connections")
    await reaches(
        stack.edge, lambda used: used > 100 * count if count > 64 else not used, "budget_used_bytes"
    )


async def test_an_offer_of_http2_is_ignored(stack, crowd, channel):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABkAAQAAP__"}
    assert ask(crowd, stack.edge, route("history", channel), offer).response().status_code == 200
    ask(crowd, stack.edge, route("sse", channel), offer).read_until(b"event: subscribed")
    await reaches(stack.edge, 1, "connections")
    crowd.close()
    await reaches(stack.edge, 0, "connections")


async def test_http2_without_an_offer_is_refused(stack):
    for server in stack.edge, stack.writer:
        with RawHttp(server) as http:
            http.send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
            assert problem(refused := http.response()) == (400, "bad_request")
            assert "not HTTP/2" in refused.json()["detail"]
