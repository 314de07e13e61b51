"""The WebSocket: events out, one to a text frame, and commands in."""

from collections.abc import Sequence
from functools import partial

from tailrace_shared.events import PING, Page
from tailrace_shared.limits import Limits
from tailrace_shared.problems import Problem, quoted
from tailrace_shared.serving.frames import Closing, close_frame, frame

from .. import commands, wires
from ..access import Access
from ..commands import Command, Subscribe, Unsubscribe
from ..hub.feed import Subscriber
from ..hub.hub import Want
from ..roster import Roster
from ..session import NO_LOG, StreamSession
from ..starts import check_count

UNREAD_ANSWER_BYTES = 1024 * 1024


class Services:
    """What all of one edge's WebSockets use to carry out commands."""

    def __init__(self, limits: Limits, access: Access) -> None:
        self.limits = limits
        self.access = access


class WebSocket(StreamSession):
    __slots__ = ("_conversation", "services")

    PING = frame(PING)

    def __init__(self, roster: Roster, wants: Sequence[Want], services: Services) -> None:
        super().__init__(roster, wants, wires.websocket)
        self.services = services
        self._conversation: Conversation | None = None  # most clients never speak

    def opened(self, pages: dict[Subscriber, Page]) -> None:
        super().opened(pages)
        if self._conversation is not None:
            self._conversation.proceed()

    def farewell(self, code: Closing, reason: str) -> bytes:
        return close_frame(code, reason)

    def received(self, message: bytes | None) -> None:
        self._converse().received(message)

    def pinged(self, pong: bytes) -> None:
        conversation = self._converse()
        if conversation.spend() and pong:
            conversation.send(pong)

    def writable(self) -> None:
        super().writable()
        if self._conversation is not None:
            self._conversation.unread = 0
            self._conversation.proceed()

    def closed(self) -> None:
        super().closed()
        if self._conversation is not None:
            self._conversation.end()

    def _converse(self) -> "Conversation":
        if self._conversation is None:
            self._conversation = Conversation(self)
        return self._conversation


class Conversation:
    """One client's commands, which take effect in the order sent."""

    __slots__ = ("_allowance", "_counted_at", "_queue", "_queued", "_running", "_socket", "unread")

    def __init__(self, socket: WebSocket) -> None:
        self._socket: WebSocket | None = socket
        self._allowance = 2.0 * socket.services.limits.commands_per_second
        self._counted_at = socket.roster.hub.clock()
        self._queue: list[tuple[bytes, Command | Problem, int]] = []
        self._queued = 0  # bytes
        self._running = False
        self.unread = 0  # bytes of answers written since the sink last had room

    def end(self) -> None:
        self._socket = None
        self._queue.clear()

    def spend(self) -> bool:
        """Count a frame against the rate. A client that goes on long after being told is closed."""
        if (socket := self._socket) is None:
            return False
        rate, now = socket.services.limits.commands_per_second, socket.roster.hub.clock()
        self._allowance = min(2 * rate, self._allowance + (now - self._counted_at) * rate) - 1
        self._counted_at = now
        if self._allowance < -4 * rate:
            socket.dismiss(Closing.MISBEHAVED, f"far more than {rate} commands a second")
        return self._allowance >= 0

    def received(self, message: bytes | None) -> None:
        allowed = self.spend()
        if (socket := self._socket) is None:
            return
        limits = socket.services.limits
        ref, command = commands.parse(message)
        if not allowed:
            detail = f"the limit is {limits.commands_per_second} commands a second"
            self._answer(ref, Problem("rate_limited", detail, retry_after=1))
        elif self._queued > 4 * limits.frame_bytes:
            self._answer(ref, Problem("busy", "too many of this connection's commands are waiting"))
        else:
            size = 1024 + len(message or b"")
            self._queue.append((ref, command, size))
            self._queued += size
            self.proceed()

    def proceed(self) -> None:
        """Run commands until one has to wait for the log."""
        if self._running:
            return
        self._running = True
        try:
            while self._queue and (socket := self._socket) and self._may_run(socket):
                ref, command, size = self._queue.pop(0)
                self._queued -= size
                try:
                    self._run(socket, ref, command)
                except Problem as problem:
                    self._answer(ref, problem)
        finally:
            self._running = False

    def _may_run(self, socket: WebSocket) -> bool:
        # A first page is written even to a full sink, so a client that does not read must wait for more.
        if socket.full and isinstance(self._queue[0][1], Subscribe):
            return False
        return all(each.live for each in socket.subscribers)

    def send(self, data: bytes) -> None:
        if (socket := self._socket) is None:
            return
        self.unread += len(data) if socket.full else 0
        if self.unread > UNREAD_ANSWER_BYTES:
            socket.dismiss(Closing.MISBEHAVED, "it sends commands and does not read the answers")
        else:
            socket.write(data)

    def _answer(self, ref: bytes, problem: Problem | None = None) -> None:
        self.send(frame(commands.ok(ref) if problem is None else commands.error(ref, problem)))

    def _run(self, socket: WebSocket, ref: bytes, command: Command | Problem) -> None:
        if isinstance(command, Problem):
            raise command
        hub, services = socket.roster.hub, socket.services
        held = next((each for each in socket.subscribers if each.feed.channel == command.channel), None)
        if isinstance(command, Subscribe):
            want = (
                command.channel,
                services.access.to_subscribe(command.channel),
                command.start(services.limits),
            )
            if held is not None:
                raise Problem("already_subscribed", f"this connection already has {quoted(command.channel)}")
            check_count(len(socket.subscribers) + 1, services.limits)
            joined = hub.join(socket, [want])
            socket.subscribers += tuple(joined)
            hub.open(joined, partial(self._subscribed, socket, ref, joined[0]))
        elif isinstance(command, Unsubscribe):
            if held is None:
                raise Problem("not_subscribed", f"this connection does not have {quoted(command.channel)}")
            socket.drop(held)
            self._answer(ref)

    def _subscribed(
        self, socket: WebSocket, ref: bytes, subscriber: Subscriber, pages: dict[Subscriber, Page] | None
    ) -> None:
        if pages is None:
            socket.drop(subscriber)
            self._answer(ref, Problem("unavailable", f"{NO_LOG}; try again"))
        else:
            self._answer(ref)
            if self._socket is not None:
                socket.greet(pages, b"")
        self.proceed()
