"""One WebSocket client's commands, which take effect in the order sent."""

import asyncio
from collections import deque
from functools import partial

from msgspec import Struct

from tailrace_edge.auth.access import Access
from tailrace_edge.hub.feed import Subscriber
from tailrace_edge.posts.forwarder import Forwarder, Post
from tailrace_edge.sessions.session import NO_LOG, StreamSession
from tailrace_shared.config.limits import Limits
from tailrace_shared.http import bodies
from tailrace_shared.http.budget import BUDGET
from tailrace_shared.http.routes import as_problem
from tailrace_shared.http.websocket.frames import Closing, frame
from tailrace_shared.model import records
from tailrace_shared.model.events import Page
from tailrace_shared.model.problems import NotYet, Problem, quoted

from . import commands
from .commands import Command, Publish, Subscribe, Token, Unsubscribe
from .query import check_count

UNREAD_ANSWER_BYTES = 1024 * 1024
_COMMAND_OVERHEAD = 1024  # bytes counted for each waiting command beside its text
_CONTENT_TYPES = {
    records.JSON: b"application/json",
    records.TEXT: b"text/plain",
    records.BINARY: b"application/octet-stream",
}


class Services(Struct, frozen=True):
    """What all of one edge's WebSockets use to carry out commands."""

    limits: Limits
    access: Access
    forwarder: Forwarder
    posting: set[asyncio.Task[None]]


class Conversation:
    def __init__(self, socket: StreamSession, services: Services, address: str) -> None:
        self.unread = 0  # bytes of answers written since the sink last had room
        self._socket: StreamSession | None = socket
        self._services = services
        self._address = address
        self._allowance = 2.0 * services.limits.commands_per_second
        self._counted_at = socket.sessions.hub.clock()
        self._queue: list[tuple[bytes, Command | Problem, int]] = []
        self._posts: deque[tuple[bytes, Post]] | None = None  # apart, so a slow filter holds up nothing else
        self._waiting_bytes = 0
        self._held = False  # a command is running, or waits for keys

    def end(self) -> None:
        """Posts that were accepted still go to the writer."""
        self._socket = None
        self._forget(sum(size for _, _, size in self._queue))
        self._queue.clear()

    def evict(self) -> None:
        """The posts that wait were never answered, so their client sends them again."""
        if self._posts is not None:
            self._forget(sum(_COMMAND_OVERHEAD + len(post.body) for _, post in self._posts))
            self._posts.clear()
        if self._socket is not None:
            self._socket.evict()

    def _forget(self, size: int) -> None:
        self._waiting_bytes -= size
        self._count()

    def _count(self) -> None:
        if self._waiting_bytes:
            # Whether the client reads is judged by its sink's account. `full` is also true of one that does.
            BUDGET.hold(self, self._waiting_bytes, excused=True)
        else:
            BUDGET.release(self)

    def spend(self) -> bool:
        """Count a frame against the rate. A client that goes on long after being told is closed."""
        if (socket := self._socket) is None:
            return False
        rate, now = self._services.limits.commands_per_second, socket.sessions.hub.clock()
        self._allowance = min(2 * rate, self._allowance + (now - self._counted_at) * rate) - 1
        self._counted_at = now
        if self._allowance < -4 * rate:
            socket.dismiss(Closing.MISBEHAVED, f"far more than {rate} commands a second")
        return self._allowance >= 0

    def received(self, message: bytes | None) -> None:
        allowed, limits = self.spend(), self._services.limits
        ref, command = commands.parse(message)
        if not allowed:
            detail = f"the limit is {limits.commands_per_second} commands a second"
            self._answer(ref, Problem("rate_limited", detail, retry_after=1))
        elif self._waiting_bytes > 4 * limits.frame_bytes:
            self._answer(ref, Problem("busy", "too many of this connection's commands are waiting"))
        else:
            size = _COMMAND_OVERHEAD + len(message or b"")
            self._queue.append((ref, command, size))
            self._waiting_bytes += size
            self.proceed()
            self._count()

    def proceed(self) -> None:
        """Run commands until one has to wait."""
        while self._queue and not self._held and (socket := self._socket) and self._may_run(socket):
            ref, command, size = item = self._queue.pop(0)
            self._held = True
            try:
                self._run(socket, ref, command)
            except NotYet as wait:
                self._queue.insert(0, item)
                wait.until.add_done_callback(self._release)
                return
            except Exception as error:
                self._answer(ref, as_problem(error))
            self._held = False
            self._forget(size)

    def send(self, data: bytes) -> None:
        if (socket := self._socket) is None:
            return
        self.unread += len(data) if socket.full else 0
        if self.unread > UNREAD_ANSWER_BYTES:
            socket.dismiss(Closing.MISBEHAVED, "it sends commands and does not read the answers")
        else:
            socket.write(data)

    def _release(self, _: object) -> None:
        self._held = False
        self.proceed()

    def _may_run(self, socket: StreamSession) -> bool:
        # A first page is written even to a full sink, so a client that does not read must wait for more.
        if socket.full and isinstance(self._queue[0][1], Subscribe):
            return False
        return all(each.live for each in socket.subscribers)

    def _answer(self, ref: bytes, problem: Problem | None = None) -> None:
        self.send(frame(commands.ok(ref) if problem is None else commands.error(ref, problem)))

    def _run(self, socket: StreamSession, ref: bytes, command: Command | Problem) -> None:
        match command:
            case Problem():
                raise command
            case Subscribe():
                self._subscribe(socket, ref, command)
            case Unsubscribe():
                if (held := _holding(socket, command.channel)) is None:
                    raise Problem(
                        "not_subscribed", f"this connection does not have {quoted(command.channel)}"
                    )
                socket.drop(held)
                self._answer(ref)
            case Token():
                socket.renew(self._services.access.verifier.verify(command.token.strip().encode()))
                self._answer(ref)
                socket.review()
            case Publish():
                self._publish(socket, ref, command)

    def _subscribe(self, socket: StreamSession, ref: bytes, command: Subscribe) -> None:
        hub, limits = socket.sessions.hub, self._services.limits
        rule = self._services.access.to_subscribe(command.channel, socket.credential)
        start = command.start(limits)
        if _holding(socket, command.channel) is not None:
            raise Problem("already_subscribed", f"this connection already has {quoted(command.channel)}")
        check_count(len(socket.subscribers) + 1, limits)
        joined = hub.join(socket, [(command.channel, rule, start)])
        socket.subscribers += tuple(joined)
        socket.sessions.breadth.count(socket)
        hub.open(joined, partial(self._subscribed, socket, ref, joined[0]))

    def _subscribed(
        self, socket: StreamSession, ref: bytes, subscriber: Subscriber, pages: dict[Subscriber, Page] | None
    ) -> None:
        if pages is None:
            socket.drop(subscriber)
            self._answer(ref, Problem("unavailable", f"{NO_LOG}; try again"))
        else:
            self._answer(ref)
            if self._socket is not None:
                socket.greet(pages, b"")
        self.proceed()

    def _publish(self, socket: StreamSession, ref: bytes, command: Publish) -> None:
        services, event = self._services, command.event or None
        rule, poster = services.access.to_post(command.channel, event, socket.credential, self._address)
        kind, body = bodies.from_value(bytes(command.data), command.encoding, services.limits)
        if self._posts is None:
            self._posts = deque()
            task = asyncio.create_task(self._forward(self._posts))
            services.posting.add(task)
            task.add_done_callback(services.posting.discard)
        self._posts.append(
            (ref, Post(command.channel, rule, poster, _CONTENT_TYPES[kind], body, event, command.key))
        )
        self._waiting_bytes += _COMMAND_OVERHEAD + len(body)

    async def _forward(self, posts: deque[tuple[bytes, Post]]) -> None:
        """Each post waits for the outcome of the one before, which is what keeps their order."""
        fault: Problem | None = None
        while posts:
            ref, post = posts.popleft()
            try:
                if fault is not None:
                    raise Problem(fault.code, fault.detail)  # or it would overtake the one that is sent again
                self.send(frame(commands.ok(ref, (await self._services.forwarder.send(post)).id)))
            except Exception as error:
                problem = as_problem(error)
                fault = problem if problem.status == 503 else None
                self._answer(ref, problem)
            self._forget(_COMMAND_OVERHEAD + len(post.body))
        self._posts = None


def _holding(socket: StreamSession, channel: str) -> Subscriber | None:
    return next((each for each in socket.subscribers if each.feed.channel == channel), None)
