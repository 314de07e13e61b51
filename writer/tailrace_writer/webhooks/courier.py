"""Serving one webhook, a job: read the firehose, mark the request in Redis, POST it, move the cursor."""

import asyncio
import random
import secrets
import time

import structlog

from tailrace_shared.config.settings import InForce
from tailrace_shared.config.webhooks import Webhook
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.http.client import NoAnswer, Outgoing
from tailrace_shared.http.signing import signed_headers
from tailrace_shared.model import events
from tailrace_shared.model.digests import digest
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.firehose.reader import Firehose
from tailrace_shared.streams.lease import Lease
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.webhooks.bookmarks import Bookmark, Bookmarks
from tailrace_shared.telemetry import metrics
from tailrace_writer.jobs.job import Job

logger = structlog.get_logger()

BATCH_EVENTS = 500
BATCH_BYTES = 96_000  # with commas and brackets, still under the lowest usual limit: Express's 100 kB
ANSWER_SECONDS = 30
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 1, 60
_WAIT_SECONDS = 1  # for events, and so the longest that a moved cursor goes unnoticed
_STEP_SECONDS = 0.2
_FEWEST_EVENTS = 20  # to ask for, so that one large event does not slow the small ones after it
_ERROR_CHARACTERS = 200


class Courier:
    def __init__(self, webhook: Webhook, log: Log, firehose: Firehose, in_force: InForce) -> None:
        self.webhook = webhook
        self.bookmarks = Bookmarks(log, webhook.name)
        self.job = Job(log, self.bookmarks.key, lambda: b"", {})
        self._firehose = firehose
        self._in_force = in_force
        self._failures = 0  # in a row
        self._fitting = BATCH_EVENTS  # at the last batch's size; more would be read only to be dropped
        self.turn = asyncio.Lock()  # held from the marking of a request until its outcome is saved
        self._receiver = Outgoing(webhook.url)

    async def run(self) -> None:
        await self.job.run({self._deliver: _STEP_SECONDS})

    async def _deliver(self, _: Lease) -> None:
        """Returns when a save is refused: the lease has gone, or the cursor was moved."""
        bookmark: Bookmark | None = await self.bookmarks.look()
        while bookmark and bookmark.version and (bookmark := await self._step(bookmark)):
            if bookmark.error:
                await self._back_off(bookmark)
            else:
                self._failures = 0
            bookmark = self.bookmarks.latest

    async def _step(self, old: Bookmark) -> Bookmark | None:
        """Each attempt reads its events again, so none waits in memory, and no removed text is sent."""
        save, writer, name = self.bookmarks.save, self.job.writer, self.webhook.name
        try:
            batch = await self._firehose.read(
                old.cursor, self.webhook.match, self._fitting, BATCH_BYTES, _WAIT_SECONDS, old.end or None
            )
        except Unavailable:
            raise
        except Problem as problem:  # such as a blob store that is away
            return await self._failed(old, f"cannot read the events: {problem.detail}")
        except Exception as fault:  # it would end each writer in turn, and with them all publishing
            logger.error("a webhook cannot read the firehose", webhook=name, exc_info=fault, every=60)
            return await self._failed(old, "cannot read the events; the writer's log has the cause")
        if not batch.events:
            is_still = old == Bookmark(batch.cursor, version=old.version)
            return old if is_still else await save(writer, old, Bookmark(batch.cursor))
        body = b"".join(events.listed(b'{"events":[', batch.events, b"]}"))
        self._fitting = max(_FEWEST_EVENTS, min(BATCH_EVENTS, len(batch.events) * BATCH_BYTES // len(body)))
        async with self.turn:
            # With its end in Redis, any writer can make the same request again.
            request = Bookmark(old.cursor, batch.cursor, old.nonce or secrets.token_hex(8), old.error)
            if (marked := await save(writer, old, request)) is None:
                return None
            # The ID covers the body, so a changed one is no repeat.
            if error := await self.post(digest(marked.nonce.encode(), marked.end.encode(), body), body):
                metrics.WEBHOOK_FAILURES.add(1, name)
                return await self._failed(marked, error)
            metrics.WEBHOOK_EVENTS.add(len(batch.events), name)
            if old.error:
                logger.info("a webhook works again", webhook=name)
            return await save(writer, marked, Bookmark(batch.cursor))

    async def post(self, name: bytes, body: bytes) -> str:
        """`name` is the request's ID. Returns what went wrong, if anything."""
        headers = signed_headers(self._in_force.settings.secrets.hook_keys, name, body)
        headers[b"user-agent"] = b"Tailrace"  # firewalls often refuse a request that has none
        try:
            status = await self._receiver.notify(headers, body, seconds=ANSWER_SECONDS)
        except NoAnswer as error:
            return str(error)
        if 300 <= status < 400:
            return f"status {status}; redirects are not followed"
        if status == 413:
            return f"status 413 for a body of {len(body)} bytes"
        return "" if 200 <= status < 300 else f"status {status}"

    def report(self, error: str) -> str:
        """Log a failure. Returns it as short as Redis keeps it."""
        name, error = self.webhook.name, error[:_ERROR_CHARACTERS]
        logger.warning(f"the webhook {name} failed, and will be retried", webhook=name, cause=error, every=60)
        return error

    async def _failed(self, old: Bookmark, error: str) -> Bookmark | None:
        error = self.report(error)
        return await self.bookmarks.save(
            self.job.writer, old, Bookmark(old.cursor, old.end, old.nonce, error)
        )

    async def _back_off(self, failed: Bookmark) -> None:
        """Ends early if the cursor is moved."""
        seconds = min(FIRST_RETRY_SECONDS * 2 ** min(self._failures, 10), LAST_RETRY_SECONDS)
        deadline = time.monotonic() + seconds * random.uniform(0.75, 1)
        self._failures += 1
        while time.monotonic() < deadline:
            await asyncio.sleep(_STEP_SECONDS)
            if self.bookmarks.latest.cursor != failed.cursor or not self.bookmarks.latest.error:
                self._failures = 0
                return
