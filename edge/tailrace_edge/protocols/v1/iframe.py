"""The forever iframe: a document that never ends, whose scripts hand each event to the parent page."""

from collections.abc import Sequence
from importlib.resources import files
from typing import cast

from tailrace_edge.auth.access import Credential
from tailrace_edge.hub.feed import Subscriber
from tailrace_edge.sessions.registry import Registry
from tailrace_edge.sessions.session import Want
from tailrace_edge.sessions.stream import Format, StreamSession, as_chunks
from tailrace_shared.http.origins import Origins, is_origin
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Response, refusal
from tailrace_shared.http.websocket.frames import Closing
from tailrace_shared.model import jsontext
from tailrace_shared.model.events import PING, Page
from tailrace_shared.model.problems import Problem, quoted

from . import formats
from .sse import UNBUFFERED, retry_ms

DOCUMENT_BYTES = 512 * 1024  # a browser keeps all of a document, so it is replaced after this much
_TOP = (files(__package__) / "iframe.html").read_bytes()


def parents(request: Request, origins: Origins) -> list[str]:
    """The origins that the document may post to."""
    origin = request.parameter("origin")
    if origin is not None:
        if not is_origin(origin := origin.lower().removesuffix("/")):
            raise Problem(
                "bad_parameter", f"origin is {quoted(origin)}, and must look like https://example.com"
            )
        origins.require(origin)
        return [origin]
    if not origins.patterns:
        return ["*"]
    if exact := [pattern for pattern in origins.patterns if "*" not in pattern]:
        return exact
    raise Problem("forbidden", "this edge has an allow-list, so give the page's origin as ?origin=")


def refused(request: Request, problem: Problem) -> Response:
    """Firefox loads no `application/problem+json` in a frame, so the parent would wait for its timeout."""
    response = refusal(problem)
    if b"text/html" in request.headers.get(b"accept", b""):
        response.headers = response.headers.replace(b"application/problem+json", b"application/json")
    return response


class Iframe(StreamSession):
    __slots__ = ("_greeted", "_parents", "_room")

    transport = "iframe"
    takes_asides = True
    headers = UNBUFFERED + (
        b"content-type: text/html; charset=utf-8\r\nreferrer-policy: no-referrer\r\n"
        b"content-security-policy: default-src 'none'; script-src 'unsafe-inline'\r\n"
    )
    PING = formats.script(PING)

    def __init__(
        self, registry: Registry, wants: Sequence[Want], credential: Credential, parents: list[str]
    ) -> None:
        super().__init__(registry, wants, credential, formats.iframe)
        self._parents: list[str] | None = parents  # until the top of the document is written
        self._room = DOCUMENT_BYTES
        self._greeted: tuple[str, ...] = ()  # the channels whose presence this document has had

    def preamble(self) -> bytes:
        parents, self._parents = self._parents, None
        return b"" if parents is None else _TOP.replace(b"PARENTS", jsontext.encode(parents))

    def farewell(self, code: Closing, reason: str) -> bytes:
        return b"%b<script>again(%d)</script>\n" % (self.preamble(), retry_ms(code))

    @staticmethod
    def write_page(format: Format, subscribers: list[Subscriber], page: Page) -> None:
        StreamSession.write_page(format, subscribers, page)
        size = sum(map(len, page.encoded(format)))
        for subscriber in subscribers:
            cast(Iframe, subscriber.client)._spend(size)

    def tell(self, subscribers: list[Subscriber], page: Page) -> None:
        """Each document starts with a room's list. That is not counted, or a long one would end them all."""
        if page.events[0].type == b"presence":
            size = sum(map(len, page.encoded(as_chunks(self.format) if self.chunked else self.format)))
            for subscriber in subscribers:
                frame, channel = cast(Iframe, subscriber.client), subscriber.feed.channel
                if channel not in frame._greeted:
                    frame._greeted += (channel,)
                    frame._room += size
        self.deliver(subscribers, page)

    def ping(self) -> None:
        super().ping()
        self._spend(len(self.PING))

    def _spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0 and self.subscribers:
            self.end("finished", b"<script>again(0)</script>\n")
