"""A service: its routes, and all that both lanes must do alike around them (limits, CORS, errors)."""

import asyncio
from collections.abc import Callable, Container, Coroutine, Iterable
from functools import partial
from types import CoroutineType
from typing import Any

import structlog
from msgspec import Struct

from tailrace_shared.config.limits import Limits
from tailrace_shared.model.problems import NotYet, Problem, quoted

from .admission import FEW_PARAMETERS, AdmissionQueue
from .budget import BUDGET
from .origins import Origins
from .request import Request
from .response import Outcome, Pending, Response, refusal
from .stream import Stream

logger = structlog.get_logger()

# A refused request's body is read and dropped up to this size, which keeps its connection usable.
_DISCARDED_BYTES = 64 * 1024
_UNCOUNTED_BYTES = 4096  # a smaller body takes less memory than its task, and the budget ignores it


class Route(Struct, frozen=True):
    method: bytes
    path: bytes  # /v1/NAME, which a channel's name may follow
    handle: Callable[[Request], Outcome]
    # Sees the request before its body: refuses it, or returns how many bytes the body may have.
    admit: Callable[[Request], int] | None = None
    websocket: bool = False
    admission: AdmissionQueue | None = None  # for a route that takes many channels


class Service:
    def __init__(self, routes: Iterable[Route], limits: Limits, origins: Origins | None = None) -> None:
        self.set_limits(limits)
        self.tasks: set[asyncio.Task[None]] = set()
        # By method, for a path that the table lacks. The ASGI lane puts its blueprints here.
        self.other_routes: Callable[[bytes], dict[bytes, Route]] = lambda path: {}
        # For a path that the table lacks, and that is not among `other_paths`.
        self.locate: Callable[[Request], Route | Response | None] = lambda request: None
        self.other_paths: Container[bytes] = ()
        self._origins = origins  # None for a server that browsers must not call
        self._paths: dict[bytes, dict[bytes, Route]] = {}
        for route in routes:
            self._paths.setdefault(route.path, {})[route.method] = route

    def set_limits(self, limits: Limits) -> None:
        self.limits = limits
        self.most_header_bytes = limits.url_bytes + limits.header_bytes  # of a whole header block
        self._surely_fits = min(limits.url_bytes, limits.header_bytes)

    def admit(self, request: Request, block_bytes: int) -> tuple[Route, int] | Response:
        """Judge a request by its headers: its route and the most that its body may hold, or the answer."""
        try:
            if block_bytes > self._surely_fits:
                url_bytes = len(request.target)
                if url_bytes > self.limits.url_bytes or block_bytes - url_bytes > self.limits.header_bytes:
                    raise self._too_long(url_bytes)
            route = self._find(request)
            if not isinstance(route, Route):
                return route
            most = 0 if route.admit is None else route.admit(request)
            if request.length > most:
                raise too_large(most)
        except Exception as error:
            refused, size = failure(error), request.length
            if 0 < size <= _DISCARDED_BYTES and refused.status != 413:
                return Route(request.method, request.path, lambda _: refused), size
            return refused
        return route, most

    def answer(self, route: Route, request: Request, waited: bool = False) -> Response | Pending | Stream:
        if (
            len(request.target) > len(request.path)
            and route.admission is not None
            and not waited
            and (parameters := request.target.count(b"&") + 1) > FEW_PARAMETERS
        ):
            return route.admission.enter(partial(self.answer, route, request, True), parameters)
        try:
            outcome = route.handle(request)
        except NotYet as wait:
            later = Pending()
            wait.until.add_done_callback(
                lambda _: None if later.gone else later.resolve(self.answer(route, request, True))
            )
            return later
        except Exception as error:
            return failure(error)
        if type(outcome) is not CoroutineType:
            return outcome  # type: ignore[return-value]
        # A task of its own, so that a publish completes even if its client leaves.
        pending = Pending()
        task = asyncio.create_task(_resolve(pending, outcome))
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        if (size := len(request.body)) > _UNCOUNTED_BYTES:
            BUDGET.add(size)
            task.add_done_callback(lambda _: BUDGET.add(-size))
        elif request.method == b"GET":  # a page is not worth reading for a client that has left
            pending.abandoned = partial(_give_up, task, outcome)
        return pending

    def cors(self, request: Request) -> bytes:
        if request.cors is not None or self._origins is None:
            return request.cors or b""
        return self._origins.headers(request)

    def oversized(self, start: bytes) -> Response:
        """The answer to a header block that outgrew `most_header_bytes` before it ended."""
        url = start.partition(b"\n")[0].partition(b" ")[2].partition(b" ")[0]
        return refusal(self._too_long(len(url)))

    def _too_long(self, url_bytes: int) -> Problem:
        limits = self.limits
        if url_bytes > limits.url_bytes:
            return Problem("url_too_long", f"the URL is longer than the limit of {limits.url_bytes} bytes")
        return Problem("headers_too_large", f"the headers are over the limit of {limits.header_bytes} bytes")

    def _find(self, request: Request) -> Route | Response:
        path = request.path
        end = path.find(b"/", 4)  # after /v1/
        if end >= 0:
            path, request.rest = path[:end], path[end + 1 :]
        if (methods := self._paths.get(path)) is None:
            if request.path not in self.other_paths and (located := self.locate(request)) is not None:
                return located
            methods = self.other_routes(request.path)
        if not methods:
            raise Problem("not_found", f"there is no route {quoted(request.path.decode('latin-1'))}")
        if self._origins is not None:
            self._origins.check(request)
        route = methods.get(b"GET" if request.method == b"HEAD" else request.method)
        if route is None:
            allowed = b", ".join(methods)
            if request.method == b"OPTIONS":
                preflight = b"" if self._origins is None else self._origins.preflight(request, allowed)
                return Response(204, b"", b"allow: %b\r\n%b" % (allowed, preflight))
            response = refusal(Problem("method_not_allowed", f"this route takes {allowed.decode()}"))
            response.headers += b"allow: %b\r\n" % allowed
            return response
        if route.websocket != request.websocket:
            needs = "needs a WebSocket handshake" if route.websocket else "is not a WebSocket"
            raise Problem("bad_request", f"{path.decode()} {needs}")
        return route


def too_large(most: int) -> Problem:
    detail = f"the body is larger than the limit of {most} bytes" if most else "this route takes no body"
    return Problem("too_large", detail)


def as_problem(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    logger.error("a request failed", exc_info=error)
    return Problem("internal", "the server failed; its log has the cause")


def failure(error: Exception) -> Response:
    return refusal(as_problem(error))


def _give_up(task: asyncio.Task[None], work: Coroutine[Any, Any, Response | Pending | Stream]) -> None:
    task.cancel()
    task.add_done_callback(lambda _: work.close())  # it may never have begun


async def _resolve(pending: Pending, work: Coroutine[Any, Any, Response | Pending | Stream]) -> None:
    try:
        response = await work
    except Exception as error:
        response = failure(error)
    pending.resolve(response)
