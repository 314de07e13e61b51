"""Reading a page of history, as a call."""

from dataclasses import dataclass
from typing import TypeVar

import msgspec

from tailrace.client.calls import Answer, Call, Servers
from tailrace.client.events import Event, Gap, Message, read_event

LARGEST_PAGE = 1000  # messages: the most that a server gives at once

E = TypeVar("E", bound=Event)


@dataclass(frozen=True, slots=True)
class Page:
    """Messages, oldest first. Subscribing after `cursor` neither misses nor repeats one.

    `more` says that there are others in the direction asked for. `gap` is set if messages were lost between
    `after` and this page, or in it.
    """

    messages: list[Message]
    cursor: str
    more: bool
    gap: Gap | None = None


class _Page(msgspec.Struct):
    messages: list[msgspec.Raw]
    cursor: str
    more: bool = False
    gap: msgspec.Raw = msgspec.Raw(b"null")


def history(
    servers: Servers, channel: str, *, limit: int = 50, before: str | None = None, after: str | None = None
) -> Call[Page]:
    """One page of messages: the newest, or those just before or after an ID."""
    query = [("channel", channel), ("limit", str(limit)), ("before", before), ("after", after)]
    return Call(servers.either.request("GET", "history", query), _read_page)


def events_of(page: Page) -> list[Message | Gap]:
    return [page.gap, *page.messages] if page.gap else [*page.messages]


def _read_page(answer: Answer) -> Page:
    page = msgspec.json.decode(answer.body, type=_Page)
    gap = None if bytes(page.gap) == b"null" else _read(Gap, page.gap)
    return Page([_read(Message, raw) for raw in page.messages], page.cursor, page.more, gap)


def _read(kind: type[E], raw: msgspec.Raw) -> E:
    event = read_event(bytes(raw).decode())
    if not isinstance(event, kind):
        raise ValueError(f"not a {kind.__name__}")
    return event
