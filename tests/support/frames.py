"""WebSocket frames as a client sends them, for property tests."""

from hypothesis import strategies as st
from websockets.frames import Opcode

from tailrace_shared.http.websocket.frames import frame

from .seeded import CUTS, damaged, pieces


def client_frame(opcode, payload, fin=True):
    """With a fixed mask, so that an example is the same every time."""
    head = frame(payload, 0x80 * fin | opcode).removesuffix(payload)
    body = bytes(byte ^ b"mask"[at % 4] for at, byte in enumerate(payload))
    return bytes([head[0], head[1] | 0x80]) + head[2:] + b"mask" + body


@st.composite
def messages(draw):
    """A message, and its bytes: in fragments, perhaps with pings between them."""
    payload = draw(st.text(max_size=20)).encode() + b" " * draw(st.sampled_from([0, 125, 126, 220]))
    opcode, parts = draw(st.sampled_from([Opcode.TEXT, Opcode.BINARY])), pieces(payload, draw(CUTS)) or [b""]
    frames = [client_frame(Opcode.CONT if n else opcode, p, n == len(parts) - 1) for n, p in enumerate(parts)]
    return (opcode, payload), draw(st.sampled_from([b"", client_frame(Opcode.PING, b"hi")])).join(frames)


STREAMS = damaged(
    st.lists(messages(), max_size=4).map(lambda sent: b"".join(data for _, data in sent)),
    st.binary(max_size=3),
)
