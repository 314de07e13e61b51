"""The bytes of each transport, and how a subscription ends."""

import asyncio
import re
import signal
from itertools import product

import pytest

from tests.support import RawHttp, unique
from tests.support.raw_streams import HANDSHAKE

from .clients import (
    EVENTSOURCE,
    MULTIPART,
    WITH_IDS,
    closing,
    echo,
    eventsource,
    frame,
    has_subscribers,
    longpoll,
    multipart,
    publish,
    socket,
    stream,
)

pytestmark = pytest.mark.anyio


async def test_a_long_poll_waits_and_its_answer_cannot_run_as_a_page(stack, channel):
    polling = asyncio.create_task(stack.edge.request("GET", f"/sub/{channel}"))
    await has_subscribers(stack, channel)
    await publish(stack, channel, b'{"a": 1}', content_type="application/json")
    response = await polling
    assert (response.content, response.headers["content-type"]) == (b'{"a": 1}', "application/json")
    assert response.headers["vary"] == "If-None-Match, If-Modified-Since"
    assert response.headers["content-security-policy"] == "sandbox"
    assert response.headers["content-encoding"] == "identity"
    assert response.headers["x-content-type-options"] == "nosniff"


@pytest.mark.parametrize(("path", "status"), [("interval", 304), ("brief", 408)])
async def test_a_poll_with_no_news_repeats_the_position(stack, channel, path, status):
    await publish(stack, channel, b"1")
    first = await stack.edge.request("GET", f"/{path}/{channel}")
    second = await stack.edge.request("GET", f"/{path}/{channel}", headers=echo(first))
    assert (second.status_code, second.content, echo(second)) == (status, b"", echo(first))


async def test_an_edit_is_not_sent_but_later_readers_get_its_body_without_the_old_type(stack, channel):
    await publish(stack, channel, b"<b>old</b>", content_type="text/html")
    first = await stack.edge.request("GET", f"/sub/{channel}")
    [message] = (await stack.history(channel))["messages"]
    await stack.edit(channel, message["id"], {"new": 1})
    await publish(stack, channel, b"next")
    assert (await stack.edge.request("GET", f"/sub/{channel}", headers=echo(first))).content == b"next"
    again = await stack.edge.request("GET", f"/sub/{channel}")
    assert (again.json(), again.headers["content-type"]) == ({"new": 1}, "application/json")


async def test_a_long_poll_can_take_all_that_waits(stack, channel):
    await stack.publish(channel, [1, 2])
    response = await stack.edge.request("GET", f"/batch/{channel}")
    boundary = response.headers["content-type"].removeprefix("multipart/mixed; boundary=")
    part = "--B\r\nContent-Type: application/json\r\n\r\n"
    assert response.text.replace(boundary, "B") == f"{part}1\r\n{part}2\r\n--B--\r\n"
    assert (await stack.edge.request("GET", f"/rawbatch/{channel}")).text == "1\n2\n"
    await stack.publish(channel, [3])
    assert (await stack.edge.request("GET", f"/batch/{channel}", headers=echo(response))).text == "3"


async def test_a_burst_reaches_a_waiting_long_poll_one_by_one(stack, channel):
    async with longpoll(stack.edge, f"/newest/{channel}") as take:
        first = asyncio.create_task(take())
        await has_subscribers(stack, channel)
        await stack.publish(channel, [1, 2, 3])
        assert [(await each)[1] for each in (first, take(), take())] == [b"1", b"2", b"3"]


async def test_chunks_and_the_raw_stream(stack):
    first, second = unique(), unique()
    await publish(stack, first, b"one", b"")
    await publish(stack, second, b"three")
    with RawHttp(stack.edge) as chunked, RawHttp(stack.edge) as raw:
        chunked.send(chunked.request("GET", f"/sub/{first},{second}", {"TE": "chunked"}))
        raw.send(raw.request("GET", f"/raw/{first},{second}"))
        assert b"transfer-encoding: chunked" in chunked.read_until(b"\r\n\r\n")
        assert b"transfer-encoding" not in raw.read_until(b"\r\n\r\n")
        await stack.erase(first)
        assert chunked.read_until(b"0\r\n\r\n") == b"3\r\none\r\n5\r\nthree\r\n0\r\n\r\n"
        assert raw.read_until(b"three|\n") == b"one|\n|\nthree|\n"
        assert chunked.is_closed()
        assert raw.is_closed()


async def test_a_plain_websocket_gets_bodies_and_may_not_publish(stack, channel):
    await publish(stack, channel, b"text")
    await publish(stack, channel, b"bytes", content_type="application/octet-stream")
    await publish(stack, channel, b"\xff", content_type="image/png")
    async with socket(stack.edge, f"/heartbeat/{channel}") as websocket:
        assert [await frame(websocket) for _ in range(3)] == ["text", b"bytes", b"\xff"]
        await websocket.send("PING")
        assert await frame(websocket) == "PONG"
        await websocket.send("hello")
        assert await closing(websocket) == (1008, "Publishing not allowed.")


async def test_published_text_cannot_end_an_event(stack, channel):
    await publish(stack, channel, b"a\r\rid: 1\r\n\nevent: x\r")
    async with stream(stack.edge, f"/sub/{channel}", EVENTSOURCE) as body:
        await body.until(b"id: ")
        lines = re.split(rb"\r\n|\r|\n", await body.until(b"\n\n"))[1:-2]
    assert lines == [b"data: " + line for line in (b"a", b"", b"id: 1", b"", b"event: x", b"")]


async def test_one_clients_boundary_is_plain_text_to_another(stack, channel):
    path = f"/sub/{channel}"
    async with stream(stack.edge, path, MULTIPART) as body, multipart(stack.edge, path) as take:
        boundary = body.headers["content-type"].partition("boundary=")[2].encode()
        await publish(stack, channel, text := b"a\r\n--%b\r\n\r\nb" % boundary)
        assert (await take())[1] == text


@pytest.mark.parametrize("client", WITH_IDS)
@pytest.mark.parametrize("count", [1, 2])
async def test_a_client_that_falls_behind_misses_nothing(stack, client, count):
    channels, bodies = [unique() for _ in range(count)], [b"%d" % digit * 900_000 for digit in range(9)]
    async with client(stack.edge, "/sub/" + ",".join(channels)) as take:
        await publish(stack, channels[0], *bodies, b"last")
        assert [(await take())[1] for _ in range(10)] == [*bodies, b"last"]


async def test_messages_from_blobs_reach_every_transport(build_stack, config, tmp_path):
    stack = build_stack(config=config + '[limits]\nmessage_bytes = "2MiB"', flags=["--blobs", tmp_path])
    await publish(stack, channel := unique(), *(bodies := [b"a" * 1_500_000, b"b"]))
    for client, path in product(WITH_IDS, [f"/sub/{channel}", f"/sub/{unique()},{channel}"]):
        async with client(stack.edge, path) as take:
            assert [(await take())[1] for _ in bodies] == bodies


async def test_streams_time_out(stack, channel):
    await publish(stack, channel, b"1")
    path = f"/brief/{channel}"
    async with stream(stack.edge, path, EVENTSOURCE) as body, socket(stack.edge, path) as websocket:
        wanted = rb": hi\n\nevent: news\nid: \S+\ndata: 1\n\n:408: 408 Request Timeout\n\n"
        assert re.fullmatch(wanted, await body.rest())
        assert await frame(websocket) == "1"
        assert await closing(websocket) == (1000, "408 408 Request Timeout")


async def test_pings_go_on_and_a_socket_that_does_not_answer_is_closed(stack, channel):
    with RawHttp(stack.edge) as deaf:
        deaf.send(deaf.request("GET", f"/pings/{channel}", HANDSHAKE))
        async with stream(stack.edge, f"/pings/{channel}", EVENTSOURCE) as body:
            await body.until(b": hi\n\n")
            assert [await body.until(b"\n\n") for _ in range(2)] == [
                b":hush\nevent: ping\ndata: beat\n\n"
            ] * 2
        deaf.read_until(b"\r\n\r\n\x89\x00\x88\x0a\x03\xe8410 Gone")
        assert deaf.is_closed()


@pytest.mark.parametrize("count", [1, 2])
async def test_an_erasure_ends_those_who_are_subscribed(stack, count):
    channels = [unique() for _ in range(count)]
    path = "/newest/" + ",".join(channels)
    await publish(stack, channels[-1], b"earlier")
    polling = asyncio.create_task(stack.edge.request("GET", path))
    async with (
        stream(stack.edge, path, EVENTSOURCE) as events,
        stream(stack.edge, path, MULTIPART) as parts,
        socket(stack.edge, path) as websocket,
    ):
        await has_subscribers(stack, channels[-1], 4)
        await stack.erase(channels[-1])
        await publish(stack, channels[-1], b"later")
        assert (await polling).status_code == 410
        assert await events.rest() == b": hi\n\n:410: 410 Gone\n\n"
        assert re.fullmatch(rb"--\w{32}--\r\n", await parts.rest())
        assert await closing(websocket) == (1001, "410 Gone")


@pytest.mark.parametrize("client", WITH_IDS)
async def test_an_erasure_in_a_replay_is_passed_over(stack, channel, client):
    await publish(stack, channel, b"before")
    async with client(stack.edge, f"/sub/{channel}") as take:
        id, _ = await take()
    await stack.erase(channel)
    await publish(stack, channel, b"after")
    async with client(stack.edges[1], f"/sub/{channel}", id) as take:
        assert (await take())[1] == b"after"


async def test_a_drain_gives_a_position_to_those_who_have_had_no_message(build_stack, config, channel):
    stack, path = build_stack(config=config, edges=2), f"/newest/{channel}"
    polling = asyncio.create_task(stack.edge.request("GET", path))
    async with stream(stack.edge, path, EVENTSOURCE) as events, socket(stack.edge, path) as websocket:
        await has_subscribers(stack, channel, 3)
        stack.edge.send_signal(signal.SIGTERM)
        id = re.search(rb"\nretry: \d+\nid: (.*)\n\n\Z", await events.rest())[1].decode()
        assert (await closing(websocket))[0] == 1012
    assert (response := await polling).status_code == 408
    await publish(stack, channel, b"meanwhile")
    assert (await stack.edges[1].request("GET", path, headers=echo(response))).content == b"meanwhile"
    async with eventsource(stack.edges[1], path, id) as take:
        assert (await take())[1] == b"meanwhile"
