"""Passing clients' posts, edits and retractions to the writer."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Literal, TypeVar
from urllib.parse import quote, urlencode

import msgspec
import structlog
from msgspec import Struct

from tailrace_shared.config.limits import MIB
from tailrace_shared.config.rules import Rule
from tailrace_shared.config.settings import InForce
from tailrace_shared.http.author import HEADER, Author
from tailrace_shared.http.budget import BUDGET, REASON
from tailrace_shared.http.client import Answer, NoAnswer, Outgoing
from tailrace_shared.http.request import Request
from tailrace_shared.model.names import check_event, check_key
from tailrace_shared.model.positions import Position
from tailrace_shared.model.problems import STATUS, Problem

T = TypeVar("T")
Method = Literal["POST", "PUT", "DELETE"]

logger = structlog.get_logger()

WRITER_SECONDS = 7  # more than the writer takes to give up on Redis; a filter's time is added
OLDEST_AGE = 10**12  # seconds; a client whose clock has jumped is told `too_late`, like any other
_CALL_BYTES = 8192  # a task, and a request to the writer


class Post(Struct):
    """A post, an edit or a retraction."""

    channel: str
    rule: Rule
    author: Author
    content_type: bytes = b""
    body: bytes = b""
    event: str | None = None
    key: str | None = None
    traceparent: bytes | None = None
    method: Method = "POST"
    target: Position | None = None  # the message that a PUT edits, or a DELETE retracts


class Receipt(Struct):
    id: str | None = None  # of the message or the edit, if one was stored
    repeated: bool = False
    held: bool = False


class _Refusal(Struct):
    code: str
    detail: str
    retry_after: int | None = None


def writer_seconds(rule: Rule) -> float:
    return WRITER_SECONDS + (rule.filter_timeout / 1000 if rule.filter_url else 0)


def check_age(request: Request, rule: Rule) -> None:
    """Refuse a resend whose key may be forgotten by the time it reaches Redis."""
    age = request.seconds("age", 0, OLDEST_AGE)
    if age and age + writer_seconds(rule) >= rule.dedupe_for / 1000:
        raise Problem(
            "too_late",
            f"the first try, {age:.0f} s ago, may have been stored, "
            f"and keys are remembered for only {rule.dedupe_for / 1000:.0f} s",
        )


class _InFlight(Struct, eq=False):
    """A post on its way to the writer. Its client may have left, so the budget counts the post apart."""

    deadline: asyncio.Timeout

    def evict(self) -> None:
        self.deadline.reschedule(0)


class Forwarder:
    def __init__(self, writer: str | None, in_force: InForce, wrote: Callable[[str], None]) -> None:
        """`wrote` is given each channel that a call may have changed, before the client is answered."""
        self.wrote = wrote
        self.tasks: set[asyncio.Task[None]] = set()
        self._writer = Outgoing(writer) if writer else None
        self._in_force = in_force

    def start(self, sending: Coroutine[None, None, None]) -> None:
        """Run work that sends posts. An edge that stops waits for it, even if the client has left."""
        self.tasks.add(task := asyncio.create_task(sending))
        task.add_done_callback(self.tasks.discard)

    async def send(self, post: Post) -> Receipt:
        if (size := len(post.body)) > post.rule.post_bytes:
            raise Problem("too_large", f"the post is {size} bytes, and the limit is {post.rule.post_bytes}")
        # In the query, where no proxy will tidy a name's slashes and dots.
        query = {"channel": post.channel} | ({"event": check_event(post.event)} if post.event else {})
        if post.target is not None:
            query["id"] = str(post.target)
        headers = {HEADER: post.author.header()}
        if post.traceparent:
            headers[b"traceparent"] = post.traceparent
        if post.content_type:
            headers[b"content-type"] = post.content_type
        if post.key and (key := check_key(post.key).encode().strip()):
            headers[b"idempotency-key"] = key
        seconds = writer_seconds(post.rule)
        try:
            status, receipt = await self.call(query, headers, post.body, seconds, Receipt, post.method)
        finally:
            self.wrote(post.channel)
        if receipt.id is None and status != (204 if post.method == "DELETE" else 202):
            raise _foreign(status)
        return Receipt(receipt.id, status == 200, status == 202)

    async def call(
        self,
        query: dict[str, str],
        headers: dict[bytes, bytes],
        body: bytes,
        seconds: float,
        kind: type[T],
        method: Method = "POST",
    ) -> tuple[int, T]:
        """Returns the writer's status and answer, or raises the refusal. A POST goes to /v1/publish."""
        in_flight = _InFlight(deadline := asyncio.timeout(None))
        try:
            async with deadline:
                BUDGET.hold(in_flight, _CALL_BYTES + len(body), excused=True)
                answer = await self._send(method, query, headers, body, seconds)
        except TimeoutError:
            raise Problem("unavailable", f"{REASON} with the same key") from None
        finally:
            BUDGET.release(in_flight)
        return answer.status, _decoded(answer, kind)

    async def _send(
        self, method: Method, query: dict[str, str], headers: dict[bytes, bytes], body: bytes, seconds: float
    ) -> Answer:
        keys = self._in_force.settings.secrets.edge_keys
        if self._writer is None or not keys:
            missing = "--writer" if self._writer is None else "TAILRACE_EDGE_KEY"
            raise Problem("unavailable", f"this edge takes no posts: it was started without {missing}")
        path, route = self._writer.url.raw_path.rstrip(b"/"), b"publish" if method == "POST" else b"history"
        target = b"%b/v1/%b?%b" % (path, route, urlencode(query, quote_via=quote).encode())
        headers = {b"authorization": b"Bearer " + keys[0], **headers}
        try:
            return await self._writer.send(method, target, headers, body, seconds=seconds, most=MIB)
        except NoAnswer as error:
            raise _unavailable(str(error)) from None


def _decoded(answer: Answer, kind: type[T]) -> T:
    try:
        if answer.status in (200, 201, 202, 204):
            return msgspec.json.decode(answer.body or b"{}", type=kind)
        refusal = msgspec.json.decode(answer.body, type=_Refusal)
    except msgspec.DecodeError:
        raise _foreign(answer.status) from None
    if answer.status == 401 or refusal.code not in STATUS:  # our fault, and not the client's token's
        raise _unavailable(f"{refusal.detail}; is TAILRACE_EDGE_KEY the same on both?")
    raise Problem(refusal.code, refusal.detail, retry_after=refusal.retry_after)


def _foreign(status: int) -> Problem:
    return _unavailable(f"status {status}, and not a writer's answer")


def _unavailable(cause: str) -> Problem:
    logger.warning("the writer is not available", cause=cause, every=10)
    return Problem("unavailable", "the writer is not available; try again with the same key")
