"""The history route, which the edge and the writer both serve."""

from . import jsontext
from .chain import follow
from .cursors import start_in
from .events import Event
from .limits import Limits
from .log.reading import PAGE_ENTRIES, read_back, read_one
from .log.store import Store
from .positions import EVERYTHING, Position, Start, parse_position
from .problems import Problem
from .rules import Rule
from .serving.http import Request, Response

DEFAULT_LIMIT = 50


async def history(store: Store, limits: Limits, request: Request, channel: str, rule: Rule) -> Response:
    # Clients may always ask for the usual most. Where the operator allows less, they get a shorter page.
    asked = request.number("limit", 1, max(limits.history_messages, Limits().history_messages))
    limit = min(asked or DEFAULT_LIMIT, limits.history_messages)
    after, before = request.parameter("after"), request.parameter("before")
    if after and before:
        raise Problem("bad_parameter", "give before or after, not both")
    if after:
        if (start := start_in(after, channel)) is None:
            raise Problem("bad_cursor", "the cursor holds no position in this channel")
        return await _forward(store, channel, rule, start, limit, limits.history_bytes)
    end = None if not before else Position(0, 0) if before == "0" else parse_position(before)
    stretch = await read_back(store, channel.encode(), rule, end, limit, limits.history_bytes)
    page = follow(jsontext.encode(channel), EVERYTHING, stretch, rule.keep_for)
    steps = page.events if stretch.entries else ()
    messages = [event for event in steps if event.type == b"message"]
    return _respond(messages, steps[-1].id if steps else page.start, stretch.older)


async def _forward(store: Store, channel: str, rule: Rule, at: Start, limit: int, size: int) -> Response:
    name = jsontext.encode(channel)
    messages: list[Event] = []
    gap = None
    while True:
        stretch = await read_one(store, channel.encode(), rule, at, min(limit + 1, PAGE_ENTRIES))
        page = follow(name, at, stretch, rule.keep_for)
        at = page.start
        for event in page.events:
            if event.type == b"gap":
                if messages or gap:
                    return _respond(messages, at, True, gap)  # a gap stands only at the start of a page
                gap = event
            elif event.type == b"message":
                if len(messages) == limit or size <= 0:
                    return _respond(messages, at, True, gap)
                messages.append(event)
                size -= len(event.json)
            at = event.id
        if at == stretch.head or not page.events:
            return _respond(messages, at, False, gap)


def _respond(messages: list[Event], cursor: Position, more: bool, gap: Event | None = None) -> Response:
    return Response(
        200,
        b'{"messages":[%b],"cursor":"%b","more":%b%b}'
        % (
            b",".join([message.json for message in messages]),
            bytes(cursor),
            b"true" if more else b"false",
            b',"gap":' + gap.json if gap else b"",
        ),
    )
