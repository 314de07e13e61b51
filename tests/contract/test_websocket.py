"""What only a WebSocket has: commands, frames and close codes."""

import json
from contextlib import suppress

import anyio
import pytest
from websockets import ConnectionClosed

from tests.support import PATIENCE, Ended, RawHttp, route, unique

pytestmark = pytest.mark.anyio


async def test_subscribe_takes_after_and_last(stack, ws):
    a, b = unique(), unique()
    ids = await stack.publish(a, range(3))
    await stack.publish(b, range(3))
    async with ws.open() as events:
        assert await events.command("subscribe", ref=1, channel=a, after=ids[0]) == {"type": "ok", "ref": 1}
        assert await events.next() == {"type": "subscribed", "channel": a, "id": ids[0], "head": ids[2]}
        assert await events.data(2) == [1, 2]
        assert await events.command("subscribe", ref="b", channel=b, last=1) == {"type": "ok", "ref": "b"}
        subscribed, message = await events.take(2)
        assert (subscribed.type, message.channel, message.data) == ("subscribed", b, 2)


async def test_unsubscribe_ends_one_channel_and_it_can_be_resumed(stack, ws):
    left, kept = unique(), unique()
    async with ws.subscribe(left, kept) as events:
        assert await events.command("unsubscribe", ref=1, channel=left) == {"type": "ok", "ref": 1}
        await stack.publish(left, ["while away"])
        await stack.publish(kept, ["kept"])
        assert await events.data(1) == ["kept"]
        await events.command("subscribe", ref=2, channel=left, after=events.subscribed[left].id)
        subscribed, message = await events.take(2)
        assert (subscribed.type, message.data) == ("subscribed", "while away")


async def test_commands_sent_together_are_answered_in_order(ws, channel):
    async with ws.open() as events:
        for ref, op in enumerate(["subscribe", "unsubscribe"] * 5):
            await events.socket.send(json.dumps({"op": op, "ref": ref, "channel": channel}))
        assert [await events.reply() for _ in range(10)] == [{"type": "ok", "ref": ref} for ref in range(10)]


async def test_a_refused_command_leaves_the_connection_working(stack, ws, channel):
    refused = [
        ("subscribe", {"channel": channel}, "already_subscribed"),
        ("unsubscribe", {"channel": unique()}, "not_subscribed"),
        ("subscribe", {"channel": "open:*"}, "bad_channel"),
        ("subscribe", {"channel": "unruled"}, "no_rule"),
        ("subscribe", {"channel": unique("private")}, "unauthorized"),
        ("subscribe", {"channel": unique(), "after": "yesterday"}, "bad_cursor"),
        ("subscribe", {"channel": unique(), "last": -1}, "bad_parameter"),
        ("subscribe", {"channel": 7}, "bad_command"),
        ("subscribe", {}, "bad_command"),
        ("dance", {}, "bad_command"),
    ]
    async with ws.subscribe(channel) as events:
        for ref, (op, fields, code) in enumerate(refused):
            reply = await events.command(op, ref=ref, **fields)
            assert (reply.type, reply.ref, reply.code) == ("error", ref, code)
            assert reply.detail
        for text in ["", "{", "[]", "null", "[" * 20_000, b"binary"]:
            await events.socket.send(text)
            assert (await events.reply()).code in ("bad_json", "bad_command", "too_deep")
        await stack.publish(channel, ["fine"])
        assert await events.data(1) == ["fine"]


async def test_commands_respect_the_channel_limit(ws):
    channels = [unique() for _ in range(100)]
    async with ws.subscribe(*channels) as events:
        assert (await events.command("subscribe", ref=1, channel=unique())).code == "too_many_channels"
        await events.command("unsubscribe", ref=2, channel=channels[0])
        assert (await events.command("subscribe", ref=3, channel=unique())).type == "ok"


async def test_a_command_may_come_in_fragments(ws, channel):
    text = json.dumps({"op": "subscribe", "ref": "é", "channel": channel}, ensure_ascii=False).encode()
    async with ws.open() as events:
        await events.socket.send([bytes([byte]) for byte in text], text=True)
        assert await events.reply() == {"type": "ok", "ref": "é"}


async def test_pings_and_closes_are_answered(ws):
    async with ws.open() as events:
        events.socket.close_timeout = PATIENCE
        with anyio.fail_after(PATIENCE):
            await (await events.socket.ping(b"there?"))
    assert events.socket.close_code == 1000


async def test_an_oversized_message_closes_only_its_sender(stack, ws, channel):
    async with ws.subscribe(channel) as bystander, ws.subscribe(channel) as offender:
        with suppress(ConnectionClosed):
            await offender.socket.send("x" * 2**21)
        with pytest.raises(Ended) as ended:
            await offender.next()
        assert ended.value.code == 1009
        await stack.publish(channel, ["fine"])
        assert await bystander.data(1) == ["fine"]


@pytest.mark.parametrize(
    ("frame", "code"),
    [
        pytest.param(b"\x81\x02hi", 1002, id="unmasked"),
        pytest.param(b"\x83\x80\0\0\0\0", 1002, id="unknown-opcode"),
        pytest.param(b"\x80\x80\0\0\0\0", 1002, id="stray-continuation"),
        pytest.param(b"\x81\x81\0\0\0\0\xff", 1007, id="not-utf-8"),
    ],
)
async def test_a_broken_frame_closes_only_its_sender(stack, ws, channel, frame, code):
    async with ws.subscribe(channel) as bystander, ws.subscribe(channel) as offender:
        offender.socket.transport.write(frame)
        with pytest.raises(Ended) as ended:
            await offender.next()
        assert ended.value.code == code
        await stack.publish(channel, ["fine"])
        assert await bystander.data(1) == ["fine"]


def test_firefoxs_handshake_is_accepted(stack, channel):
    headers = {
        "connection": "keep-alive, Upgrade",
        "upgrade": "WebSocket",
        "sec-websocket-version": "13",
        "sec-websocket-key": "dGhlIHNhbXBsZSBub25jZQ==",
    }
    with RawHttp(stack.edge) as http:
        http.send(http.request("GET", route("ws", channel), headers))
        head = http.read_until(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 101")
        assert b"s3pPLMBiTxaQ9kYGzzhZRbK+xOo=" in head  # the example in RFC 6455
        http.read_until(b'"subscribed"')


async def test_a_plain_get_is_not_a_handshake(stack, channel):
    response = await stack.edge.request("GET", route("ws", channel))
    assert response.status_code in (400, 426)
    assert "websocket" in response.json()["detail"].lower()
