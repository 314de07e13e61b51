"""How a location publishes, on either server: the writer stores, and an edge asks the writer to."""

from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, Protocol

from msgspec import Struct

from tailrace_shared.config.settings import InForce
from tailrace_shared.model.channel_info import ChannelInfo
from tailrace_shared.model.problems import Problem
from tailrace_shared.model.verbatim import Verbatim

from .budget import BUDGET, REASON
from .locations import Located
from .routes import as_problem
from .stream import Sink

WAITING_BYTES = 256 * 1024  # of one WebSocket's messages; past this the socket is not read
_MESSAGE_BYTES = 128  # counted for each waiting message, beside its body


class Publisher(Protocol):
    """Each coroutine returns the channels' info in their order, or raises the refusal."""

    @property
    def in_force(self) -> InForce: ...

    def most_bytes(self, channels: Sequence[str]) -> int:
        """How large a message may be. Raises for a channel that no rule covers."""

    async def publish(
        self, located: Located[Any], channels: Sequence[str], message: Verbatim
    ) -> list[ChannelInfo]:
        """The subscribers in the info are those from before the message, which ends long polls."""

    async def describe(self, located: Located[Any], channels: Sequence[str]) -> list[ChannelInfo]: ...

    async def delete(self, located: Located[Any], channels: Sequence[str]) -> list[ChannelInfo]:
        """The info is from before the erasure."""

    def start(self, work: Coroutine[None, None, None]) -> None:
        """Run work that a stopping server waits for."""


class FrameQueue(Struct, eq=False):
    """One WebSocket's messages, published in their order, even once the client has left.

    The protocols cannot refuse one message, so a refusal closes the socket and drops the messages after it.
    """

    _publisher: Publisher
    _sink: Sink
    _send: Callable[[bytes, bool], Awaitable[object]]
    _close_frame: Callable[[Problem], bytes]
    _waiting: deque[tuple[bytes, bool]] | None = None  # None while nothing is being published
    _bytes: int = 0
    _farewell: Problem | None = None

    def put(self, body: bytes, binary: bool) -> None:
        if self._farewell is not None:
            return
        if self._waiting is None:
            self._waiting = deque()
            self._publisher.start(self._run(self._waiting))
        self._waiting.append((body, binary))
        self._count(_MESSAGE_BYTES + len(body))

    def finish(self, why: Problem) -> None:
        """Take no more, and close once those that wait are published."""
        self._farewell = self._farewell or why
        if self._waiting is None and not self._sink.ending:
            self._sink.write(self._close_frame(self._farewell))
            self._sink.close()

    def evict(self) -> None:
        self._sink.cause = "evicted"
        self._fail(Problem("busy", REASON))

    def _fail(self, why: Problem) -> None:
        if self._waiting:
            self._waiting.clear()
        self._bytes, self._farewell = 0, why

    def _count(self, change: int) -> None:
        self._bytes = max(0, self._bytes + change)
        BUDGET.hold(self, self._bytes, excused=True)
        if not self._sink.ending:
            self._sink.read(self._bytes <= WAITING_BYTES)

    async def _run(self, waiting: deque[tuple[bytes, bool]]) -> None:
        while waiting:
            body, binary = waiting.popleft()
            try:
                await self._send(body, binary)
            except Exception as error:
                self._fail(as_problem(error))
            self._count(-_MESSAGE_BYTES - len(body))
        self._waiting = None
        BUDGET.release(self)
        if self._farewell is not None:
            self.finish(self._farewell)
