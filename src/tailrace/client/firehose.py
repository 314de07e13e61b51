"""The firehose: one page as a call, and a reader that asks for page after page."""

from dataclasses import dataclass

import httpx
import msgspec

from tailrace.client.calls import Answer, Call, Servers
from tailrace.client.errors import TailraceError
from tailrace.client.events import Event, read_known
from tailrace.client.following import Inbox

_POLL_SECONDS = 25  # below the time after which proxies usually end a quiet request


@dataclass(frozen=True, slots=True)
class FirehosePage:
    """Events, each channel's in order. Ask for the next page after `cursor`, even if this one is empty."""

    events: list[Event]
    cursor: str


class _Page(msgspec.Struct):
    events: list[msgspec.Raw]
    cursor: str


def firehose_page(
    servers: Servers,
    *,
    after: str | None = None,
    match: str | None = None,
    limit: int = 100,
    timeout: float = 0,
) -> Call[FirehosePage]:
    """The events after a cursor, waiting up to `timeout` seconds for one. Without `after`, just a cursor."""
    query = [("after", after), ("match", match), ("limit", str(limit)), ("timeout", f"{timeout:.3f}")]
    request = servers.require_writer().request("GET", "firehose", query)
    servers.allow_silence(request, timeout)
    return Call(request, _read_page)


def _read_page(answer: Answer) -> FirehosePage:
    page = msgspec.json.decode(answer.body, type=_Page)
    return FirehosePage(read_known(page.events), page.cursor)


class FirehoseReader(Inbox):
    """Does no I/O. With `ready` empty, a subscription sends `request` and passes the answer to `feed`."""

    def __init__(
        self, servers: Servers, after: str | None, match: str | None, limit: int, retry_for: float
    ) -> None:
        super().__init__(after, retry_for)
        self._servers, self._match, self._limit = servers, match, limit
        self._call = self._next_call()

    def request(self) -> httpx.Request:
        self._call = self._next_call()
        return self._call.request

    def feed(self, response: httpx.Response) -> None:
        try:
            page = self._call.result(response, False)
        except TailraceError as error:
            raise self._temporary_once_started(error) from error.__cause__
        assert isinstance(page, FirehosePage)
        self._start()
        if page.events:
            *others, last = page.events
            self.ready.extend([*((event, self.cursor) for event in others), (last, page.cursor)])
        else:
            self.cursor = page.cursor

    def _next_call(self) -> Call[FirehosePage]:
        timeout = _POLL_SECONDS if self.started else 0  # so that `with` does not wait for an event
        return firehose_page(
            self._servers, after=self.cursor, match=self._match, limit=self._limit, timeout=timeout
        )
