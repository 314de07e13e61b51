"""A client's address. Anyone can send X-Forwarded-For, so it counts only from the operator's proxies."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import structlog

from tailrace_shared.http.request import Request
from tailrace_shared.model.problems import SetupError

logger = structlog.get_logger()

Address = IPv4Address | IPv6Address
# Each header that shows that a proxy has passed a request on. The first three are read for its client.
_CLIENT_HEADERS = (b"x-forwarded-for", b"x-real-ip", b"forwarded")
_FORWARDING = frozenset(
    (
        *_CLIENT_HEADERS,
        *(b"via", b"x-forwarded", b"forwarded-for", b"x-original-forwarded-for", b"x-original-for"),
        *(b"x-forwarded-host", b"x-forwarded-proto", b"x-forwarded-port", b"x-forwarded-server"),
        *(b"x-forwarded-scheme", b"x-forwarded-ssl", b"x-forwarded-prefix", b"x-forwarded-by"),
        *(b"client-ip", b"x-client-ip", b"x-cluster-client-ip", b"true-client-ip", b"cf-connecting-ip"),
        *(b"fastly-client-ip", b"fly-client-ip", b"x-azure-clientip", b"x-envoy-external-address"),
    )
)
_FOR = re.compile(r'(?:\A|;)\s*for="?([^";]*)', re.IGNORECASE)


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
            if peer is None or earlier is None or not self._trusts(peer):
                break
            client = str(earlier)
        if client is request.peer:
            if len(self._suspected) > 256:
                self._suspected.clear()
            self._suspected.add(client)
        return client

    def claimed(self, request: Request) -> Sequence[Address | None]:
        """The client, and whom X-Forwarded-For names, so that an untrusted proxy lends nobody its address."""
        client, forwarded = _parse(self.client(request)), request.headers.get(b"x-forwarded-for")
        return [client, self._named_by(b"x-forwarded-for", forwarded)] if forwarded else [client]

    def vouched(self, request: Request) -> Sequence[Address]:
        """For access: every address that may be the client's, or none if the client cannot be known.

        A proxy sets one header and passes the others on as the client wrote them, so each of them counts.
        """
        headers, peer = request.headers, _parse(request.peer)
        if peer is None or _FORWARDING.isdisjoint(headers):
            return [] if peer is None else [peer]
        if not self._trusts(peer):
            return []
        named = [self._named_by(name, headers[name]) for name in _CLIENT_HEADERS if name in headers]
        if len(known := [each for each in named if each is not None]) < len(named):
            return []
        return [each for each in known if not self._trusts(each)] or known

    def _named_by(self, name: bytes, value: bytes) -> Address | None:
        """The last hop that is no trusted proxy."""
        address = None
        for hop in reversed(value.decode("latin-1").split(",")):
            if name == b"forwarded":
                hop = found[1] if (found := _FOR.search(hop)) else ""
            if (address := _parse(hop.strip()[:64])) is None or not self._trusts(address):
                break
        return address

    def _trusts(self, address: Address) -> bool:
        return any(address in network for network in self._trusted)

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
def _parse(text: str) -> Address | None:
    if text.startswith("["):  # some proxies add the port
        text = text[1:].partition("]")[0]
    elif text.count(":") == 1:
        text = text.partition(":")[0]
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address
