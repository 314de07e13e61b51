"""A request that is kept for as long as its stream lasts, because the application is to hear more of it."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from tailrace_edge.posts.forwarder import Forwarder
from tailrace_edge.sessions.session import Session
from tailrace_shared.config.locations.nchan import Headers, NchanLocation
from tailrace_shared.config.locations.templates import Template
from tailrace_shared.http.budget import BUDGET
from tailrace_shared.http.locations import Located
from tailrace_shared.http.nchan import application
from tailrace_shared.model.problems import Problem

_HEADER_BYTES = 128  # what a parsed header takes beside its text


class Visit:
    __slots__ = ("_announced", "_forwarder", "_session", "located")

    def __init__(self, located: Located[NchanLocation], forwarder: Forwarder) -> None:
        self.located = located
        self._forwarder = forwarder
        self._session: Session | None = None
        self._announced: asyncio.Event | None = None  # set once `subscribe_url` has answered

    def hold(self, session: Session) -> None:
        request, self._session = self.located.request, session
        size = sum([_HEADER_BYTES + len(name) + len(value) for name, value in request.headers.items()])
        BUDGET.hold(self, size + 3 * len(request.target), excused=True)

    def evict(self) -> None:
        if self._session is not None:
            self._session.evict()

    def subscribed(self) -> None:
        self._announced = asyncio.Event()
        self._forwarder.start(self._announce(self._announced))

    def left(self, id: bytes) -> None:
        BUDGET.release(self)
        self._session = None
        if self._announced is not None:
            self.located = replace(self.located, own={**self.located.own, "nchan_message_id": id.decode()})
            self._forwarder.start(self._take_leave(self._announced))

    async def _announce(self, announced: asyncio.Event) -> None:
        try:
            await self._tell(self.located.location.subscribe_url, self.located.location.subscribe_headers)
        finally:
            announced.set()

    async def _take_leave(self, announced: asyncio.Event) -> None:
        await announced.wait()  # or the application could count a client that has left as present
        await self._tell(self.located.location.unsubscribe_url, self.located.location.unsubscribe_headers)

    async def _tell(self, url: Template, headers: Headers) -> None:
        if url:
            with suppress(Problem):  # as in Nchan, nothing depends on the answer
                await application.call(self.located, url, headers)
