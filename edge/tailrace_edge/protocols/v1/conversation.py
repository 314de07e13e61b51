"""One WebSocket client's commands, which take effect in the order sent."""

from collections import deque
from collections.abc import Awaitable
from typing import TYPE_CHECKING

from msgspec import Struct

from tailrace_edge.auth.access import Credential
from tailrace_edge.auth.tokens import Grant
from tailrace_edge.hub.feed import Subscriber
from tailrace_edge.posts.forwarder import Post
from tailrace_edge.sessions.session import NO_LOG
from tailrace_shared.http import bodies
from tailrace_shared.http.budget import BUDGET
from tailrace_shared.http.routes import as_problem
from tailrace_shared.http.websocket.frames import Closing, frame
from tailrace_shared.model import records
from tailrace_shared.model.positions import parse_position
from tailrace_shared.model.problems import NotYet, Problem, quoted

from . import commands, signals
from .commands import Command, Edit, Publish, Retract, Signal, Subscribe, Token, Unsubscribe
from .query import check_count, with_value

if TYPE_CHECKING:
    from .websocket import WebSocket

UNREAD_ANSWER_BYTES = 1024 * 1024
_COMMAND_BYTES = 1024  # counted for each waiting command, beside its text
_CONTENT_TYPES = {
    records.JSON: b"application/json",
    records.TEXT: b"text/plain",
    records.BINARY: b"application/octet-stream",
}

_Posts = deque[tuple[bytes, Post, Credential]]  # each with its ref, and the token that it was sent under


class Conversation(Struct, eq=False):
    """The socket lets go of this whenever nothing is left to do, so an idle client has none."""

    socket: "WebSocket"
    unread: int = 0  # bytes of answers written since the sink last had room
    _queue: list[tuple[bytes, Command | Problem, int]] = []  # each with its ref and its size
    _posts: _Posts | None = None  # apart, so that a slow filter holds up no other command
    _waiting_bytes: int = 0
    _running: bool = False  # a command is running, or waits for a token's keys
    _subscribing: bytes | None = None  # the ref of the `subscribe` that waits for the log

    def received(self, message: bytes | None, within_rate: bool) -> None:
        limits = self.socket.services.in_force.settings.limits
        ref, command = commands.parse(message)
        if not within_rate:
            detail = f"the limit is {limits.commands_per_second} commands a second"
            self._answer(commands.error(ref, Problem("rate_limited", detail, retry_after=1)))
        elif self._waiting_bytes > 4 * limits.frame_bytes:
            self._answer(
                commands.error(ref, Problem("busy", "too many of this connection's commands are waiting"))
            )
        else:
            size = _COMMAND_BYTES + len(message or b"")
            self._queue.append((ref, command, size))
            self._waiting_bytes += size
            self.proceed()

    def proceed(self) -> None:
        """Run commands until one has to wait."""
        while self._queue and not self._running and self._may_run(self._queue[0][1]):
            ref, command, size = waiting = self._queue.pop(0)
            self._waiting_bytes, self._running = self._waiting_bytes - size, True
            try:
                self._run(ref, command)
            except NotYet as wait:
                self._queue.insert(0, waiting)
                self._waiting_bytes += size
                wait.until.add_done_callback(self._run_again)
                break
            except Exception as error:
                self._answer(commands.error(ref, as_problem(error)))
            self._running = False
        self._count()

    def opened(self) -> None:
        """A subscription has opened. If that was at once, the loop in `proceed` is still going."""
        if not self._running:
            self.proceed()

    def send(self, data: bytes) -> None:
        self.unread += len(data) if self.socket.full else 0
        if self.socket.sink.ending:
            self.end()
        elif self.unread > UNREAD_ANSWER_BYTES:
            self.socket.dismiss(Closing.MISBEHAVED, "it sends commands and does not read the answers")
        else:
            self.socket.write(data)
            self._count()

    def subscribed(self) -> bytes:
        """The answer that is owed if the subscription that has just opened came by command."""
        ref, self._subscribing = self._subscribing, None
        return b"" if ref is None else frame(commands.ok(ref))

    def not_subscribed(self, subscriber: Subscriber) -> bool:
        """Returns whether the subscription that has failed came by command."""
        if (ref := self._subscribing) is not None:
            self._subscribing = None
            self.socket.unsubscribe(subscriber)
            self._answer(commands.error(ref, Problem("unavailable", f"{NO_LOG}; try again")))
            self.proceed()
        return ref is not None

    def end(self) -> None:
        """Posts that were accepted still go to the writer."""
        self._waiting_bytes -= sum(size for _, _, size in self._queue)
        self._queue.clear()
        self.unread, self._subscribing = 0, None
        self._count()

    def evict(self) -> None:
        """The posts that wait were never answered, so their client sends them again."""
        while self._posts:
            self._waiting_bytes -= _COMMAND_BYTES + len(self._posts.pop()[1].body)
        self.end()
        if not self.socket.sink.ending:
            self.socket.evict()

    def _answer(self, json: bytes) -> None:
        self.send(frame(json))

    def _count(self) -> None:
        if self._waiting_bytes:
            # Excused, because the sink's own account says whether the client reads.
            BUDGET.hold(self, self._waiting_bytes, excused=True)
            return
        BUDGET.release(self)
        if not self.unread and self._subscribing is None and self.socket.conversation is self:
            self.socket.conversation = None

    def _run_again(self, _: object) -> None:
        self._running = False
        self.proceed()

    def _may_run(self, command: Command | Problem) -> bool:
        # A first page is written even to a full sink, so a client that does not read must wait for more.
        if self.socket.full and isinstance(command, Subscribe):
            return False
        return not self.socket.subscribers or self.socket.subscribers[-1].live

    def _run(self, ref: bytes, command: Command | Problem) -> None:
        socket, services = self.socket, self.socket.services
        match command:
            case Subscribe():
                limits = services.in_force.settings.limits
                rule = services.access.to_subscribe(command.channel, socket.credential)
                start = command.start(limits)
                if rule.mode == "latest":
                    start = with_value(start)
                if socket.subscribers and self._subscriber(command.channel) is not None:
                    raise Problem(
                        "already_subscribed", f"this connection already has {quoted(command.channel)}"
                    )
                check_count(len(socket.subscribers) + 1, limits)
                self._subscribing = ref
                socket.subscribe([(command.channel, rule, start)])
            case Unsubscribe():
                if (subscriber := self._subscriber(command.channel)) is None:
                    raise Problem(
                        "not_subscribed", f"this connection does not have {quoted(command.channel)}"
                    )
                socket.unsubscribe(subscriber)
                self._answer(commands.ok(ref))
            case Token():
                socket.renew(services.access.verify(command.token.strip().encode()))
                self._answer(commands.ok(ref))
                socket.review()
            case Publish() | Edit() | Retract():
                self._send_on(ref, self._post(command))
            case Signal():  # it does not wait behind posts, which a filter may hold up
                services.forwarder.start(self._signal(ref, signals.sending(socket, command)))
                self._waiting_bytes += _COMMAND_BYTES
            case Problem():
                raise command

    def _subscriber(self, channel: str) -> Subscriber | None:
        for subscriber in self.socket.subscribers:
            if subscriber.feed.channel == channel:
                return subscriber
        return None

    def _post(self, command: Publish | Edit | Retract) -> Post:
        services, channel = self.socket.services, command.channel
        access, client = services.access, (self.socket.credential, self.socket.address)
        if isinstance(command, Retract):
            rule, author = access.to_retract(channel, *client)
            return Post(channel, rule, author, method="DELETE", target=parse_position(command.target))
        if isinstance(command, Edit):
            rule, author = access.to_edit(channel, *client)
            post = Post(channel, rule, author, method="PUT", target=parse_position(command.target))
        else:
            event = command.event or None
            post = Post(channel, *access.to_post(channel, event, *client), event=event)
        kind, post.body = bodies.from_value(
            bytes(command.data), command.encoding, services.in_force.settings.limits
        )
        post.content_type, post.key = _CONTENT_TYPES[kind], command.key
        return post

    async def _signal(self, ref: bytes, sending: Awaitable[None]) -> None:
        try:
            await sending
            answer = commands.ok(ref)
        except Exception as error:
            answer = commands.error(ref, as_problem(error))
        self._waiting_bytes -= _COMMAND_BYTES
        self._answer(answer)

    def _send_on(self, ref: bytes, post: Post) -> None:
        if self._posts is None:
            self._posts = deque()
            self.socket.services.forwarder.start(self._forward(self._posts))
        self._posts.append((ref, post, self.socket.credential))
        self._waiting_bytes += _COMMAND_BYTES + len(post.body)

    async def _forward(self, posts: _Posts) -> None:
        """Each post waits for the outcome of the one before, which is what keeps their order."""
        outage: Problem | None = None
        while posts:
            ref, post, credential = posts.popleft()
            try:
                if outage is not None:  # this post would overtake the one that its client sends again
                    raise Problem(outage.code, outage.detail)
                if isinstance(credential, Grant):  # a slow filter can keep a post waiting for minutes
                    self.socket.services.access.confirm(credential)
                receipt = await self.socket.services.forwarder.send(post)
                answer = commands.held(ref) if receipt.held else commands.ok(ref, receipt.id)
            except Exception as error:
                problem = as_problem(error)
                answer, outage = commands.error(ref, problem), problem if problem.status == 503 else None
            self._waiting_bytes -= _COMMAND_BYTES + len(post.body)
            self._answer(answer)
        self._posts = None
