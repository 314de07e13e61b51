"""One stack for the tests that leave Redis working, whatever they do to it meanwhile."""

import pytest

from tests.support import RedisServer, Stack
from tests.support.proxies import RedisProxy
from tests.support.witnesses import both_lanes, insist


@pytest.fixture(scope="package")
def proxied_stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stack")
    with RedisServer(folder) as redis, RedisProxy(redis) as proxy, Stack(folder, redis=proxy) as stack:
        stack.proxy, stack.redis_server = proxy, redis
        stack.add_writer("--no-fast-lane", wait=False)
        both_lanes(stack).writers[1].wait_ready()
        yield stack


@pytest.fixture
async def stack(watch, proxied_stack):
    """A writer and an edge on each lane, which reach `redis` through `stack.proxy`."""
    for writer in proxied_stack.writers:  # the last test may have left it a dead connection
        await insist(proxied_stack, "open:warm-up", 0, writer=writer)
    return watch(proxied_stack)


@pytest.fixture
def redis(stack):
    yield stack.redis_server
    (stack.folder / "dump.rdb").unlink(missing_ok=True)
    if not stack.redis_server.running:
        stack.redis_server.start()
