"""One stack, whose edges reach Redis through a proxy that sees their reads and their doorbells."""

import pytest

from tests.support import RULES, Stack
from tests.support.blob_stores import Folder
from tests.support.scraping import metered

from .tapping import Tap

CONFIG = (
    RULES
    + """
[[channels]]
match = "bytes:*"
subscribe = "anyone"
keep_bytes = 1000

[[channels]]
match = "fleeting:*"
subscribe = "anyone"
keep_for = "2s"
dedupe_for = "2s"

[[locations]]
protocol = "nchan"
path = "/pub/{channel}"
role = "pubsub"

[limits]
page_cache_bytes = "4MiB"
"""
)


@pytest.fixture(scope="package")
def tapped_stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stack")
    options = Folder(folder / "blobs").options
    with Stack(folder, edges=0, config=CONFIG, **options) as stack, Tap(stack.redis) as stack.tap:
        metered(stack.add_edge, "--redis", stack.tap.url)
        stack.add_edge("--redis", stack.tap.url, "--no-fast-lane", "--workers", 2)
        yield stack


@pytest.fixture
def stack(watch, tapped_stack):
    """The first edge has metrics. The second has two workers, on Quart's lane."""
    return watch(tapped_stack)
