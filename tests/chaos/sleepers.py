"""Threads that nobody follows for long, so that they keep going to sleep and being woken."""

import asyncio
from contextlib import suppress
from itertools import count

from tests.support import PATIENCE
from tests.support.stored_objects import plain_objects

from . import thread_readers as readers
from .commenters import Refused
from .journal import object_in, sleeps_and_wakes
from .records import now
from .subscribers import TRANSPORTS

ERASED = "thread:sleepy-erased"
KEPT = {f"thread:sleepy{n}": None for n in range(6)} | {ERASED: None, "thread:sleepy-short": 6}
RULE = 'hibernate_after = "1s"\n'
_PAUSE_SECONDS = 4  # between a thread's changes, on average
_DEEDS = ("channels put to sleep", "channels woken")
IN_FAULTS = tuple(f"{deed} during a fault" for deed in _DEEDS)


def exercised(faults, journals):
    """The counts that each set-up must have, and those that one short storm may lack but no whole run."""
    moments = sleeps_and_wakes(journals)
    during = [sum(any(fault.start <= at <= fault.end for fault in faults) for at in each) for each in moments]
    return dict(zip(_DEEDS, map(len, moments), strict=True)), dict(zip(IN_FAULTS, during, strict=True))


class Sleepers:
    def __init__(self, run, setup, writing):
        self._run, self._setup, self._writing = run, setup, writing
        self._senders = {name: ("ann", None)[number % 2] for number, name in enumerate(KEPT)}
        self._recent = {name: [] for name in KEPT}

    async def actors(self, edges):
        """The first storm finds some threads asleep, and the others about to be."""
        writing = self._writing
        async with asyncio.timeout(2 * PATIENCE):
            await asyncio.gather(*map(self._fill, KEPT))
            await self.still()
            await asyncio.gather(*(writing.post(None, name) for name in list(KEPT)[::3]))
        return [
            *(
                writing.keep_doing(writing.comment, _PAUSE_SECONDS, sender, self._recent[name], [name])
                for name, sender in self._senders.items()
            ),
            writing.keep_doing(writing.erase, 2 * _PAUSE_SECONDS, ERASED),
            self._visit(edges),
        ]

    async def _fill(self, name):
        for large in False, True, False:
            self._recent[name].append((name, await self._writing.post(self._senders[name], name, large)))

    async def _visit(self, edges):
        """Subscribers that read a whole thread and leave, so seldom that each thread has time to sleep."""
        random = self._run.random("visitors of sleepers")
        for number in count():
            await asyncio.sleep(random.uniform(0, 1))
            await self._run.stormy.wait()
            transport, name = random.choice(TRANSPORTS), random.choice(list(KEPT))
            title = f"{transport} visitor {number} of a sleeper"
            visitor = readers.ThreadSubscriber(self._run, title, transport, [name], {"last": 1000}, edges)
            visitor.reader.whole = False
            with suppress(TimeoutError):  # others stay through a calm, which would keep the thread awake
                await asyncio.wait_for(visitor.visit(), 1)
            visitor.reader.left = now()

    async def wake(self):
        """A post, an edit, a retraction and an erasure each meet threads that are asleep."""
        writing = self._writing

        async def change(number, name):
            sender, (_, target) = self._senders[name], self._recent[name][-1]
            with suppress(Refused):  # Redis may have lost the target
                if name == ERASED:
                    await writing.erase(name)
                elif number % 3:
                    await (writing.edit, writing.retract)[number % 3 - 1](sender, name, target)
            self._recent[name].append((name, await writing.post(sender, name)))

        await asyncio.gather(*map(change, count(), KEPT))

    async def all_asleep(self):
        """A thread that Redis has lost, or that was erased last, needs a post before it can sleep."""
        for name, state in (await asyncio.to_thread(self._states)).items():
            if not state or name == ERASED:
                await self._writing.post(None, name)
        await self.still()

    async def still(self):
        while not all(map(object_in, (await asyncio.to_thread(self._states)).values())):
            for link in self._run.client_links.values():  # or a visitor who has left would still count
                link.cut_abandoned()
            await asyncio.sleep(0.2)

    def _states(self):
        return {name: self._setup.state(name) for name in KEPT}

    def objects(self, place):
        """What the sleeping threads hold now. An earlier object may keep removed text for the grace."""
        return plain_objects(place, set(map(object_in, self._states().values()))).values()
