"""One subscription across all its connections: what to ask for, where it has got to, when to reconnect."""

from collections import deque
from collections.abc import Mapping, Sequence

import httpx

from tailrace.client.backoff import Backoff
from tailrace.client.calls import Server
from tailrace.client.errors import Refused, TailraceError, Unavailable, error_for, origin
from tailrace.client.events import Event, read_event
from tailrace.client.sse import FrameReader


class Follower:
    """Does no I/O. Its driver sends `request`, calls `feed` with what arrives, and `take`s the events."""

    def __init__(
        self,
        edge: Server,
        channels: Sequence[str],
        *,
        after: str | Mapping[str, str] | None,
        last: int | None,
        timeout: httpx.Timeout,
        retry_for: float,
    ) -> None:
        self._edge = edge
        self._query = _query(channels, after, last)
        self._timeout = timeout
        self._backoff = Backoff(retry_for)
        self._frames = FrameReader()
        self._where = ""
        self._ready: deque[tuple[Event, str | None]] = deque()
        self._received: str | None = None
        self._started = False
        self.cursor = after if isinstance(after, str) else None
        """Covers what was taken, where `_received` also covers what waits in `_ready`."""

    def request(self, token: str | None) -> httpx.Request:
        headers = {"Accept": b"text/event-stream"}
        if self._received:
            headers["Last-Event-ID"] = self._received.encode()
        request = self._edge.request("GET", "sse", self._query, headers, token=token, timeout=self._timeout)
        self._frames, self._where = FrameReader(), origin(request.url)
        return request

    @staticmethod
    def is_stream(response: httpx.Response) -> bool:
        kind: str = response.headers.get("content-type", "")
        return response.status_code == 200 and kind.lower().startswith("text/event-stream")

    def error_for(self, response: httpx.Response) -> TailraceError:
        return self._passing_once_started(error_for(response))

    def feed(self, chunk: bytes | None) -> None:
        """Take the next bytes, or None at the end. Raises when the connection is of no more use."""
        if chunk is None:
            raise Unavailable(f"{self._where} ended the stream", self._frames.retry)
        try:
            for frame in self._frames.feed(chunk):
                event = read_event(frame.data) if frame.data else None
                if event == "unsubscribed":
                    # A new connection brings a new token, and either resumes every channel or is refused.
                    raise Unavailable(f"{self._where} ended a subscription")
                self._received = frame.id or self._received
                if isinstance(event, Event):
                    self._ready.append((event, self._received))
        except ValueError as error:
            unreadable = TailraceError(f"{self._where} sent a stream that is not Tailrace's: {error}")
            raise self._passing_once_started(unreadable) from error
        finally:
            if self._ready:  # the address is right, so from here on no outage is too long
                self._started, self._backoff = True, Backoff()

    @property
    def has_event(self) -> bool:
        return bool(self._ready)

    def take(self) -> Event:
        event, self.cursor = self._ready.popleft()
        return event

    def delay_after(self, fault: Unavailable | httpx.RequestError) -> float:
        """Seconds to wait before reconnecting. Raises if the first connection took too long to come."""
        return self._backoff.delay_after(fault)

    def _passing_once_started(self, error: TailraceError) -> TailraceError:
        # Where Tailrace has answered before, a stranger's page is a proxy between two deployments.
        if self._started and not isinstance(error, Refused | Unavailable):
            return Unavailable(str(error))
        return error


def _query(
    channels: Sequence[str], after: str | Mapping[str, str] | None, last: int | None
) -> list[tuple[str, str | int | None]]:
    if not channels:
        raise ValueError("name at least one channel")
    if not all(isinstance(channel, str) for channel in channels):
        raise TypeError(
            'give each channel as an argument of its own: subscribe("a", "b") or subscribe(*names)'
        )
    if after is not None and last is not None:
        raise ValueError("give after or last, not both")
    names = list(dict.fromkeys(channels))
    if after is None or isinstance(after, str):
        return [*(("channel", name) for name in names), ("after", after), ("last", last)]
    if set(after) != set(names):
        raise ValueError("after must have one ID for each channel, and no others")
    return [pair for name in names for pair in (("channel", name), ("after", after[name]))]
