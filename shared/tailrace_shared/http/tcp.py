"""How both lanes end a TCP connection, and learn that a client has left."""

import socket
import struct
from contextlib import suppress

# Closing with unread input resets the connection, which can destroy our last answer on its way.
# So we read on for this long first.
LINGER_SECONDS = 2

# A client that has left looks like one that has only finished sending, until something is sent to it.
# So the first bytes of a slow answer go ahead as a probe, and a client that has left replies with a reset.
PROBE = b"HTTP/1.1 "
PROBE_SECONDS = 0.25  # before the probe, and between checks for the reset

Accepted = list[tuple[socket.SocketType, str]]  # new connections, each with its peer's address


def was_reset(raw: socket.SocketType) -> bool:
    return raw.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) != 0


def discard_unsent(raw: socket.SocketType) -> None:
    """Make closing reset the connection. The kernel would otherwise go on holding what waits for the peer."""
    with suppress(OSError, ValueError):  # uvloop raises the second for a transport that has closed
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
