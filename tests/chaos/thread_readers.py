"""Those who read threads: subscribers, readers of the firehose and of history, and a webhook's receiver."""

import asyncio
import threading
import time
from contextlib import suppress

from msgspec.json import decode
from standardwebhooks import Webhook, WebhookVerificationError

from tests.support import API_KEY, bearer
from tests.support.guards import HOOK_SECRET

from .checker import SETTLED_MS
from .http import Surprise, connect
from .records import NOTHING, Reader, Told, now, parse_id
from .subscribers import PASSING, Subscriber

_TYPES = ("message", "edited", "retracted", "deleted", "gap")
_MENDED_MS = 7000  # by then a writer has put a lost cursor back, even if it was paused or cut off
_HELD_SECONDS = 20  # at most: a writer waits 30 for an answer


def enrol(records, kind, name, **more):
    records.threads.readers.append(reader := Reader(kind, name, now(), **more))
    return reader


def told(event, asked):
    id, target, edited = (event.get(key) and parse_id(event[key]) for key in ("id", "target", "edited"))
    return Told(
        now(), asked, event["type"], event["channel"], id, target, edited, event.get("data", "").rstrip()
    )


def known_everywhere(records):
    """Edges hear of a removal a moment after it. By this time, they had heard of all."""
    calms = records.threads.calms
    return min(calms[-1].at, now() - SETTLED_MS) if calms else 0


async def get(port, target, credential=None):
    """The answer, and when it was asked for."""
    asked = now()
    async with connect(port) as http:
        return decode(await http.request("GET", target, bearer(credential))), asked


async def insist(port, target, credential=None):
    while True:
        with suppress(*PASSING):
            return await get(port, target, credential)
        await asyncio.sleep(0.1)


class ThreadSubscriber(Subscriber):
    def _enrol(self, name):
        self.reader = enrol(self._run.records, "subscriber", name, channels=list(self._subscriptions))

    def _note(self, event):
        if event["type"] in ("ping", "ok"):
            return
        if event["type"] not in (*_TYPES, "subscribed"):
            raise Surprise(f"{self.reader.name}: {event}")
        self._positions[event["channel"]] = event["id"]
        if event["type"] in _TYPES:
            self.reader.events.append(told(event, known_everywhere(self._run.records)))


async def follow_firehose(run, reader, ports, cursor, limit):
    """Each request goes to any writer. A page that had to wait was read after the request too."""
    random = run.random(reader.name)
    while True:
        try:
            target = f"/v1/firehose?after={cursor}&limit={limit}&timeout=2"
            page, asked = await get(random.choice(ports), target, API_KEY)
            reader.events += [told(event, asked) for event in page["events"]]
            cursor = page["cursor"]
        except PASSING:
            pass
        except Surprise as surprise:
            run.records.surprises.append(str(surprise))
        if run.stormy.is_set():  # so that it falls behind, and meets entries that were removed or trimmed
            await asyncio.sleep(random.uniform(0, 3 if random.random() < 0.1 else 0.2))
        else:
            await asyncio.sleep(0.01)


async def replay_firehose(reader, port):
    cursor = "0"
    while True:
        page, asked = await insist(port, f"/v1/firehose?after={cursor}&limit=1000&timeout=0", API_KEY)
        reader.events += [told(event, asked) for event in page["events"]]
        if cursor == page["cursor"]:
            return
        cursor = page["cursor"]


async def replay(records, reader, port, channel, cursor):
    """A subscriber that returns from far back, which the edge may serve from its memory."""
    while True:
        asked = known_everywhere(records)
        page, _ = await insist(port, f"/v1/poll/{channel}?after={cursor}&timeout=0")
        reader.events += [told(event, asked) for event in page["events"] if event["type"] in _TYPES]
        if not page["events"]:
            return
        cursor = page["cursor"]


async def read_history(reader, channel, fetch, limit, pages=1000):
    """Newest page first, as a site shows comments."""
    events, before = [], ""
    for _ in range(pages):
        page, asked = await fetch(f"/v1/history/{channel}?limit={limit}{before}")
        events[:0] = [told(message, asked) for message in page["messages"]]
        if "gap" in page:
            events.insert(0, Told(now(), asked, "gap", channel, None))
        if not (page["more"] and page["messages"]):
            break
        before = f"&before={page['messages'][0]['id']}"
    reader.events += sorted(events, key=lambda event: event.type != "gap")


class Receiver:
    """A site's end of the webhook. As a site must, it applies only events later than its channel's last."""

    def __init__(self, run):
        self._run, self._random = run, run.random("receiver")
        self._reader = enrol(run.records, "webhook", "the webhook")
        self._last, self._lock, self._failed = {}, threading.Lock(), False
        self._refused_at = 0
        self._release = None
        self.holding = False

    def doubt(self, faults):
        """Only the delivering writer knows what it has sent. If it ended during a loss, a site reloads."""
        ends = [each for each in faults if each.kind.startswith(("writer: kill", "writer: terminate"))]
        for loss in (each for each in faults if each.loses == "newest"):
            if any(loss.start <= end.end and end.start <= loss.end + _MENDED_MS for end in ends):
                self._reader.events.append(Told(now(), 0, "gap", None, None))
                self._run.counts["webhook cursors that may have been lost for good"] += 1

    def hold(self):
        """Keep the next request waiting until `refuse`."""
        self._release, self.holding = threading.Event(), False

    def refuse(self):
        """The request must be made anew, without what has been removed by now."""
        self._refused_at, release, self._release = now(), self._release, None
        release.set()

    def answer(self, call):
        """Runs in a thread of its own."""
        asked = max(known_everywhere(self._run.records), self._refused_at)
        try:
            body = Webhook(HOOK_SECRET).verify(call.body, call.headers)
        except WebhookVerificationError as error:
            self._run.records.surprises.append(f"a webhook's signature is bad: {error}")
            return 401, {}
        with self._lock:
            events, release = [told(event, asked) for event in body["events"]], self._release
            dice = self._random.random() if self._run.stormy.is_set() else 1
            # Never twice in a row, or a calm would wait out the backoff.
            fails = self._failed = bool(release) or (dice < 0.1 and not self._failed)
            if fails:
                self._reader.passed_over += events
            if not fails or (dice < 0.05 and not release):  # it may fail after it has stored them
                self._apply(events)
        if release:
            self.holding = True
            release.wait(_HELD_SECONDS)
        elif 0.1 <= dice < 0.15:
            time.sleep(1)
        return (self._random.choice([500, 302, None]) if fails else 204), b""

    def _apply(self, events):
        for event in events:
            if event.type == "gap":
                self._reader.events.append(event)
            elif event.id > self._last.get(event.channel, NOTHING):
                self._reader.events.append(event)
                self._last[event.channel] = event.id
            else:
                self._reader.passed_over.append(event)
