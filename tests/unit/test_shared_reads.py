"""Requests that share reads, when some of them leave and some reads fail."""

import asyncio

import pytest

from tailrace_shared.http.sharing import SharedReads

pytestmark = pytest.mark.anyio


class Source:
    """Each read is a future, which the test ends."""

    def __init__(self):
        self.shared, self.reads = SharedReads(), []

    async def _read(self):
        self.reads.append(result := asyncio.get_running_loop().create_future())
        return await result

    async def ask(self, key="key"):
        request = asyncio.create_task(self.shared.get(key, self._read))
        await settle()
        return request


async def settle():
    for _ in range(10):
        await asyncio.sleep(0)


async def test_those_who_come_during_a_read_share_the_next_whatever_became_of_it():
    source = Source()
    first, leaver, stayer = [await source.ask() for _ in range(3)]
    leaver.cancel()
    assert len(source.reads) == 1
    source.reads[0].set_exception(OSError())
    await settle()
    source.reads[1].set_result("second")
    assert (type(first.exception()), await stayer, len(source.reads)) == (OSError, "second", 2)


async def test_a_read_that_all_have_left_ends_and_leaves_nothing():
    source = Source()
    first, second = await source.ask(), await source.ask()
    second.cancel()
    await settle()
    third, other = await source.ask(), await source.ask("other")
    assert len(source.reads) == 2  # the third still waits for the first
    for request in first, other, third:
        request.cancel()
        await settle()
    assert [read.cancelled() for read in source.reads] == [True] * 3
    assert vars(source.shared) == vars(SharedReads())
