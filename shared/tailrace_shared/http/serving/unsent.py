"""Finding the clients that are behind although the kernel still takes bytes for them.

Linux adds small writes to a waiting segment of up to 64 KiB, whatever the socket's limits are.
"""

import fcntl
import socket
import sys
from contextlib import suppress

from tailrace_shared.http.stream import Sink

from .sockets import Socket

UNSENT_BYTES = 2048
_SIOCOUTQNSD = 0x894B  # asks for the bytes that have not been sent yet


def hold_if_behind(sink: Sink) -> bool:
    """If bytes wait in the kernel, make the sink full until they have left. Returns whether it did."""
    if sys.platform == "linux" and type(sink) is Socket and sink.backlog is None and not sink.ending:
        with suppress(OSError):
            if int.from_bytes(fcntl.ioctl(sink.raw, _SIOCOUTQNSD, bytes(4)), sys.byteorder) > UNSENT_BYTES:
                sink.raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, UNSENT_BYTES)
                sink.withhold(())
                sink.release((), ())
                return True
    return False
