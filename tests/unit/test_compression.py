"""A body in gzip: what it costs the loop and the budget, and who gets it."""

import asyncio
import gzip
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailrace_shared.http.budget import BUDGET
from tailrace_shared.http.compression import MOST_AT_ONCE, SLICE_BYTES, Body, accepts_gzip
from tailrace_shared.http.response import Pending, Response
from tests.support import eventually
from tests.support.seeded import CUTS, pieces, seeded

pytestmark = pytest.mark.anyio

LARGE = b"0123456789abcdef" * 2**18


def sent(response):
    return b"".join([response.body, *response.rest])


@pytest.mark.parametrize(
    "header",
    [
        b"gzip",
        b"GZIP",
        b"x-gzip",
        b"*",
        b"br,gzip",
        b"deflate, gzip ; Q=0.001",
        b"identity;q=0.5, gzip",
        b"\xff,gzip",
    ],
)
def test_headers_that_accept_it(header):
    assert accepts_gzip(header)


@pytest.mark.parametrize(
    "header",
    [
        None,
        b"",
        b"br",
        b"gzipped",
        b"gzip;q=0",
        b"gzip; q=0.000, *",
        b"*;q=0",
        b"gzip;q=x",
        b"identity, gzip;q=0.5",
    ],
)
def test_headers_that_do_not(header):
    assert not accepts_gzip(header)


@seeded(50)
@given(st.binary(min_size=1, max_size=20), CUTS, st.sampled_from([b"", b"}", b"cursor" * 20_000]))
def test_any_pieces_and_suffix_unpack_to_themselves(unit, cuts, suffix):
    body = Body(pieces(plain := unit * 1500, cuts))
    assert gzip.decompress(sent(body.answer(b"", True, suffix))) == plain + suffix
    assert sent(body.answer(b"", False, suffix)) == plain + suffix


def test_a_body_that_does_not_shrink_is_sent_plain():
    noise = random.Random(1).randbytes(5000)
    assert Body([noise]).answer(b"", True) == Response(200, noise, b"", [])


async def test_a_large_body_is_compressed_once_between_other_work_and_is_counted_meanwhile():
    body, answers, used, turns = Body([LARGE]), [], BUDGET.used, 0
    for _ in range(3):
        body.answer(b"", True).then(answers.append)
    assert BUDGET.used > used + len(LARGE)
    while len(answers) < 3:
        turns += 1
        await asyncio.sleep(0)
    assert turns >= len(LARGE) // SLICE_BYTES
    assert {gzip.decompress(sent(each)) for each in [*answers, body.answer(b"", True)]} == {LARGE}
    await eventually(lambda: BUDGET.used == used, "the budget to be given back")


async def test_large_bodies_do_not_queue_or_take_the_room_of_clients(monkeypatch):
    used = BUDGET.used
    answers = [Body([LARGE[: 2 * SLICE_BYTES]]).answer(b"", True) for _ in range(MOST_AT_ONCE + 1)]
    assert [type(each) for each in answers] == [Pending] * MOST_AT_ONCE + [Response]
    await eventually(lambda: BUDGET.used == used, "them to be compressed")
    monkeypatch.setattr(BUDGET, "most", used + 2 * len(LARGE))
    assert sent(Body([LARGE]).answer(b"", True)) == LARGE
