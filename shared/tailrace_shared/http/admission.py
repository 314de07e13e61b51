"""A queue for requests that name many channels, since each costs as much as one request for each channel.

They are let in a few at a time, so new connections behind them are accepted and served meanwhile.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable
from functools import partial

from .response import Pending, Response
from .stream import Stream

FEW_PARAMETERS = 8  # a request with no more goes straight in
_PARAMETERS_A_TURN = 200
_MOST_PAUSE_SECONDS = 0.05  # so that the queue empties even while Redis is away

Answer = Callable[[], Response | Pending | Stream]


class AdmissionQueue:
    def __init__(self, is_behind: Callable[[], bool]) -> None:
        """`is_behind` says whether many reads are still due for the requests that were let in before."""
        self._is_behind = is_behind
        self._waiting: OrderedDict[Pending, tuple[Answer, int]] = OrderedDict()
        self._arrived = asyncio.Event()

    def enter(self, answer: Answer, parameters: int) -> Pending:
        pending = Pending()
        pending.abandoned = partial(self._waiting.__delitem__, pending)
        self._waiting[pending] = answer, parameters
        self._arrived.set()
        return pending

    async def run(self) -> None:
        while await self._arrived.wait():
            self._let_some_in()
            deadline = time.monotonic() + _MOST_PAUSE_SECONDS
            await asyncio.sleep(0)
            while self._is_behind() and time.monotonic() < deadline:
                await asyncio.sleep(0.001)

    def _let_some_in(self) -> None:
        room = _PARAMETERS_A_TURN
        while self._waiting and room > 0:
            pending, (answer, parameters) = self._waiting.popitem(last=False)
            room -= parameters
            pending.abandoned = None
            # In a callback of its own, so that a fault in one connection does not end this task.
            asyncio.get_running_loop().call_soon(_resolve, pending, answer)
        if not self._waiting:
            self._arrived.clear()


def _resolve(pending: Pending, answer: Answer) -> None:
    if not pending.gone:
        pending.resolve(answer())
