"""How both lanes end a TCP connection, and learn that a client has left."""

import socket
import struct
from contextlib import suppress

# Closing with unread input resets the connection, which can destroy our last answer on its way.
# So we read on for this long first.
LINGER_SECONDS = 2

Accepted = list[tuple[socket.SocketType, str]]  # new connections, each with its peer's address


def was_reset(raw: socket.SocketType) -> bool:
    return raw.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) != 0


def discard_unsent(raw: socket.SocketType) -> None:
    """Make closing reset the connection. The kernel would otherwise go on holding what waits for the peer."""
    with suppress(OSError, ValueError):  # uvloop raises the second for a transport that has closed
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
