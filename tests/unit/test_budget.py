"""Whom the budget closes, with holders that are no more than names and a clock that the test moves."""

import asyncio
import socket
from types import SimpleNamespace

import pytest
import uvloop

from tailrace_edge.protocols.v1 import conversation
from tailrace_shared.config.limits import Limits
from tailrace_shared.http import budget as budgets
from tailrace_shared.http import paging
from tailrace_shared.http.budget import PROGRESS_BYTES, Budget
from tailrace_shared.http.request import Request
from tailrace_shared.http.serving.poller import Poller
from tailrace_shared.http.serving.sockets import Socket, Sockets
from tailrace_shared.model.counted import Counted, Meter

pytestmark = pytest.mark.anyio

MB = 1_000_000


class Holder:
    evicted = False

    def evict(self):
        self.evicted = True


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(budgets, "time", clock)
    return clock


def holding(budget, size, count=1, **how):
    holders = [Holder() for _ in range(count)]
    for holder in holders:
        budget.hold(holder, size, **how)
    return holders


async def closed(*groups):
    await asyncio.sleep(0)
    return [sum(holder.evicted for holder in group) for group in groups]


async def test_nobody_is_closed_while_there_is_room(clock):
    stalled = holding(budget := Budget(10 * MB), MB, 10)
    clock.now += 1000
    assert await closed(stalled) == [0]
    for holder in stalled:
        budget.release(holder)
    assert budget.used == 0


async def test_those_that_held_most_for_longest_go_first(clock):
    budget = Budget(10 * MB)
    small, large = holding(budget, 1000, 5), holding(budget, 2 * MB)
    clock.now += 5
    later = holding(budget, 2 * MB, 3)
    clock.now += 2
    assert await closed(small, large, later, holding(budget, 2 * MB)) == [0, 1, 0, 0]


async def test_a_large_page_that_moves_outlasts_small_heads_that_trickle(clock):
    budget = Budget(10 * MB)
    reader, heads = holding(budget, 4 * MB), holding(budget, 30_000, 200)
    clock.now += 1.5
    budget.moved(reader[0], PROGRESS_BYTES)
    clock.now += 0.5
    for head in heads:
        budget.hold(head, 30_001)
    assert await closed(reader, heads) == [0, 42]


async def test_waiting_for_us_is_not_stalling(clock):
    budget = Budget(10 * MB)
    post = holding(budget, MB, excused=True)
    clock.now += 100
    stalled = holding(budget, MB, 9)
    clock.now += 2
    assert await closed(post, stalled, holding(budget, 1)) == [0, 2, 0]


@pytest.mark.parametrize("size", [MB, 30 * MB], ids=["within the budget", "larger than the budget"])
async def test_a_shared_page_is_counted_once(clock, size):
    budget, page, crowd = Budget(10 * MB), object(), [Holder() for _ in range(1000)]
    for holder in crowd:
        budget.share(holder, page, size)
    clock.now += 100
    assert await closed(crowd) == [0]
    for holder in crowd[1:]:
        budget.release(holder)
    assert size <= budget.used < size + 1000
    budget.release(crowd[0])
    assert budget.used == 0


async def test_room_for_blobs_comes_only_from_stalled_holders_of_blobs(clock):
    budget, blob = Budget(10 * MB), Counted(b"blob", Meter())
    stalled, moving, other = Holder(), Holder(), Holder()
    for holder, thing in (stalled, blob), (moving, blob), (other, b"page"):
        budget.share(holder, thing, 4)
    clock.now += 2
    budget.moved(moving, PROGRESS_BYTES)
    budget.evict_stalled(lambda: False, Counted)
    assert await closed([stalled], [moving], [other]) == [1, 0, 0]


async def test_a_holder_that_fails_to_close_spares_no_other(clock):
    budget = Budget(10 * MB)
    others, (failing,) = holding(budget, MB, 3), holding(budget, 2 * MB)
    failing.evict = lambda: int("a fault")
    clock.now += 2
    budget.evict_stalled(lambda: False)
    assert (await closed(others), budget.used) == ([3], 0)


def test_a_socket_that_has_closed_can_be_evicted():
    async def run():
        ours, theirs = socket.socketpair()
        with theirs:
            connection = Socket(Sockets(Poller(), 60), ours)
            connection.evict()
            assert ours.fileno() < 0
            connection.evict()

    uvloop.run(run())


async def test_slow_readers_are_waited_for_only_once(clock):
    budget = Budget(10 * MB)
    slow = holding(budget, 2 * MB, 4)
    waiting = asyncio.create_task(budget.room())
    await asyncio.sleep(0)
    assert not waiting.done()
    clock.now += 1.5
    for holder in slow:
        budget.moved(holder, PROGRESS_BYTES)
    await asyncio.wait_for(waiting, 10)
    await asyncio.wait_for(budget.room(), 10)  # the clock stands still, so a wait would never end
    assert await closed(slow) == [0]


async def test_a_page_of_few_bytes_does_not_wait_behind_one_that_needs_room(clock, monkeypatch):
    monkeypatch.setattr(paging, "BUDGET", budget := Budget(10 * MB))
    slow, queues = holding(budget, 2 * MB, 4), paging.Queues(60)

    async def page(size):
        async def read():
            return SimpleNamespace(entries=[SimpleNamespace(record=bytes(size))] * 150, refers=False)

        async with paging.LargePage(queues, b"channel", None) as attempt:
            await attempt.read(b"channel", read)

    large = asyncio.create_task(page(10_000))
    await asyncio.sleep(0)
    await asyncio.wait_for(page(10), 10)
    assert not large.done()
    budget.release(slow[0])
    await asyncio.wait_for(large, 10)


async def test_a_poster_whose_answer_is_on_its_way_is_not_stalled(clock, monkeypatch):
    monkeypatch.setattr(conversation, "BUDGET", budget := Budget(10 * MB))
    client, writer = Holder(), asyncio.get_running_loop().create_future()
    client.full, client.subscribers = True, ()  # as after every write on Quart's lane
    client.credential, client.address, client.conversation, sending = None, "", None, []
    client.services = SimpleNamespace(
        in_force=SimpleNamespace(settings=SimpleNamespace(limits=Limits())),
        access=SimpleNamespace(to_post=lambda *_: (None, None)),
        forwarder=SimpleNamespace(
            send=lambda _: writer, start=lambda work: sending.append(asyncio.create_task(work))
        ),
    )
    client.sink = SimpleNamespace(ending=False)
    conversation.Conversation(client).received(b'{"op":"publish","channel":"c","data":1}', True)
    clock.now += 5
    budget.evict_stalled(lambda: False)
    assert (await closed([client]), budget.used > 0) == ([0], True)
    sending.pop().cancel()


@pytest.mark.parametrize("pair", [b"&ab=cd", b"&a=%62", b"&"])
def test_requests_do_not_keep_their_many_parameters(pair):
    first, second = (Request(b"GET", b"/?n=%d" % n + pair * 1000, {}, "", False, True) for n in (1, 2))
    parsed = first.query
    assert first.query is parsed
    assert (second.parameter("n"), first.parameter("n")) == ("2", "1")
    assert first.query is not parsed
