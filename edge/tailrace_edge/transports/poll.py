"""Long polling: a session that ends with its first events."""

import asyncio
from collections.abc import Sequence

from tailrace_shared import cursors
from tailrace_shared.events import Event, Page
from tailrace_shared.positions import EVERYTHING, Last
from tailrace_shared.problems import Problem
from tailrace_shared.serving.frames import Closing
from tailrace_shared.serving.http import Pending, Response, refusal

from .. import wires
from ..access import Credential
from ..hub import tally
from ..hub.feed import Subscriber
from ..hub.hub import Want
from ..roster import Roster
from ..session import CLOSE_REASONS, NO_LOG, Session, greeting, position_of

DEFAULT_SECONDS = 25
MOST_SECONDS = 300


class Poll(Session):
    __slots__ = ("_all", "_newcomers", "_seconds", "_timer", "answer")

    transport = "poll"

    def __init__(self, roster: Roster, wants: Sequence[Want], credential: Credential, seconds: float) -> None:
        super().__init__(roster, credential)
        self.answer = Pending(self.closed)
        self._seconds = seconds
        self._timer: asyncio.TimerHandle | None = None
        self._all: tuple[Subscriber, ...] = ()
        # A channel that the cursor does not cover gets `subscribed` at once, so the client has a position.
        self._newcomers = [
            name for name, _, start in wants if isinstance(start, Last) and start != EVERYTHING
        ]
        self.begin(wants)

    def opened(self, pages: dict[Subscriber, Page]) -> None:
        self._all = self.subscribers
        pieces = []
        for subscriber, page in pages.items():
            if subscriber.feed.channel in self._newcomers:
                pieces.append(wires.listed(greeting(subscriber, page)))
        for subscriber, page in pages.items():
            subscriber.position = page.end
            pieces.append(page.encoded(wires.listed))
            tally.delivered(page, 1)
        if any(pieces) or not self._seconds:
            self._respond(b"".join(pieces))
            return
        self._timer = asyncio.get_running_loop().call_later(self._seconds, self._respond)
        self.watch_expiry()
        for subscriber, page in pages.items():
            self.roster.hub.start(subscriber, Page(page.end))

    def deliver(self, subscriber: Subscriber, page: Page) -> None:
        subscriber.position = page.end
        if events := page.encoded(wires.listed):
            self._respond(events)

    def ping(self) -> None:
        """Its timeout is its heartbeat."""

    def revoked(self, ended: dict[Subscriber, Event]) -> None:
        self._respond(b"".join(map(wires.listed, ended.values())), "token")

    def turn_away(self, code: Closing, reason: str) -> None:
        self.closed(CLOSE_REASONS[code])
        self.answer.resolve(refusal(Problem("unavailable" if reason == NO_LOG else "busy", reason)))

    def dismiss(self, code: Closing, reason: str) -> None:
        if self._all:
            self._respond(reason=CLOSE_REASONS[code])
        else:
            self.turn_away(code, reason)

    def closed(self, reason: str = "client") -> None:
        super().closed(reason)
        self._all = ()
        if self._timer is not None:
            self._timer.cancel()

    def _respond(self, events: bytes = b"", reason: str = "finished") -> None:
        if not self._all:
            return
        if len(self._all) == 1:
            cursor = bytes(position_of(self._all[0]))
        else:
            cursor = cursors.join(
                cursors.part(cursors.tag(s.feed.channel), position_of(s)) for s in self._all
            )
        self.closed(reason)
        self.answer.resolve(Response(200, b'{"events":[%b],"cursor":"%b"}' % (events[:-1], cursor)))
