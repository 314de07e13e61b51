"""What reads of a sleeping channel fetch and hold, and what they make of damage."""

import asyncio
import time

import pytest

from tailrace_shared.blobs import part_cache
from tailrace_shared.blobs.objects import Objects
from tailrace_shared.blobs.part_cache import SHARE, PartCache
from tailrace_shared.blobs.store import Unreachable
from tailrace_shared.config.redis_url import parse_address
from tailrace_shared.config.rules import Rule
from tailrace_shared.model.chain import follow
from tailrace_shared.model.positions import EVERYTHING, NOW, Last, Position, Since
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.moderation.describe import describe
from tailrace_shared.streams.read.message import read_message
from tailrace_shared.streams.read.stretches import Before, Read, read_again, read_history
from tests.support import eventually
from tests.support.twins import Twins

pytestmark = pytest.mark.anyio

ALL, LENGTH, HOUR = Rule("*"), 6000, 3_600_000
BORN = time.time_ns() // 10**6 - (LENGTH + 1) * HOUR
# A message each hour. Every 50th is retracted, so that no part's messages can be counted from the index.
_FILL = """
local prev, offset = '0-0', 0
for n = 1, ARGV[2] do
  local id = string.format('%d-%d', ARGV[1] + (n - 1) * 3600000, n)
  local record = 'j\\n\\n' .. n .. string.rep(' ', ARGV[3])
  if n % 50 == 25 then redis.call('ZADD', KEYS[3], n, id .. ' ' .. prev)
  else redis.call('XADD', KEYS[2], id, 'p', prev, 'o', offset, 'r', record) end
  prev, offset = id, offset + #record
end
redis.call('SET', KEYS[1], string.format('%s %d %d %d 0 test', prev, ARGV[1], offset, ARGV[3] + 10))
"""


def at(n):
    return Position(BORN + (n - 1) * HOUR, n)


def kept(low, high):
    return [n for n in range(low, high + 1) if n % 50 != 25]


class Store(Twins):
    async def thread(self, name=b"c", length=LENGTH, size=100):
        keys = self.log.keys.of(b"awake")[2:]
        await self.call(b"DEL", *keys)
        await self.call(b"EVAL", _FILL, 3, *keys, BORN, length, size)
        self.header, self.file = await self.copy_asleep(b"awake", name, 32 * 1024)

    def spoil(self, index):
        data = bytearray(self.file.read_bytes())
        data[self.header.starts()[index] + 5] ^= 1
        self.file.write_bytes(data)
        return self.header.rows[index]

    async def empties(self, monkeypatch):
        monkeypatch.setattr(part_cache, "KEPT_SECONDS", 0.01)
        expiring = asyncio.create_task(self.log.parts.run())
        await eventually(lambda: self.log.parts.meter.used == 0, "the cache to empty")
        expiring.cancel()

    async def page(self, end=None, count=50, rule=ALL, name=b"c", size=4 * 2**20):
        stretch = await read_history(self.log, name, rule, Before(end), count, size)
        return told(follow(b'"c"', EVERYTHING, stretch, None)), stretch.older

    async def replay(self, start, rule=ALL):
        found = []
        while (
            page := follow(b'"c"', start, await read_again(self.log, Read(b"c", rule, start)), None)
        ).events:
            found, start = found + told(page), page.end
        return found


def told(page):
    return [each.id.n if each.type == b"message" else ("gap", each.id.n) for each in page.events if each.type]


@pytest.fixture
async def store(redis, tmp_path, monkeypatch):
    """`fetches` lists the reads of the real store, each of which waits until `open` is set."""
    redis.call("FLUSHALL")
    await (log := Log(parse_address(redis.url, None), "tailrace", 1)).open()
    store, get = Store(log, tmp_path), Objects.get
    store.fetches, store.open = [], asyncio.Event()

    async def watched(self, *arguments):
        store.fetches.append(arguments)
        await store.open.wait()
        return await get(self, *arguments)

    monkeypatch.setattr(Objects, "get", watched)
    store.open.set()
    await store.begin()
    await store.thread()
    return store


@pytest.mark.parametrize(
    "limits",
    [{}, {"keep_messages": 3000}, {"keep_messages": 10}, {"keep_for": 3000 * HOUR}, {"keep_bytes": 300_000}],
    ids=str,
)
async def test_the_newest_page_is_one_fetch_under_any_rule(store, limits):
    for count in 1, 50, 1000:
        shown = limits.get("keep_messages", LENGTH)
        assert await store.page(count=count, rule=Rule("*", **limits)) == (
            kept(1, LENGTH)[-min(count, shown) :],
            count < shown,
        )
    [(_, _, start, length)] = store.fetches
    assert start == 0 < length < store.file.stat().st_size / 3


async def test_a_page_of_long_messages_is_one_fetch_too(store):
    await store.thread(length=24, size=2**20 - 100)
    assert await store.page(count=1000) == ([22, 23, 24], True)
    assert len(store.fetches) == 1


async def test_a_thousand_readers_share_a_fetch(store):
    store.open.clear()
    readers = asyncio.gather(*(read_again(store.log, Read(b"c", ALL, Last(1))) for _ in range(1000)))
    await eventually(lambda: store.fetches, "a fetch")
    store.open.set()
    assert {stretch.entries[0].id for stretch in await readers} == {at(LENGTH)}
    assert len(store.fetches) == 1


@pytest.mark.parametrize(
    ("rule", "count"),
    [(ALL, 5880), (Rule("*", keep_messages=5880, keep_for=10**12), 5880), (Rule("*", keep_for=HOUR), 0)],
)
async def test_the_head_and_the_count_need_no_store(store, rule, count):
    store.log.parts = PartCache()
    for start in at(LENGTH), NOW, Since(at(LENGTH).ms + 1):
        assert await store.replay(start, rule) == []
    assert await store.replay(at(LENGTH), Rule("*", keep_messages=1, mode="latest")) == []
    assert await describe(store.log, {b"c": rule}) == {b"c": (count, str(at(LENGTH)), False)}
    if count:
        with pytest.raises(Unreachable):
            await store.page(rule=rule)
    else:
        assert await store.page(rule=rule) == ([], False)


async def test_an_old_message_takes_the_front_and_its_own_part(store):
    assert [entry.id for entry in (await read_message(store.log, b"c", ALL, at(2000))).entries] == [at(2000)]
    assert len(store.fetches) == 2


async def test_what_goes_during_the_fetch_is_not_served(store):
    store.open.clear()
    page = asyncio.create_task(store.page())
    await eventually(lambda: store.fetches, "a fetch")
    await store.call(b"DEL", store.log.keys.of(b"c").state)
    store.open.set()
    assert await page == ([], False)


@pytest.mark.parametrize("index", [0, 7, -1], ids=["oldest", "middle", "newest"])
async def test_a_corrupt_part_is_one_gap_and_the_rest_is_served(store, index):
    row = store.spoil(index)
    expected = [*kept(1, row.first.n - 1), ("gap", row.last.n), *kept(row.last.n + 1, LENGTH)]
    assert await store.replay(EVERYTHING) == expected
    found, end, more = [], None, True
    while more:
        page, more = await store.page(end, 100)
        found, end = page + found, at(min((n for n in page if isinstance(n, int)), default=1))
    assert found == expected
    assert (await store.replay(at(row.first.n + 3)))[0] == ("gap", row.last.n)
    assert (await store.page(at(row.first.n + 4)))[0][-1] == ("gap", row.first.n + 3)


@pytest.mark.parametrize("fault", ["missing", "empty", "garbled", "another's"])
async def test_a_lost_object_is_a_gap_until_it_is_restored(store, monkeypatch, fault):
    monkeypatch.setattr(part_cache, "_DAMAGED_SECONDS", 0.5)
    file, whole = store.file, store.file.read_bytes()
    await store.thread(b"d")
    file.unlink()
    if fault != "missing":
        file.write_bytes({"empty": b"", "garbled": whole[::-1]}.get(fault, store.file.read_bytes()))
    gap = [("gap", LENGTH)]
    assert await store.page() == (gap, False)
    for start in EVERYTHING, Last(1), at(7), Since(at(7).ms):
        assert await store.replay(start) == gap
    assert await store.replay(Last(1), Rule("*", keep_messages=1, mode="latest")) == gap
    file.write_bytes(whole)

    async def is_mended():
        return await store.page(count=1) == ([LENGTH], True)

    await eventually(is_mended, "the restored object to be served")


async def test_the_cache_keeps_to_its_budget_and_frees_all(store, monkeypatch):
    names = [b"c%d" % n for n in range(30)]
    for name in names:
        await store.thread(name, 600)
    store.forget(SHARE * (most := 1_000_000))
    meter, peak, resize = store.log.parts.meter, 0, part_cache._Item.resize

    def watched(item, size):
        nonlocal peak
        resize(item, size)
        peak = max(peak, meter.used)

    monkeypatch.setattr(part_cache._Item, "resize", watched)
    pages = await asyncio.gather(*(store.page(count=1000, name=name) for name in names))
    assert pages == [(kept(1, 600), False)] * len(names)
    assert most / 2 < peak < most + 300_000  # one read may go over, and all 30 would take 7 MB
    await store.empties(monkeypatch)


async def test_a_read_that_is_larger_than_the_budget_ends(store):
    store.forget(1)
    pages = await asyncio.gather(store.page(count=1000), store.page(at(2000), 1000))
    assert pages == [(kept(1, LENGTH)[-1000:], True), (kept(1, 1999)[-1000:], True)]


async def test_a_read_that_fails_half_way_holds_nothing(store, monkeypatch):
    await store.page()
    store.folder.rename(away := store.folder.with_suffix(".away"))
    with pytest.raises(Unreachable) as _holds_the_traceback:
        await store.page(at(2000))
    away.rename(store.folder)
    await store.empties(monkeypatch)
