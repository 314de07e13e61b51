"""Who is posting, as an edge tells the writer. The writer believes it only with the edge key."""

from base64 import b64decode, b64encode
from contextlib import suppress
from ipaddress import IPv6Address, ip_network

import msgspec

from tailrace_shared.config.rules import UNNAMED_ONLY, Rule
from tailrace_shared.model.digests import digest
from tailrace_shared.model.problems import Problem, quoted

HEADER = b"tailrace-poster"


class Author(msgspec.Struct):
    address: str
    granted: bool = False  # a token covers the channel
    sender: str | None = None
    info: bytes | None = None  # JSON
    moderates: bool = False  # a token lets it retract anyone's message in the channel

    def header(self) -> bytes:
        return b64encode(msgspec.json.encode(self))

    def counter(self, scope: bytes) -> bytes:
        """What a rate is counted by: the sender, or the address where there is none."""
        who = (b"sender", self.sender.encode()) if self.sender else (b"address", _network(self.address))
        return digest(scope, *who)

    @classmethod
    def parse(cls, header: bytes | None) -> "Author":
        try:
            return msgspec.json.decode(b64decode(header or b"", validate=True), type=cls)
        except ValueError:
            raise not_a_post() from None


def not_a_post() -> Problem:
    return Problem("forbidden", "the edge key only lets an edge pass on a client's post")


def check_post(channel: str, rule: Rule, event: str | None) -> None:
    """What a rule asks of any client's post, whoever sends it."""
    if rule.publish == "backend":
        raise Problem("forbidden", f"only a backend may publish to {quoted(channel)}")
    check_client_event(channel, rule, event)


def check_edit(channel: str, rule: Rule, author: Author) -> None:
    """What a rule asks of a client's edit, whichever message it is of."""
    _check_author(channel, rule, author, "edit")
    if rule.publish == "token" and not author.granted:
        raise Problem("forbidden", f"editing in {quoted(channel)} needs a token that allows posting there")


def check_retraction(channel: str, rule: Rule, author: Author) -> None:
    if not author.moderates:
        _check_author(channel, rule, author, "retract")


def _check_author(channel: str, rule: Rule, author: Author, action: str) -> None:
    if action not in rule.authors_may:
        raise Problem("forbidden", f'the rule of {quoted(channel)} has no "{action}" in authors_may')
    if author.sender is None:
        raise Problem("forbidden", f"only its author may {action} a message, and the token has no sub")


def check_client_event(channel: str, rule: Rule, event: str | None) -> None:
    if rule.client_events is not None and event not in rule.client_events:
        if rule.client_events == UNNAMED_ONLY:
            detail = f"a post to {quoted(channel)} may have no event name: its rule lists no client_events"
            raise Problem("forbidden", detail)
        allowed = ", ".join(map(str, rule.client_events)) or "none"
        raise Problem(
            "forbidden", f"a post to {quoted(channel)} must have one of these event names: {allowed}"
        )


def _network(address: str) -> bytes:
    """One IPv6 customer has a whole /64 to pick addresses from."""
    with suppress(ValueError):
        parsed = IPv6Address(address)
        address = str(parsed.ipv4_mapped or ip_network((int(parsed), 64), strict=False))
    return address.encode()
