"""Pages as compressed WebSocket frames: each message once for all subscribers, a slice of work at a time."""

import asyncio
import math
import time
from collections import OrderedDict, deque
from collections.abc import Generator, Iterator, Sequence
from functools import cache
from typing import Any

import structlog
from msgspec import Struct

from tailrace_edge.hub.feed import Subscriber
from tailrace_shared.config.settings import InForce
from tailrace_shared.http.budget import BUDGET
from tailrace_shared.http.compression import SLICE_BYTES, STATE_BYTES
from tailrace_shared.http.stream import Sink
from tailrace_shared.http.websocket.deflate import deflate
from tailrace_shared.http.websocket.frames import COMPRESSED, frame, payload_of
from tailrace_shared.model.counted import joined
from tailrace_shared.model.events import Event, Page, encode
from tailrace_shared.telemetry import metrics

from .stream import Format, find_behind, write_pieces

logger = structlog.get_logger()

LEAST_BYTES = 256  # a smaller message would shrink by a few bytes
SETUP_BYTES = 512  # starting on a message takes as long as compressing this much
BURST_SECONDS = 4  # of `deflate_bytes_per_second`, which may be used at once
_TURN_BYTES = 2 * SLICE_BYTES  # compressed while delivering, in one turn of the event loop
_ENTRY_BYTES = 300  # of the cache, beside the event's JSON and its frame
_RELEASE_BYTES = 256  # releasing a sink takes as long as compressing this much
_ENVELOPE, _AFTER_CHANNEL, _MOST_ENVELOPE_BYTES = b'{"type":"', b',"id":"', 2048

_Plains = list[tuple[Event, bytes]]  # each event with its plain frame


class Deflated(Struct, eq=False):
    """A page in one wire format and window."""

    pieces: Sequence[bytes] | None = None  # None until it is compressed
    saved: int = 0  # bytes, for each subscriber
    waiting: deque[Sink] | None = None  # while it is compressed between other work


class Form(Struct, frozen=True):
    format: Format
    window: int

    def __call__(self, _: Page) -> Deflated:
        return Deflated()


form_of = cache(Form)


class Deflater:
    def __init__(self, in_force: InForce) -> None:
        self._in_force = in_force
        self._frames: OrderedDict[tuple[Form, bytes], bytes] = OrderedDict()  # by the event's JSON
        self._cached_bytes = self._turn_bytes = 0
        self._rate_met_at = 0.0  # when the work so far will have averaged out at the allowed rate
        self._jobs: deque[Iterator[int]] = deque()
        self._begun: set[tuple[Form, object]] = set()

    def write_page(self, form: Form, subscribers: list[Subscriber], page: Page) -> None:
        """A page that takes long waits in its sinks uncompressed, so all that follows it stays in order."""
        result = page.wrapped(form)
        if result.pieces is None and result.waiting is None:
            self._begin(form, page, result)
        if result.pieces is not None:
            metrics.DEFLATE_SAVED_BYTES.add(result.saved * len(subscribers))
            if result.pieces:
                write_pieces(subscribers, result.pieces)
                if page.perishable:
                    find_behind(subscribers, result.pieces)
        elif result.waiting is not None:
            for subscriber in subscribers:
                session: Any = subscriber.client
                session.spoke_at, session.full = session.registry.now, True
                session.sink.withhold(page.encoded(form.format))
                result.waiting.append(session.sink)

    def _begin(self, form: Form, page: Page, result: Deflated) -> None:
        plains = [(event, encode(event, form.format)) for event in page.events if event.json]
        work = 0
        for event, plain in plains:
            if len(plain) >= LEAST_BYTES and self._known(form, event) is None:
                work += SETUP_BYTES + len(plain)
        held = 2 * work + STATE_BYTES
        if work <= min(SLICE_BYTES, _TURN_BYTES - self._turn_bytes):
            if work and not self._turn_bytes:
                asyncio.get_running_loop().call_soon(self._end_turn)
            self._turn_bytes += work
            deque(self._compress(form, plains, result, SLICE_BYTES), 0)
        elif self._within_rate() and BUDGET.has_room(held):
            BUDGET.add(held)
            result.waiting = deque()
            steps = self._compress(form, plains, result, math.inf)
            self._jobs.append(_job(steps, page.encoded(form.format), result, held))
            if len(self._jobs) == 1:
                asyncio.get_running_loop().call_soon(self._work)
        else:
            deque(self._compress(form, plains, result, 0), 0)

    def _end_turn(self) -> None:
        self._turn_bytes = 0

    def _work(self) -> None:
        """The jobs take turns, so that a comment does not wait for a large message."""
        jobs, done = self._jobs, 0
        while jobs and done < SLICE_BYTES:
            if (size := next(jobs[0], None)) is None:
                jobs.popleft()
            else:
                done += size
                jobs.rotate(-1)
        if jobs:
            asyncio.get_running_loop().call_soon(self._work)

    def _compress(self, form: Form, plains: _Plains, result: Deflated, most: float) -> Iterator[int]:
        """Yields the work done, in bytes. A frame over `most` bytes stays plain, unless it is known."""
        frames, saved = [], 0
        for event, plain in plains:
            packed = None
            while SLICE_BYTES < len(plain) <= most and (form, event.large or event.json) in self._begun:
                yield SETUP_BYTES  # another page's job has it
            if len(plain) >= LEAST_BYTES and (packed := self._known(form, event)) is None:
                if len(plain) <= most and self._within_rate():
                    packed = yield from self._frame(form, event, plain)
                else:
                    metrics.DEFLATE_SKIPPED.add()
            frames.append(packed or plain)
            saved += len(plain) - len(frames[-1])
        result.pieces, result.saved = joined(frames), saved

    def _frame(self, form: Form, event: Event, plain: bytes) -> Generator[int, None, bytes]:
        """Empty if compressing does not pay."""
        payload, key = payload_of(plain), (form, event.large or event.json)
        # A channel's name may be a secret, which a poster could guess at by the sizes of frames.
        start = bytes(payload[:_MOST_ENVELOPE_BYTES])
        apart = max(0, start.find(_AFTER_CHANNEL)) if start.startswith(_ENVELOPE) else 0
        self._spend(SETUP_BYTES + len(payload))
        self._begun.add(key)
        try:
            data = yield from deflate(payload, form.window, apart)
        finally:
            self._begun.discard(key)
        packed = data and frame(data, plain[0] | COMPRESSED)
        if event.large is not None:
            packed = event.large.keep(form, packed)
        else:
            self._keep((form, event.json), packed)
        yield SETUP_BYTES
        return packed

    def _known(self, form: Form, event: Event) -> bytes | None:
        return self._frames.get((form, event.json)) if event.large is None else event.large.kept(form)

    def _keep(self, key: tuple[Form, bytes], packed: bytes) -> None:
        if key not in self._frames:
            self._frames[key] = packed
            self._cached_bytes += _ENTRY_BYTES + len(key[1]) + len(packed)
        while self._cached_bytes > self._in_force.settings.limits.deflate_cache_bytes:
            (_, json), oldest = self._frames.popitem(last=False)
            self._cached_bytes -= _ENTRY_BYTES + len(json) + len(oldest)

    def _within_rate(self) -> bool:
        rate = self._in_force.settings.limits.deflate_bytes_per_second
        return rate is not None and self._rate_met_at < time.monotonic() + BURST_SECONDS

    def _spend(self, size: int) -> None:
        if rate := self._in_force.settings.limits.deflate_bytes_per_second:
            self._rate_met_at = max(self._rate_met_at, time.monotonic()) + size / rate


def _job(steps: Iterator[int], plain: Sequence[bytes], result: Deflated, held: int) -> Iterator[int]:
    """Compress a page, and then release the sinks that wait for it."""
    try:
        yield from steps
    except Exception:  # the sinks must still be released
        logger.exception("compressing a page failed")
    pieces = result.pieces = result.pieces if result.pieces and result.saved else plain
    while result.waiting:
        if result.waiting.popleft().release(plain, pieces):
            metrics.DEFLATE_SAVED_BYTES.add(result.saved)
        yield _RELEASE_BYTES
    BUDGET.add(-held)
