"""A client's address. Anyone can send X-Forwarded-For, so it counts only from the operator's proxies."""

import time
from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import structlog

from tailrace_shared.http.request import Request
from tailrace_shared.model.problems import SetupError

logger = structlog.get_logger()

WARN_SECONDS = 600


class Proxies:
    def __init__(self, trusted: Iterable[str] = ()) -> None:
        self._unbelieved: set[str] = set()  # some of the peers that have spoken for another address
        self._warned_at = -float("inf")
        try:
            self._trusted = [ip_network(text, strict=False) for text in trusted]
        except ValueError as error:
            raise SetupError(
                f"--trusted-proxy must be an address, or a range such as 10.0.0.0/8: {error}"
            ) from None

    def client(self, request: Request) -> str:
        client, forwarded = request.peer, request.headers.get(b"x-forwarded-for")
        if not forwarded:
            return client
        # Each proxy adds its own peer at the end. Before the last that we trust, it is the client's word.
        for hop in reversed(forwarded.decode("latin-1").split(",")):
            peer, earlier = _parse(client), _parse(hop.strip()[:64])
            if peer is None or earlier is None or not any(peer in network for network in self._trusted):
                break
            client = str(earlier)
        if client is request.peer:
            if len(self._unbelieved) > 256:
                self._unbelieved.clear()
            self._unbelieved.add(client)
        return client

    def counted(self, address: str) -> None:
        """A post is counted against `address`. If that looks like a proxy's, the operator must know."""
        if address in self._unbelieved and time.monotonic() - self._warned_at > WARN_SECONDS:
            self._warned_at = time.monotonic()
            logger.warning(
                "anonymous posters behind this address share one rate_limit; "
                "if it is your proxy, name it with --trusted-proxy",
                address=address,
            )


@lru_cache(maxsize=1024)
def _parse(text: str) -> IPv4Address | IPv6Address | None:
    if text.startswith("["):  # some proxies add the port
        text = text[1:].partition("]")[0]
    elif text.count(":") == 1:
        text = text.partition(":")[0]
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address
