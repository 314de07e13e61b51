"""Tells a client that has only finished sending from one that has left, for both lanes.

TCP shows the two alike until something is sent. So when an answer is slow to come, the bytes that every
answer starts with go ahead of it, and the system of a client that has left replies with a reset.
"""

import socket

PROBE = b"HTTP/1.1 "
PROBE_SECONDS = 0.25  # before the probe, and between looks for the reset


def was_reset(raw: socket.SocketType) -> bool:
    return raw.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) != 0
