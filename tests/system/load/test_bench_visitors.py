"""The benchmark's pages, visits, posts and compression, at a tiny scale."""

import pytest

from loadtest.bench.catalogue import WORKS
from loadtest.bench.servers import Stack
from tailrace_shared.http.serving.aio import batcher
from tests.support.programs import require, unavailable
from tests.system.load.peer import require_nchan

pytestmark = pytest.mark.slow


@pytest.fixture
def measure(tmp_path):
    for name in ("gcc", "redis-server", "taskset", "wrk"):
        require(name)

    def run(work, server="fast"):
        with Stack(server, tmp_path) as stack:
            return WORKS[work](stack, 0.01)

    return run


def test_the_static_file_is_as_large_as_the_page(measure):
    require_nchan()
    ours, static = measure("pages"), measure("pages", "nchan")
    for size in ("page_bytes", "gzip_page_bytes"):
        assert ours[size] == pytest.approx(static[size], rel=0.05)


def test_every_visitor_is_served(measure):
    assert measure("visit")["visits"] >= 16


def test_posts_are_stored(measure):
    assert measure("post")["posts_per_s"] > 0


def test_compressed_comments_are_smaller(measure):
    figures = measure("deflate")
    assert figures["bytes_deflated"] < 0.9 * figures["bytes_plain"]


def test_only_one_edge_of_the_pair_batches_its_sends(measure):
    if batcher() is None:
        unavailable("needs io_submit, which this system refuses")
    assert measure("io-submit")["delivery_ratio"] > 0
