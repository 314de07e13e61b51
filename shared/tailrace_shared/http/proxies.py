"""A client's address. Anyone can send X-Forwarded-For, so it counts only from the operator's proxies."""

from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import structlog

from tailrace_shared.http.request import Request
from tailrace_shared.model.problems import SetupError

logger = structlog.get_logger()


class Proxies:
    def __init__(self, trusted: Iterable[str] = ()) -> None:
        self._suspected: set[str] = set()  # recent peers whose X-Forwarded-For was ignored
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
        # Each proxy appends its peer's address. What precedes the trusted proxies' hops may be forged.
        for hop in reversed(forwarded.decode("latin-1").split(",")):
            peer, earlier = _parse(client), _parse(hop.strip()[:64])
            if peer is None or earlier is None or not any(peer in network for network in self._trusted):
                break
            client = str(earlier)
        if client is request.peer:
            if len(self._suspected) > 256:
                self._suspected.clear()
            self._suspected.add(client)
        return client

    def counted(self, address: str) -> None:
        """Call when a post counts against `address`, to warn the operator if that looks like a proxy."""
        if address in self._suspected:
            logger.warning(
                "anonymous posters behind this address share one rate_limit; "
                "if it is your proxy, name it with --trusted-proxy",
                address=address,
                every=600,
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
