"""Loopback ports for the dev stack: checking that they are free, and whether something answers on one."""

import errno
import socket
from collections.abc import Sequence
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPException

from tailrace_shared.model.problems import SetupError

HOST = "127.0.0.1"


def address(port: int) -> str:
    return f"http://{HOST}:{port}"


def claim(wanted: Sequence[tuple[str, int]]) -> list[int]:
    """The ports asked for by (flag, port) pairs, with a free one for each 0. Fails on a busy one.

    The servers use SO_REUSEPORT, so without this check they could share a port with another stack.
    """
    fixed = [port for _, port in wanted if port]
    ports = [0] * len(wanted)
    with ExitStack() as held:
        # Fixed ports first, so that a 0 cannot take one of them.
        for index, (flag, port) in sorted(enumerate(wanted), key=lambda pair: pair[1][1] == 0):
            if fixed.count(port) > 1:
                raise SetupError(f"Port {port} is asked for twice. Choose another with {flag}.")
            try:
                ports[index] = held.enter_context(socket.create_server((HOST, port))).getsockname()[1]
            except OSError as error:
                why = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used: {error.strerror}"
                raise SetupError(
                    f"Port {port} {why}. Choose another with {flag} PORT, or any free one with {flag} 0."
                ) from error
    return ports


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((HOST, port)) == 0


def answers_ready(port: int) -> bool:
    try:
        with closing(HTTPConnection(HOST, port, timeout=1)) as connection:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
