"""One writer, with a store for blobs, for the tests that leave its Redis working."""

import pytest

from tests.support import Stack, unique
from tests.support.blob_stores import Folder
from tests.support.proxies import RedisProxy
from tests.support.redis_server import RedisServer
from tests.support.scraping import metered

CONFIG = """
[defaults]
firehose = true

[[channels]]
match = "keep3:*"
keep_messages = 3

[[channels]]
match = "brief:*"
keep_for = "1s"

[[channels]]
match = "thread:*"

[limits]
burst_seconds = 0
history_bytes = "500KB"
"""


@pytest.fixture(scope="package")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stack")
    place = Folder(folder / "blobs")
    with (
        RedisServer(folder) as redis,
        RedisProxy(redis) as proxy,
        Stack(folder, redis=proxy, edges=0, writers=0, config=CONFIG, **place.options) as stack,
    ):
        metered(stack.add_writer, "--blob-threshold", "50000")
        stack.place, stack.proxy, stack.redis_server = place, proxy, redis
        yield stack


@pytest.fixture
def stack(watch, running):
    return watch(running)


@pytest.fixture
def redis(stack):
    return stack.redis_server


@pytest.fixture
def channel():
    return unique("thread")
