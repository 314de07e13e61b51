"""Compressing and inflating, against zlib and the `websockets` library; and what waits in a backlog."""

import asyncio
import random
import tracemalloc
from collections import deque
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.extensions.permessage_deflate import PerMessageDeflate
from websockets.frames import Frame, Opcode

from tailrace_edge.protocols.v1 import formats
from tailrace_edge.sessions.deflater import Deflater, form_of
from tailrace_shared.config.limits import Limits
from tailrace_shared.http.budget import BUDGET
from tailrace_shared.http.compression import SLICE_BYTES
from tailrace_shared.http.serving.backlogs import swap
from tailrace_shared.http.websocket.deflate import NARROW, WIDE, deflate
from tailrace_shared.http.websocket.frames import FrameReader
from tailrace_shared.model.events import Event, Page
from tailrace_shared.model.positions import Position
from tests.support.deflating import flagged, packed, prose, unpacked
from tests.support.seeded import CUTS, damaged, pieces, seeded

pytestmark = pytest.mark.interpreter

MOST = 3000
TEXTS = st.builds(prose, st.integers(0, 2 * MOST) | st.sampled_from([MOST, MOST + 1]), st.integers(0, 9))


def finished(steps):
    try:
        while True:
            assert next(steps) <= SLICE_BYTES
    except StopIteration as done:
        return done.value


def as_the_library_sends(text, cuts):
    extension, parts = PerMessageDeflate(True, True, 15, 15), pieces(text.encode(), cuts) or [b""]
    frames = [Frame(Opcode.CONT if n else Opcode.TEXT, p, n == len(parts) - 1) for n, p in enumerate(parts)]
    return b"".join(each.serialize(mask=True, extensions=[extension]) for each in frames)


def read(chunks):
    reader, results = FrameReader(MOST, inflates=True), []
    for chunk in chunks:
        results += [each for each in reader.feed(chunk) if each[0] is not Opcode.CONT]
        if results and results[-1][0] is Opcode.CLOSE:
            break
        reader = FrameReader(MOST, inflates=True) if reader.idle else reader
    return results


@seeded(60)
@given(st.integers(256, 5000) | st.integers(32_700, 33_000), st.integers(0, 60), st.sampled_from([8, 15]))
def test_what_we_compress_inflates_within_the_window(size, apart, bits):
    text = prose(size, size).encode()
    data = finished(deflate(memoryview(text), WIDE if bits == 15 else NARROW, apart))
    assert 0 < len(data) <= 0.9 * size and text[:apart] in data
    assert unpacked(data, bits) == text


def test_noise_is_given_up_after_one_slice():
    noise = memoryview(random.Random(1).randbytes(10 * SLICE_BYTES))
    assert len(list(deflate(noise, WIDE))) == 1 and finished(deflate(noise, WIDE)) == b""


@seeded(100)
@given(st.lists(st.tuples(TEXTS, CUTS), max_size=4), CUTS)
def test_the_librarys_messages_come_out_until_one_is_too_large(sent, cuts):
    results = read(pieces(b"".join(as_the_library_sends(*each) for each in sent), cuts))
    fitting = next((n for n, (text, _) in enumerate(sent) if len(text) > MOST), len(sent))
    assert results[:fitting] == [(Opcode.TEXT, text.encode()) for text, _ in sent[:fitting]]
    assert [int.from_bytes(close[2:4]) for _, close in results[fitting:]] == [1009] * (fitting < len(sent))


@seeded(150)
@given(damaged(TEXTS.map(lambda text: flagged(packed(text.encode()))), st.binary(max_size=3)), CUTS)
def test_any_split_of_damaged_frames_gives_the_same_bounded_result(data, cuts):
    assert (results := read([data])) == read(pieces(data, cuts))
    assert all(len(payload) <= MOST for _, payload in results)


def test_a_bomb_is_not_inflated_past_the_limit():
    bomb = flagged(packed(bytes(2_500_000)))
    tracemalloc.start()
    try:
        [(_, close)] = read([bomb])
        assert tracemalloc.get_traced_memory()[1] < 500_000
    finally:
        tracemalloc.stop()
    assert int.from_bytes(close[2:4]) == 1009


def test_a_backlog_keeps_a_page_of_which_some_has_left():
    old, holder = [b"first", b"second"], object()
    for views in [memoryview(old[0])[1:], memoryview(old[1])], [memoryview(old[1])], []:
        assert not swap(holder, backlog := deque(views), old, [b"new"]) and list(backlog) == views
    backlog = deque(map(memoryview, [b"before", *old, b"after"]))
    assert swap(holder, backlog, old, [b"new"]) and list(backlog) == [b"before", b"new", b"after"]
    BUDGET.release(holder)


class Recorder:
    """A subscriber, its session and its sink."""

    def __init__(self):
        self.client = self.sink = self.registry = self
        self.now, self.got = 0, []

    def write(self, data):
        self.got.append(data)
        return True

    def withhold(self, _):
        pass

    def release(self, _, instead):
        self.got += instead
        return True


def deliver(deflater, *jsons):
    events = [Event(Position(1, n), Position(1, n + 1), b"message", json) for n, json in enumerate(jsons)]
    deflater.write_page(form_of(formats.websocket, WIDE), [to := Recorder()], Page(Position(1, 0), events))
    return to.got


def deflater_with(**limits):
    return Deflater(SimpleNamespace(settings=SimpleNamespace(limits=Limits(**limits))))


@pytest.mark.anyio
async def test_a_large_message_is_compressed_once_over_many_turns_and_holds_up_no_other():
    deflater, used, turns = deflater_with(), BUDGET.used, 0
    large = prose(20 * SLICE_BYTES).encode()
    first, second = deliver(deflater, large), deliver(deflater, large)  # two pages with one message
    assert deliver(deflater, prose(500).encode()) and not first
    assert BUDGET.used > used + len(large)
    while BUDGET.used > used:
        await asyncio.sleep(0)
        turns += 1
    assert turns >= 19 and first[0][0] == 0xC1
    assert first[0] is second[0] is deliver(deflater, large)[0]


@pytest.mark.anyio
async def test_the_cache_drops_its_oldest_message():
    deflater, texts = deflater_with(deflate_cache_bytes=5000), [prose(1000, n).encode() for n in range(5)]
    frames = [deliver(deflater, text)[0] for text in texts]
    assert deliver(deflater, texts[-1])[0] is frames[-1]
    assert (again := deliver(deflater, texts[0])[0]) == frames[0] and again is not frames[0]


@pytest.mark.anyio
async def test_a_large_message_goes_plain_at_once_when_the_budget_is_short(monkeypatch):
    monkeypatch.setattr(BUDGET, "most", 100_000)
    assert deliver(deflater_with(), large := prose(50_000).encode())[0].endswith(large)
