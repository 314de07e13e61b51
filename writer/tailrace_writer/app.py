"""The writer's routes."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct

from tailrace_shared import bodies
from tailrace_shared.credentials import is_among
from tailrace_shared.history import history
from tailrace_shared.log.appending import Append, Appender
from tailrace_shared.log.store import Store
from tailrace_shared.problems import Problem
from tailrace_shared.serving.http import Outcome, Pending, Request
from tailrace_shared.serving.routing import Route
from tailrace_shared.serving.server import serve
from tailrace_shared.settings import Settings

from . import batches, publishing


class WriterSettings(Struct, frozen=True):
    api_keys: Sequence[bytes]
    wait_replicas: int


def run_writer(settings: Settings, own: WriterSettings) -> int:
    return serve("writer", settings, lambda store: Writer(settings, own, store))


class Writer:
    origins = None  # its key does not belong in a browser

    def __init__(self, settings: Settings, own: WriterSettings, store: Store) -> None:
        self._own = own
        self._store = store
        self._config = settings.config
        self._appender = Appender(store, own.wait_replicas)

    def routes(self) -> list[Route]:
        return [
            Route(b"POST", b"/v1/publish", self._publish, admit=self._admit_publish),
            Route(b"GET", b"/v1/history", self._history, admit=self._admit_backend),
        ]

    def tasks(self) -> Sequence[Callable[[], Awaitable[None]]]:
        return ()

    async def drain(self) -> None:
        """It holds no clients."""

    def _admit_backend(self, request: Request) -> int:
        key = request.bearer()
        if key is None:
            raise Problem("unauthorized", "the writer needs the header Authorization: Bearer <API key>")
        if not is_among(key, self._own.api_keys):
            raise Problem("unauthorized", "the API key is wrong")
        return 0

    def _admit_publish(self, request: Request) -> int:
        self._admit_backend(request)
        if not request.channels():
            return self._config.limits.batch_bytes
        channel = request.channel()
        request.grant = channel, self._config.rules.of(channel)
        return self._config.limits.message_bytes

    def _publish(self, request: Request) -> Outcome:
        if request.grant is None:
            return self._publish_batch(request)
        channel, rule = request.grant
        kind, body = bodies.classify(
            request.headers.get(b"content-type", b""), request.body, self._config.limits
        )
        event, sender = request.parameter("event"), request.parameter("sender")
        key = publishing.idempotency_key(request)
        append = publishing.prepare(channel, rule, kind, body, event, sender, None, key)
        pending = Pending()
        self._appender.submit((append,), lambda: pending.resolve(publishing.answer(append)))
        return pending

    def _publish_batch(self, request: Request) -> Outcome:
        if b"idempotency-key" in request.headers:
            raise Problem("bad_key", 'a batch takes no Idempotency-Key header; give each item a "key"')
        items = batches.parse(request.body, self._config)
        appends = [item for item in items if isinstance(item, Append)]
        if not appends:
            return batches.answer(items)
        pending = Pending()
        self._appender.submit(appends, lambda: pending.resolve(batches.answer(items)))
        return pending

    def _history(self, request: Request) -> Outcome:
        channel, config = request.channel(), self._config
        return history(self._store, config.limits, request, channel, config.rules.of(channel))
