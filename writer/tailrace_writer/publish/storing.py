"""Handing a request's messages to the log, inside the request's trace if there is one."""

import asyncio
from collections.abc import Callable, Sequence
from types import CoroutineType
from typing import Any

from structlog.contextvars import bound_contextvars

from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Outcome, Pending, Response
from tailrace_shared.http.routes import failure
from tailrace_shared.model import records
from tailrace_shared.streams.append.appender import Append
from tailrace_shared.telemetry import tracing

from .large import Offloader


class Storing:
    """One request's way to the log."""

    __slots__ = ("_offloader", "_trace")

    def __init__(self, offloader: Offloader, trace: tracing.Publishing | None = None) -> None:
        self._offloader = offloader
        self._trace = trace

    def submit(self, appends: Sequence[Append], answer: Callable[[], Response]) -> Pending:
        if self._trace is not None and (trace := self._trace.appending()):
            for append in appends:
                append.record = records.with_trace(append.record, trace)
        pending = Pending()
        self._offloader.submit(appends, lambda: pending.resolve(answer()))
        return pending

    async def store(self, appends: Sequence[Append], answer: Callable[[], Response]) -> Response:
        return await _awaited(self.submit(appends, answer))


def publishing_route(
    offloader: Offloader, handle: Callable[[Request, Storing], Outcome]
) -> Callable[[Request], Outcome]:
    tracer = tracing.tracer
    if tracer is None:
        untraced = Storing(offloader)
        return lambda request: handle(request, untraced)

    async def traced(request: Request) -> Response:
        trace = tracing.Publishing(tracer, request.headers, request.admitted and request.admitted[0])
        with bound_contextvars(trace_id=trace.trace_id):
            try:
                outcome = handle(request, Storing(offloader, trace))
                if isinstance(outcome, Pending):
                    outcome = await _awaited(outcome)
                elif isinstance(outcome, CoroutineType):
                    outcome = await outcome
            except Exception as error:
                outcome = failure(error)
        assert isinstance(outcome, Response), "a publish is never a stream"
        trace.end(outcome.status)
        return outcome

    return traced


async def _awaited(pending: Pending) -> Response:
    answered: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
    pending.then(answered.set_result)
    response: Response = await asyncio.shield(answered)
    return response
