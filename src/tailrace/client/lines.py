"""A request whose answer is NDJSON that takes a while: its results, and whether it came whole."""

from collections.abc import Callable, Iterator
from typing import Generic

import httpx
import msgspec

from tailrace.client.calls import T, from_tailrace
from tailrace.client.errors import Problem, Unavailable, origin
from tailrace.client.sse import LARGEST_FRAME


class _Line(msgspec.Struct):
    error: Problem | None = None
    done: bool = False


class Lines(Generic[T]):
    """Does no I/O. A client sends `request`, passes what arrives to `feed`, and then calls `end`.

    `read` turns a line into a result, or None. With `until_done`, the last line must have `"done": true`.
    """

    def __init__(
        self,
        request: httpx.Request,
        read: Callable[[bytes], T | None],
        *,
        until_done: bool = False,
        on_result: Callable[[T], object] | None = None,
    ) -> None:
        self._request, self._read, self._on_result = request, read, on_result
        self._unfinished = until_done
        self._started = False
        self._rest = bytearray()

    def request(self) -> httpx.Request:
        self._rest.clear()
        return self._request

    @staticmethod
    def is_stream(response: httpx.Response) -> bool:
        kind: str = response.headers.get("content-type", "")
        return response.status_code == 200 and kind.lower().startswith("application/x-ndjson")

    def feed(self, chunk: bytes) -> Iterator[T]:
        for piece in chunk.splitlines(keepends=True):
            self._rest += piece
            with from_tailrace(self._request.url):
                if len(self._rest) > LARGEST_FRAME:
                    raise ValueError("a line is too long")
                if not piece.endswith(b"\n"):
                    continue
                text = bytes(self._rest).strip()
                self._rest.clear()
                result = self._result(text) if text else None
            if result is not None:
                if self._on_result:
                    self._on_result(result)
                yield result

    def end(self) -> None:
        if self._unfinished or self._rest:
            raise Unavailable(f"{origin(self._request.url)} did not send the last line")

    def check_unstarted(self, fault: Unavailable | httpx.RequestError) -> None:
        """Raises unless the request may go again: a second answer would repeat results, or count from 0."""
        if self._started:
            why = str(fault) or type(fault).__name__
            raise Unavailable(f"the answer broke off, and it is safe to ask again: {why}") from fault

    def _result(self, text: bytes) -> T | None:
        line = msgspec.json.decode(text, type=_Line)
        if line.error:
            raise line.error.error()
        self._started = True
        self._unfinished &= not line.done
        return self._read(text)
