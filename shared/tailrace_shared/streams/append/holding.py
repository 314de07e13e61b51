"""Messages that wait for their channel to wake, while other channels go on."""

import asyncio
from collections.abc import Callable, Iterable

from tailrace_shared.connections.errors import Damaged, Full
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.hibernation.waker import Need, Waker

from .call import ASLEEP, Bundle, fail

HELD_BYTES = 64 * 1024 * 1024  # apart from the queue's own, so that a slow store makes no other channel busy
HELD_SECONDS = 20
_BUNDLE_BYTES = 1024  # beside its records


class Holding:
    """All of a channel's messages come here while it is in `channels`, and go back in their order."""

    def __init__(self, waker: Waker, release: Callable[[list[Bundle]], None]) -> None:
        self.channels: dict[bytes, list[Bundle]] = {}
        self._waker = waker
        self._release = release
        self._bytes = 0

    def sift(self, answered: Iterable[Bundle]) -> list[Bundle]:
        """Hold the messages that met a sleeping channel. Returns the bundles that are settled."""
        settled = []
        for bundle in answered:
            if again := [append for append in bundle.appends if append.problem is ASLEEP]:
                if (channel := again[0].channel) not in self.channels:
                    self.channels[channel] = []
                    self._waker.detached(self._wake(channel))
                self.hold(Bundle(again, bundle.size, bundle.done))
            else:
                settled.append(bundle)
        return settled

    def hold(self, bundle: Bundle) -> None:
        if self._bytes > HELD_BYTES:
            _refuse(
                bundle, Problem("busy", "the writer has too much waiting for channels to wake; try again")
            )
        else:
            self.channels[bundle.appends[0].channel].append(bundle)
            self._bytes += bundle.size + _BUNDLE_BYTES

    async def _wake(self, channel: bytes) -> None:
        held, problem = self.channels[channel], None
        tried = [append for bundle in held for append in bundle.appends if append.problem is ASLEEP]
        need = Need.POST if all(append.from_client for append in tried) else Need.PUBLISH
        try:
            async with asyncio.timeout(HELD_SECONDS):
                if tried:
                    await self._waker.wake(channel, need)
        except TimeoutError:
            problem = Problem("unavailable", "the channel is still waking; try again")
        except Exception as error:
            problem = error.with_traceback(None) if isinstance(error, Problem) else Damaged(repr(error))
        del self.channels[channel]
        self._bytes -= sum(bundle.size + _BUNDLE_BYTES for bundle in held)
        again = []
        for bundle in held:
            # After a 503 the sender repeats a message, so the later ones fail too, and keep their order.
            # After a 507 those may be repeats, or the backend's, for which Redis has more room.
            if problem and (bundle.appends[0].problem is ASLEEP or not isinstance(problem, Full)):
                _refuse(bundle, problem)
                continue
            for append in bundle.appends:
                append.problem = None
            again.append(bundle)
        self._release(again)


def _refuse(bundle: Bundle, problem: Problem) -> None:
    fail(bundle.appends, problem)
    asyncio.get_running_loop().call_soon(bundle.done)
