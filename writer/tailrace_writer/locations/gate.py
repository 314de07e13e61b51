"""Who may use one of the writer's locations: a holder of the API key, or a program in `allow`."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from tailrace_shared.config.locations.location import Location
from tailrace_shared.config.secrets import is_among
from tailrace_shared.config.settings import Secrets
from tailrace_shared.http.locations import Located
from tailrace_shared.http.proxies import Address, Proxies
from tailrace_shared.http.request import Request
from tailrace_shared.model.problems import Problem


class Ticket(Struct, frozen=True):
    """What a caller showed, kept for as long as its WebSocket is open."""

    location: Location
    key: bytes | None
    addresses: Sequence[Address]  # none if `allow` could never cover the caller

    @classmethod
    def of(cls, located: Located[Any], proxies: Proxies) -> "Ticket":
        request = located.request
        return cls(
            located.location, request.bearer(), () if _is_from_page(request) else proxies.vouched(request)
        )

    def is_good_at(self, location: Location, secrets: Secrets) -> bool:
        return is_among(self.key or b"", secrets.api_keys) or location.covers(self.addresses)


def admit(located: Located[Any], secrets: Secrets, proxies: Proxies) -> None:
    request = located.request
    if (key := request.bearer()) is not None and is_among(key, secrets.api_keys):
        del request.headers[b"authorization"]  # the other headers may be passed to the application
    elif (reason := _why_not(located, proxies)) is not None:
        need = "send the header Authorization: Bearer <API key>" if key is None else "the API key is wrong"
        raise Problem("unauthorized", f"{need}; {reason}")


def _why_not(located: Located[Any], proxies: Proxies) -> str | None:
    if not located.location.allow:
        return "this location has no allow"
    if _is_from_page(located.request):
        return "allow does not cover a request from a web page"
    if not (addresses := proxies.vouched(located.request)):
        return "allow covers a forwarded request only if a --trusted-proxy gives its client's address"
    for address in addresses:
        if not located.location.covers([address]):
            return f"this location's allow does not cover {address}"
    return None


def _is_from_page(request: Request) -> bool:
    """Any site's page can use a browser on an allowed machine, and not every such request has an Origin.

    Sec-Fetch-Site is "none" for the address bar. Node's fetch sends Sec-Fetch-Mode, so that tells nothing.
    Old browsers send neither header with a form. A program that poses as a browser has no Referer.
    """
    headers = request.headers
    return (
        b"origin" in headers
        or b"sec-websocket-origin" in headers
        or headers.get(b"sec-fetch-site", b"none") != b"none"
        or (b"referer" in headers and headers.get(b"user-agent", b"").startswith((b"Mozilla/", b"Opera/")))
    )
