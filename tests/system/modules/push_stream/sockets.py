"""The WebSocket's handshake and frames, and publishing through it."""

from websockets.frames import Opcode

from .calls import LAST, publish, read_all, read_to


def _write_alone(client, socket, *frame, **options):
    """The module reads only the first of the frames that arrive together, so let it take this one."""
    socket.write(*frame, **options)
    client.ask(None, "OPTIONS", "/sub/w0")


def handshakes(client):
    for header in ("Connection", "Upgrade", "Sec-WebSocket-Key", "Sec-WebSocket-Version"):
        client.websocket(f"no {header}", "/ws/w1", {header: None})
    for version in (7, 8):
        client.websocket(f"version {version}", "/ws/w1", {"Sec-WebSocket-Version": version})
    client.ask("a post where frames publish", "POST", "/chat/w1", None, "text")
    offers = {"Sec-WebSocket-Protocol": "chat", "Sec-WebSocket-Extensions": "permessage-deflate"}
    client.websocket("offers", "/ws/w1", offers)


def chatting(client):
    socket = client.websocket("sender", "/chat/w2")
    stream = client.stream("stream", "/sub/w2")
    socket.write("hello").frame()
    _write_alone(client, socket, "in ", fin=False)
    socket.write("pieces", Opcode.CONT).frame()
    _write_alone(client, socket, "")
    socket.write("żółć 日本").frame()
    read_to(socket.write(LAST))
    read_to(stream)
    client.ask("stored", "GET", "/poll/w2.b5")


def chatting_on_two_channels(client):
    socket = client.websocket(None, "/chat/w4/w3").write("to both")
    client.note("echoes", sorted(bytes(frame.data) for frame in socket.frames(2)))
    client.ask("stored", "GET", "/poll/w3.b5/w4.b5")


def control_frames(client):
    socket = client.websocket("listener", "/ws/w5")
    _write_alone(client, socket, "may not publish")
    _write_alone(client, socket, b"", Opcode.PONG)
    socket.write(b"", Opcode.PING).frame()
    socket.write(b"echo", Opcode.PING).frame()
    publish(client, "w5", LAST)
    read_to(socket)
    read_all(socket.write(b"\x03\xe8", Opcode.CLOSE))


def unwelcome_frames(client):
    read_all(client.websocket("binary", "/chat/w6").write(b"bytes"))
    read_all(client.websocket("not UTF-8", "/chat/w6").write(b"\xa3\xd9", Opcode.TEXT))
    client.ask("nothing is stored", "GET", "/poll/w6.b5")


SCRIPTS = (handshakes, chatting, chatting_on_two_channels, control_frames, unwelcome_frames)
