"""Faults of edges, writers and the links between them. Each kind of fault gets its turn."""

import asyncio
import os
import signal

from tests.support import eventually
from tests.support.ports import is_listening

from .records import Fault, now

WORKERS = 2  # of a server that has several


async def _start(server):
    server.launch()
    await eventually(lambda: is_listening(server.port), "a server to listen again", timeout=60)


async def kill(server, seconds):
    server.kill()
    await eventually(lambda: not is_listening(server.port), "its workers to let go of the port")
    await _start(server)


async def kill_worker(server, seconds):
    def workers():
        return server.family() - {server.pid}

    await eventually(lambda: len(workers()) == WORKERS, "its workers to start")
    os.kill(victim := min(workers()), signal.SIGKILL)
    await eventually(lambda: len(workers() - {victim}) == WORKERS, "a worker to be replaced")


async def terminate(server, seconds):
    server.send_signal(signal.SIGTERM)
    await eventually(lambda: not server.running, "a server to drain")
    assert server.wait() == 0, server.log[-2000:]
    await _start(server)


async def pause(server, seconds):
    with server.paused():
        await asyncio.sleep(seconds)


async def cut(link, seconds):
    with link.refusing():
        await asyncio.sleep(seconds / 2)


async def stall(link, seconds):
    """Carry nothing for a while, and then everything: also requests whose sender has given up."""
    with link.admitting_nobody(), link.stalled():
        await asyncio.sleep(seconds)


async def lose_replies(link, seconds):
    link.lose_replies()
    await asyncio.sleep(seconds / 4)
    link.cut()


async def silence(link, seconds):
    link.silence()
    await asyncio.sleep(seconds)


SERVER_FAULTS = (kill, terminate, pause)
LINK_FAULTS = (cut, stall, lose_replies, silence)


def deal(random, cards):
    """All of `cards` in a random order, again and again."""
    while True:
        yield from random.sample(cards, len(cards))


class RedisFaults:
    """Redis has one fault at a time, since no set-up promises to survive two at once."""

    def __init__(self, setup, random):
        self._setup, self._random = setup, random
        self._deck = deal(random, list(setup.faults))

    async def inflict(self):
        await asyncio.sleep(self._random.uniform(0.3, 2))
        name, start = next(self._deck), now()
        await asyncio.to_thread(getattr(self._setup, name))
        loses, rivals = self._setup.faults[name], name in self._setup.two_primaries
        return Fault(f"Redis: {name.replace('_', ' ')}", start, now(), loses, rivals)


class OtherFaults:
    """Each of `victims` is a tuple: a name such as "edge", its faults, and the servers or links so named."""

    def __init__(self, victims, random):
        self._random = random
        cards = [(kind, fault, members) for kind, faults, members in victims for fault in faults]
        self._deck = deal(random, [card for card in cards if card[2]])

    async def inflict(self):
        await asyncio.sleep(self._random.uniform(0, 0.5))
        (kind, fault, members), start = next(self._deck), now()
        # Mostly brief, but now and then past every timeout.
        seconds = (
            self._random.uniform(3, 6) if self._random.random() < 0.25 else self._random.uniform(0.1, 1.5)
        )
        await fault(self._random.choice(members), seconds)
        return Fault(f"{kind}: {fault.__name__.replace('_', ' ')}", start, now())
