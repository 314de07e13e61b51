"""`StreamSession.deliver` for a crowd: the same page to many sockets, with no Python call for each."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from tailrace_edge.hub.feed import Subscriber
from tailrace_edge.protocols.v1.sse import EventStream
from tailrace_edge.protocols.v1.websocket import WebSocket
from tailrace_shared.http.broadcast import write_all
from tailrace_shared.http.fast.sockets import Socket
from tailrace_shared.model.events import Event, Page
from tailrace_shared.model.positions import Position

# Exactly these, since a subclass may deliver in its own way.
_PLAIN = frozenset({WebSocket, EventStream})


def broadcast(subscribers: list[Subscriber], position: Position, page: Page) -> list[Subscriber]:
    """Deliver to the fast lane's plain sessions that are at `position` and have room. Returns the others."""
    crowds: defaultdict[Callable[[Event], bytes], list[Any]] = defaultdict(list)
    others, end = [], page.end
    for each in subscribers:
        session: Any = each.client  # its type is checked below, in a way that mypy cannot follow
        if (
            each.position is position
            and each.live
            and type(session) in _PLAIN
            and not session.full
            and type(session.sink) is Socket
        ):
            crowds[session.page_wire].append(each)
        else:
            others.append(each)
    for wire, crowd in crowds.items():
        sockets, full = [each.client.sink for each in crowd], None
        for data in page.encoded(wire):
            full = write_all(sockets, data)
        now = crowd[0].client.sessions.now
        for each in crowd:
            each.position = end
            if full is not None:  # a retracted message's step is silent
                session = each.client
                session.spoke_at, session.full = now, session.sink in full
    return others
