"""WebSocket: subscribing, publishing, and the handshake."""

from websockets.frames import Opcode

from .steps import JSON, META, await_subscribers, poll, publish


def subscribing_by_socket(c):
    sockets = [c.websocket("bare", "/sub?id=framed"), c.websocket("meta", "/sub?id=framed", META)]
    for body, kind in [
        ("plain", None),
        ("typed", "text/x-whatever"),
        ("", None),
        ("text as binary", "application/octet-stream"),
        (bytes(range(256)), "application/octet-stream"),
        (b"\xff\xfe", "image/png"),
        ("é\r\n\n", "text/plain"),
    ]:
        publish(c, "framed", body, headers={"Content-Type": kind, "X-EventSource-Event": "unseen"})
        for socket in sockets:
            socket.frame()


def control_frames(c):
    socket = c.websocket("socket", "/sub?id=controlled")
    for data in "", "hey", "p" * 125:
        socket.write(data, Opcode.PING).frame()
    socket.write(b"\x03\xe8bye", Opcode.CLOSE).frames(2)
    c.websocket("empty close", "/sub?id=controlled").write(b"", Opcode.CLOSE).frames(2)


def a_subscriber_cannot_publish(c):
    socket = c.websocket("socket", "/sub?id=mute").write("unwanted")
    socket.frame()
    c.ask("nothing", "GET", "/sub/interval/mute")


def socket_pings(c):
    answering = c.websocket("answering", "/sub/ping/beating")
    for _ in range(2):
        answering.write(answering.frame().data, Opcode.PONG)
    c.websocket("silent", "/sub/ping/beating").frames(2)


def publishing_by_socket(c):
    socket = c.websocket("publisher", "/pub?id=sent")
    socket.write("one").frame()
    socket.write(b"\x00two").frame()
    socket.write("").frame()
    c.websocket("json", "/pub?id=sent", JSON).write("five").frame()
    c.websocket("meta", "/pub?id=sent", META).write("id: 1:0\n\nsix").frame()
    socket.write("alive", Opcode.PING).frame()
    poll(c, "poll", "/sub?id=sent", 5)


def a_message_in_fragments(c):
    c.websocket(None, "/pub?id=pieces").write("in ", fin=False).write("pieces", Opcode.CONT).frame()
    c.ask("poll", "GET", "/sub?id=pieces")


def both_ways(c):
    bare, meta = c.websocket("bare", "/both/echo"), c.websocket("meta", "/both/echo", META)
    bare.write("PING").frame()
    bare.write("one").write(b"\xfftwo").write("three").frames(3)
    meta.frames(3)
    meta.write("four").frame()
    bare.frame()
    await_subscribers(c, "echo", 2)
    c.ask("info", "GET", "/pub?id=echo")


def text_that_is_not_utf8(c):
    c.websocket("socket", "/both/garbled").write(b"\xff", Opcode.TEXT).frame()


def handshakes(c):
    deflate = "permessage-deflate; client_max_window_bits"
    for name, headers in {
        "mixed case": {"Upgrade": "Websocket", "Connection": "keep-alive, Upgrade"},
        "no version": {"Sec-WebSocket-Version": None},
        "version 14": {"Sec-WebSocket-Version": "14"},
        "version banana": {"Sec-WebSocket-Version": "banana"},
        "no key": {"Sec-WebSocket-Key": None},
        "long key": {"Sec-WebSocket-Key": "q" * 120},
        "spaced key": {"Sec-WebSocket-Key": " space check   "},
        "meta first": {"Sec-WebSocket-Protocol": "ws+meta.nchan, chat"},
        "meta second": {"Sec-WebSocket-Protocol": "chat, ws+meta.nchan"},
        "other protocol": {"Sec-WebSocket-Protocol": "chat"},
        "deflate": {"Sec-WebSocket-Extensions": deflate},
        "deflate window": {"Sec-WebSocket-Extensions": f"{deflate}=6"},
    }.items():
        c.websocket(name, "/sub?id=shaken", headers)
