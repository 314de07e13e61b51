"""One subscription across all its connections: what to ask for, where it has got to, when to reconnect."""

import json
from collections import deque
from collections.abc import Mapping, Sequence

import httpx

from tailrace.client.backoff import Backoff
from tailrace.client.calls import Query, channel_names, set_token
from tailrace.client.errors import Refused, TailraceError, Unavailable, error_for, origin
from tailrace.client.events import Event, Signal, read_event
from tailrace.client.presence import Rosters
from tailrace.client.sse import FrameReader

# Seconds. A revocation covers the rest of its second, so a token that is signed sooner would be refused too.
_AFTER_REVOCATION = 1.0


class Inbox:
    """The events that have arrived and have not been handed out, and the cursor of those that have."""

    def __init__(self, cursor: str | None, retry_for: float) -> None:
        self.cursor = cursor
        self.started = False  # whether Tailrace has answered
        self.backoff = Backoff(retry_for)
        self.ready: deque[tuple[Event, str | None]] = deque()  # each event with the cursor after it

    def take(self) -> Event:
        event, self.cursor = self.ready.popleft()
        return event

    def _start(self) -> None:
        """An answer proves the address right, so from now on retry without a time limit."""
        self.started, self.backoff = True, Backoff()

    def _temporary_once_started(self, error: TailraceError) -> TailraceError:
        # Once Tailrace has answered at this address, any other answer is a proxy's, as during a deployment.
        if self.started and not isinstance(error, Refused | Unavailable):
            return Unavailable(str(error))
        return error


class Follower(Inbox):
    """Does no I/O. A subscription sends `request`, passes what arrives to `feed`, and empties `ready`."""

    def __init__(
        self, request: httpx.Request, cursor: str | None, retry_for: float, presence: bool, signals: bool
    ) -> None:
        super().__init__(cursor, retry_for)
        self._rosters = Rosters() if presence else None
        self._signals = signals
        self._request = request
        self._frames = FrameReader()
        self._origin = origin(request.url)
        self._received: str | None = None  # the cursor after all that has arrived, taken or not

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
                event = self._read(frame.data) if frame.data else None
                if event == "unsubscribed":
                    # A new connection brings a new token, and either resumes every channel or is refused.
                    code = json.loads(frame.data or "").get("code")
                    wait = _AFTER_REVOCATION if code == "token_revoked" else 0
                    raise Unavailable(f"{self._origin} ended a subscription ({code})", wait)
                self._received = frame.id or self._received
                if isinstance(event, Event):
                    self.ready.append((event, self._received))
        except ValueError as error:
            unreadable = TailraceError(f"{self._origin} sent a stream that is not Tailrace's: {error}")
            raise self._temporary_once_started(unreadable) from error
        finally:
            if self.ready:
                self._start()

    def _read(self, text: str) -> Event | str | None:
        event = read_event(text)
        if event == "presence" and self._rosters:
            return self._rosters.read(text)
        return None if isinstance(event, Signal) and not self._signals else event


def sse_query(channels: Sequence[str], after: str | Mapping[str, str] | None, last: int | None) -> Query:
    if not channels:
        raise ValueError("name at least one channel")
    names = channel_names("subscribe", channels)
    if after is not None and last is not None:
        raise ValueError("give after or last, not both")
    if after is None or isinstance(after, str):
        return [*(("channel", name) for name in names), ("after", after), ("last", last)]
    if set(after) != set(names):
        raise ValueError("after must have one ID for each channel, and no others")
    return [pair for name in names for pair in (("channel", name), ("after", after[name]))]
