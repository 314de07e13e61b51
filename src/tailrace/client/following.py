"""One subscription across all its connections: what to ask for, where it has got to, when to reconnect."""

from collections import deque
from collections.abc import Mapping, Sequence

import httpx

from tailrace.client.backoff import Backoff
from tailrace.client.calls import Query, set_token
from tailrace.client.errors import Refused, TailraceError, Unavailable, error_for, origin
from tailrace.client.events import Event, read_event
from tailrace.client.sse import FrameReader


class Follower:
    """Does no I/O. A subscription sends `request`, passes what arrives to `feed`, and empties `ready`."""

    def __init__(self, request: httpx.Request, retry_for: float) -> None:
        self._request = request
        self._frames = FrameReader()
        self._origin = origin(request.url)
        self._received: str | None = None  # the cursor after all that has arrived, taken or not
        self._started = False
        self.backoff = Backoff(retry_for)
        self.ready: deque[tuple[Event, str | None]] = deque()  # each event with the cursor after it

    def request(self, token: str | None) -> httpx.Request:
        """The request for a new connection, which resumes after all that has arrived."""
        if self._received:
            self._request.headers["Last-Event-ID"] = self._received
        self._frames = FrameReader()
        set_token(self._request, token)
        return self._request

    @staticmethod
    def is_stream(response: httpx.Response) -> bool:
        kind: str = response.headers.get("content-type", "")
        return response.status_code == 200 and kind.lower().startswith("text/event-stream")

    def error_for(self, response: httpx.Response) -> TailraceError:
        return self._temporary_once_started(error_for(response))

    def ended(self) -> Unavailable:
        return Unavailable(f"{self._origin} ended the stream", self._frames.retry)

    def feed(self, chunk: bytes) -> None:
        """Raises when the connection is of no more use."""
        try:
            for frame in self._frames.feed(chunk):
                event = read_event(frame.data) if frame.data else None
                if event == "unsubscribed":
                    # A new connection brings a new token, and either resumes every channel or is refused.
                    raise Unavailable(f"{self._origin} ended a subscription")
                self._received = frame.id or self._received
                if isinstance(event, Event):
                    self.ready.append((event, self._received))
        except ValueError as error:
            unreadable = TailraceError(f"{self._origin} sent a stream that is not Tailrace's: {error}")
            raise self._temporary_once_started(unreadable) from error
        finally:
            if self.ready:  # an event proves the address right, so from now on retry without a time limit
                self._started, self.backoff = True, Backoff()

    def _temporary_once_started(self, error: TailraceError) -> TailraceError:
        # Once Tailrace has answered at this address, any other answer is a proxy's, as during a deployment.
        if self._started and not isinstance(error, Refused | Unavailable):
            return Unavailable(str(error))
        return error


def sse_query(channels: Sequence[str], after: str | Mapping[str, str] | None, last: int | None) -> Query:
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
