"""What the locations of both protocols have in common."""

import re
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network
from typing import ClassVar

from msgspec import Struct

from tailrace_shared.config import values
from tailrace_shared.config.limits import MOST_MESSAGE_BYTES
from tailrace_shared.config.tables import Readers

from .templates import Template, Variable, template, variable

CHANNEL = Variable("channel")

Addresses = Sequence[IPv4Address | IPv6Address | None]  # all that may be one client's; None is unreadable


def _path(value: object) -> re.Pattern[str]:
    """An exact path, unless it ends in `{channel}` or `*`, which stand for the rest."""
    path = values.text(value)
    start = path.removesuffix("*") if path.endswith("*") else path.removesuffix("{channel}")
    if not start.startswith("/") or re.search(r"[{}*]", start):
        raise ValueError("it must start with /, and may end in {channel} or *; for more, use path_regex")
    return re.compile(rf"\A{re.escape(start)}" + (r"\Z" if start == path else "(?P<channel>.*)"), re.DOTALL)


def _regex(value: object) -> re.Pattern[str]:
    try:
        return re.compile(values.text(value), re.ASCII)
    except re.error as error:
        raise ValueError(f"it is not a regular expression: {error}") from None


def _conditions(value: object) -> tuple[tuple[Variable, str], ...]:
    if not isinstance(value, dict) or not all(isinstance(each, str) for each in value.values()):
        raise ValueError('it must be a table of variables and their values, such as {"arg.mode" = "live"}')
    return tuple((variable(name.strip()), text) for name, text in value.items())


class Location(Struct, frozen=True, kw_only=True, eq=False):
    """Each protocol's subclass adds its own keys, named after the module's directives."""

    protocol: ClassVar[str]
    READERS: ClassVar[Readers] = {
        "role": values.one_of("subscriber", "publisher", "pubsub"),
        "path": _path,
        "path_regex": _regex,
        "host": values.list_of(lambda name: values.text(name).strip().lower()),
        "when": _conditions,
        "channel": values.list_of(template),
        "allow": values.list_of(lambda network: ip_network(values.text(network).strip(), strict=False)),
        "client_max_body_size": values.size,
    }

    role: str
    path: re.Pattern[str]  # from `path` or `path_regex`
    host: tuple[str, ...] = ()  # patterns for the Host header; none is any host
    when: tuple[tuple[Variable, str], ...] = ()  # a request matches only if its variables have these values
    channel: tuple[Template, ...] = ((CHANNEL,),)
    # On a writer these callers need no API key. On an edge only they are served, unless this is None.
    allow: tuple[IPv4Network | IPv6Network, ...] | None = None
    client_max_body_size: int = MOST_MESSAGE_BYTES  # of a publisher's request; the other limits apply too

    def covers(self, addresses: Addresses) -> bool:
        """Whether `allow` holds them all. A client with no known address is never covered."""
        return bool(addresses) and all(
            address is not None and any(address in network for network in self.allow or ())
            for address in addresses
        )

    @property
    def on_edge(self) -> bool:
        return self.role in ("subscriber", "pubsub")
