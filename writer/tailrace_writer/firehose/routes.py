"""/v1/firehose: a long poll over every channel whose rule asks for it."""

import asyncio
from collections.abc import Callable

from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Response
from tailrace_shared.http.routes import Route
from tailrace_shared.model.events import listed
from tailrace_shared.model.names import check_pattern
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.firehose.reader import Batch, Firehose

DEFAULT_LIMIT, MOST_LIMIT = 100, 1000
DEFAULT_SECONDS, MOST_SECONDS = 25, 300


class FirehosePolls:
    def __init__(self, firehose: Firehose, admit: Callable[[Request], int]) -> None:
        self.admit = admit
        self._firehose = firehose
        self._draining: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def drain(self) -> None:
        """Answer the polls that wait, and let no more wait."""
        if not self._draining.done():
            self._draining.set_result(None)

    async def poll(self, request: Request) -> Response:
        request.refuse_raw()
        if request.channels():  # ignoring it would hand over every channel
            raise Problem("bad_parameter", "the firehose takes no channel; choose channels with ?match=")
        if request.parameter("cursor"):  # ignoring it would skip to now, with no gap
            raise Problem("bad_parameter", "give the cursor as ?after=")
        match = check_pattern(request.parameter("match") or "*")
        limit = request.number("limit", 1, MOST_LIMIT) or DEFAULT_LIMIT
        seconds = request.seconds("timeout", DEFAULT_SECONDS, MOST_SECONDS)
        if (after := request.parameter("after")) is None:
            batch = Batch([], await self._firehose.now(), False)
        else:
            after = await self._firehose.resolve(after)
            batch = await self._firehose.read(after, match, limit, seconds=seconds, stop=self._draining)
            self.admit(request)  # again, since a reload may have withdrawn its key while it waited
        return Response.of_pieces(
            listed(b'{"events":[', batch.events, b'],"cursor":"%b"}' % batch.cursor.encode())
        )


def firehose_routes(polls: FirehosePolls) -> list[Route]:
    return [Route(b"GET", b"/v1/firehose", polls.poll, admit=polls.admit)]
