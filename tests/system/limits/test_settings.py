"""Each limit can be set, allows what it says, and refuses one more by name, before that is buffered."""

import re
import struct
from contextlib import ExitStack

import msgspec
import pytest
from websockets.frames import Opcode

from tailrace_shared.config.limits import Limits
from tests.support import CHECKOUT, RawHttp, WebSocket, problem, route, unique, wait_until
from tests.support.raw_streams import RawStream, masked

pytestmark = pytest.mark.anyio


def test_the_table_in_the_docs_has_every_limit_with_its_default():
    manual = (CHECKOUT / "docs/reference/configuration.md").read_text()
    section = manual.partition("\n## Limits")[2]
    units = {"": 1, "KiB": 2**10, "MiB": 2**20}

    def value(text):
        terms = [re.fullmatch(r"([\d,]+) ?(\w*)", term) for term in text.split(" + ")]
        return sum(int(t[1].replace(",", "")) * units[t[2]] for t in terms) if all(terms) else None

    rows = re.findall(r"^\| `(\w+)` \| (.*?) \|", section.partition("\n## ")[0], re.MULTILINE)
    assert {key: value(default) for key, default in rows} == msgspec.structs.asdict(Limits())


def ask(server, data):
    with RawHttp(server) as http:
        http.send(data)
        return http.response()


def head(url, headers):
    """A request whose URL has `url` bytes, and the rest of whose head has `headers`."""
    form = b"GET %b HTTP/1.1\r\nHost: x\r\nPad: %b\r\n\r\n"
    return form % (b"/v1/client.js?".ljust(url, b"x"), b"x" * (headers - len(form) + 4))


@pytest.mark.interpreter
def test_url_and_header_bytes(low):
    assert ask(low.edge, head(500, 1024)).status_code == 200
    for server in (low.edge, low.writer):
        for url, headers in [(501, 100), (501, 1024), (200_000, 100)]:
            assert problem(response := ask(server, head(url, headers))) == (414, "url_too_long")
            assert "500" in response.json()["detail"]
        for url, headers in [(100, 1025), (500, 1025), (500, 200_000)]:
            assert problem(response := ask(server, head(url, headers))) == (431, "headers_too_large")
            assert "1024" in response.json()["detail"]


def test_a_head_is_refused_before_it_ends(low):
    assert problem(ask(low.edge, b"GET /" + b"x" * 2000)) == (414, "url_too_long")
    assert problem(ask(low.edge, head(500, 2000)[:-4])) == (431, "headers_too_large")


async def test_message_bytes_by_every_way_in(low):
    channel = unique("guest")
    for server in (low.writer, low.edge):
        target = route("publish", channel)
        assert (await server.request("POST", target, content=b"x" * 1000)).status_code == 201
        for framing, start in [
            ({"Content-Length": 1001}, b""),
            ({"Transfer-Encoding": "chunked"}, b"ffff\r\n" + b"x" * 1001),
        ]:
            with RawHttp(server) as http:
                http.send(http.request("POST", target, framing) + start)
                assert problem(response := http.response()) == (413, "too_large")
                assert "1000" in response.json()["detail"]
    batch = await low.writer.request("POST", "/v1/publish", json=[{"channel": channel, "data": "x" * 1001}])
    assert batch.json()["results"][0]["error"]["code"] == "too_large"
    async with WebSocket(low.edge).open() as events:
        assert (await events.command("publish", channel=channel, data="x" * 1001)).code == "too_large"
    assert (await low.info(channel))["messages"] == 2


async def test_batch_bytes_and_messages(low, channel):
    item = b'{"channel": "%b", "data": 1}\n' % channel.encode()
    assert problem(await low.writer.request("POST", "/v1/publish", content=item * 6)) == (413, "too_large")
    with RawHttp(low.writer) as http:
        http.send(http.request("POST", "/v1/publish", {"Content-Length": 5001}))
        assert problem(http.response()) == (413, "too_large")
    assert (await low.writer.request("POST", "/v1/publish", content=(item * 5).ljust(5000))).is_success
    assert (await low.info(channel))["messages"] == 5


@pytest.mark.interpreter
async def test_json_depth_by_every_way_in(low):
    channel = unique("guest")
    async with WebSocket(low.edge).open() as events:
        for data, code in [([[[1]]], None), ([[[[1]]]], "too_deep")]:
            batch = await low.writer.request("POST", "/v1/publish", json=[{"channel": channel, "data": data}])
            assert batch.json()["results"][0].get("error", {}).get("code") == code
            assert (await low.post(channel, json=data)).json().get("code") == code
            assert (await events.command("publish", channel=channel, data=data)).get("code") == code


def test_frame_bytes_are_judged_from_the_frames_header(low):
    def announcing(size, opcode):
        return struct.pack("!BBH", 0x80 | opcode, 0x80 | 126, size) + bytes(4)

    for start in [
        announcing(2001, Opcode.TEXT),
        masked(b" " * 1500, fin=False) + announcing(501, Opcode.CONT),
    ]:
        with RawStream(low.edge, "ws") as ws:
            ws.send(masked(b'{"op": "subscribe", "channel": "open:x"}'.ljust(2000)))
            assert b'"ok"' in ws.read_until(b"}")
            ws.read_until(b"}")
            ws.send(start)
            assert ws.close_code() == 1009


async def test_channels_per_connection_and_last_messages(low, transport_class):
    transport = transport_class(low.edge)
    async with transport.subscribe(unique(), unique(), last=6):
        pass
    refused = await transport.refusal(transport.target(unique(), unique(), unique()))
    assert problem(refused) == (400, "too_many_channels")
    assert problem(await transport.refusal(transport.target(unique(), last=7))) == (400, "bad_parameter")


async def test_history_messages_and_bytes(low):
    for size, counts in [(1, {4}), (900, {1, 2})]:
        channel = unique()
        await low.publish(channel, ["x" * size] * 5)
        for start in (None, "0"):
            page = await low.history(channel, limit=1000, after=start)
            assert page["more"]
            assert len(page["messages"]) in counts


async def test_what_the_tail_cannot_hold_is_read_from_redis(low, transport_class, channel):
    async with transport_class(low.edge).subscribe(channel) as events:
        for n in range(10):
            await low.publish(channel, [n])
        assert await events.data(10) == list(range(10))


async def test_commands_per_second(low):
    async with WebSocket(low.edge).open() as events:
        for _ in range(45):
            await events.socket.send('{"op": "unsubscribe", "channel": "open:x"}')
        replies = [await events.reply() for _ in range(45)]
    assert {reply.code for reply in replies[:20]} == {"not_subscribed"}
    assert {reply.retry_after for reply in replies if reply.code == "rate_limited"} == {1}
    for frame in (masked(b"{}"), masked(b"", Opcode.PING), masked(b"", Opcode.PONG)):
        with RawStream(low.edge, "ws") as ws:
            ws.send(frame * 200)
            assert ws.close_code() == 1008


def test_blank_lines_do_not_keep_an_idle_connection_open(low):
    with RawHttp(low.writer) as http:
        http.send(http.request("POST", route("publish", unique()), body=b"whole"))
        assert http.response().status_code == 201

        def refused():
            try:
                http.send(b"\r\n")
            except ConnectionError:
                return True

        wait_until(refused, "the connection to be closed")


@pytest.mark.interpreter
async def test_request_seconds_end_slow_requests_and_no_stream_or_poll(low, channel):
    (cursor,) = await low.publish(channel, ["first"])
    with ExitStack() as connections:
        stream = connections.enter_context(RawStream(low.edge, "sse", channel))
        poll, silent, idle, in_head, in_body = [
            connections.enter_context(RawHttp(server)) for server in [low.edge] + [low.writer] * 4
        ]
        poll.send(poll.request("GET", route("poll", channel, after=cursor)))
        request = idle.request("POST", route("publish", unique()), body=b"whole")
        idle.send(request)
        in_head.send(request[:30])
        in_body.send(request[:-1])
        assert idle.response().status_code == 201
        for slow in (in_head, in_body):
            assert problem(slow.response()) == (408, "request_timeout")
        assert all(http.is_closed() for http in (silent, idle, in_head, in_body))
        await low.publish(channel, ["later"])
        stream.read_until(b"later")
        assert poll.response().json()["events"][0]["data"] == "later"
