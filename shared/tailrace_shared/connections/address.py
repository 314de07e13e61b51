"""Where Redis is, and how to open a socket to one of its nodes."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable
from typing import Literal, TypeVar

from msgspec import Struct

from .errors import Unavailable

T = TypeVar("T")
Node = tuple[str, int]  # port 0 makes the host a Unix socket's path
Login = tuple[str, str] | None  # user and password

_CONNECT_SECONDS = 2
_OTHER_NAME = (62, 64)  # OpenSSL's codes for a certificate that names another host, or another IP address


class RedisAddress(Struct):
    """A reload replaces the logins, so read them for each connection."""

    kind: Literal["single", "sentinel", "cluster"]
    nodes: tuple[Node, ...]
    service: str = ""
    database: int = 0
    login: Login = None
    sentinel_login: Login = None
    tls: ssl.SSLContext | None = None

    def __repr__(self) -> str:
        return f"RedisAddress({self.kind!r}, {self.nodes})"  # without the passwords

    async def connect(
        self, node: Node, tcp: Callable[..., Awaitable[T]], unix: Callable[[str], Awaitable[T]]
    ) -> T:
        """`tcp` and `unix` are asyncio's functions for the kind of connection that the caller wants."""
        host, port = node
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                if not port:
                    return await unix(host)
                return await (self._connect_securely(node, tcp) if self.tls else tcp(host, port))
        except OSError as error:
            raise Unavailable(f"cannot connect to {describe(node)}: {str(error) or 'timed out'}") from None

    async def _connect_securely(self, node: Node, tcp: Callable[..., Awaitable[T]]) -> T:
        """A managed cluster announces bare addresses, while its certificate has only the name in the URL."""
        others = () if node in self.nodes else self.nodes
        mismatches = []
        for name in dict.fromkeys(host for host, _ in (node, *others)):
            try:
                return await tcp(*node, ssl=self.tls, server_hostname=name)
            except ssl.SSLCertVerificationError as error:
                if error.verify_code not in _OTHER_NAME:
                    raise
                mismatches.append(error)
        raise mismatches[0]


def describe(node: Node) -> str:
    return f"{node[0]}:{node[1]}" if node[1] else node[0]
