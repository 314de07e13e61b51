"""Reading a page of history, one message, or counts, as calls."""

from dataclasses import dataclass

import msgspec

from tailrace.client.calls import Answer, Call, Servers, channel_names
from tailrace.client.events import Gap, Message, read_as

LARGEST_PAGE = 1000  # messages: the most that a server gives at once
_COUNTED_AT_ONCE = 100  # channels: likewise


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


class _Counts(msgspec.Struct):
    counts: dict[str, int]


def history(
    servers: Servers, channel: str, *, limit: int = 50, before: str | None = None, after: str | None = None
) -> Call[Page]:
    """One page of messages: the newest, or those just before or after an ID."""
    query = [("channel", channel), ("limit", str(limit)), ("before", before), ("after", after)]
    return Call(servers.either.request("GET", "history", query), _read_page)


def message(servers: Servers, channel: str, id: str) -> Call[Message]:
    """One message, with its newest body. If it is gone, `Refused` has the code `not_found`."""

    def read(answer: Answer) -> Message:
        [found] = _read_page(answer).messages
        if found.id != id.strip():  # an earlier release ignores `id`, and gives the newest page
            raise ValueError("another message")
        return found

    return Call(servers.either.request("GET", "history", [("channel", channel), ("id", id)]), read)


def counts(servers: Servers, *channels: str) -> Call[dict[str, int]]:
    """How many messages each channel has. It takes one request for each 100 channels."""
    names = channel_names("counts", channels)
    found: dict[str, int] = {}

    def starting_at(start: int) -> Call[dict[str, int]]:
        end = start + _COUNTED_AT_ONCE

        def read(answer: Answer) -> dict[str, int] | Call[dict[str, int]]:
            found.update(msgspec.json.decode(answer.body, type=_Counts).counts)
            return starting_at(end) if end < len(names) else found

        return Call(servers.either.request("GET", "counts", [("channel", n) for n in names[start:end]]), read)

    return starting_at(0)


def events_of(page: Page) -> list[Message | Gap]:
    return [page.gap, *page.messages] if page.gap else [*page.messages]


def _read_page(answer: Answer) -> Page:
    page = msgspec.json.decode(answer.body, type=_Page)
    gap = None if bytes(page.gap) == b"null" else read_as(Gap, page.gap)
    return Page([read_as(Message, raw) for raw in page.messages], page.cursor, page.more, gap)
