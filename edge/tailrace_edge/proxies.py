"""A client's address. Anyone can send X-Forwarded-For, so it counts only from the operator's proxies."""

from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from tailrace_shared.problems import SetupError
from tailrace_shared.serving.http import Request


class Proxies:
    def __init__(self, trusted: Iterable[str] = ()) -> None:
        try:
            self._trusted = [ip_network(text, strict=False) for text in trusted]
        except ValueError as error:
            raise SetupError(
                f"--trusted-proxy must be an address, or a range such as 10.0.0.0/8: {error}"
            ) from None

    def client(self, request: Request) -> str:
        if not self._trusted:
            return request.peer
        client = request.peer
        # Each proxy adds its own peer at the end. Before the last that we trust, it is the client's word.
        for hop in reversed(request.headers.get(b"x-forwarded-for", b"").decode("latin-1").split(",")):
            peer, earlier = _parse(client), _parse(hop.strip()[:64])
            if peer is None or earlier is None or not any(peer in network for network in self._trusted):
                break
            client = str(earlier)
        return client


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
