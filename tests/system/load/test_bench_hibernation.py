"""The benchmark of sleeping threads, at a tiny scale. Its counts hold at any scale, unlike its rates."""

import pytest

from loadtest.bench import sizing
from loadtest.bench.catalogue import WORKS
from loadtest.bench.results import Series
from loadtest.bench.servers import Stack
from loadtest.bench.targets import LONGER_WORKS
from tests.support.programs import require

pytestmark = pytest.mark.slow


def measure(work, folder):
    for name in ("redis-server", "taskset"):
        require(name)
    with Stack("fast", folder) as stack:
        figures = WORKS[work](stack, 0.001)
    assert figures.keys() >= {target.figure for target in LONGER_WORKS if target.work == work}
    return figures


def test_sleeping_threads_are_sized(tmp_path):
    figures = measure("sleeping", tmp_path)
    assert figures["redis_bytes_awake"] > figures["published_bytes"] > figures["store_bytes"] > 10_000
    each, total = sizing.archive(Series("a machine", 1, [figures]))["in the store"]
    assert (each, total) == (figures["store_bytes"], pytest.approx(each / 100))


def test_fetches_are_counted(tmp_path):
    figures = measure("waking", tmp_path)
    counted = "page_fetches_short", "page_fetches_long", "crowd_fetches", "head_fetches", "head_woken"
    assert [figures[name] for name in counted] == [1, 1, 1, 0, 0]
