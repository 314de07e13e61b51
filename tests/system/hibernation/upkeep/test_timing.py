"""What the writers do soon, and do not leave to a round that is minutes or hours away."""

import pytest

from tests.support import eventually
from tests.support.comment_exports import comment, item, wordpress
from tests.support.sleeping import KEYS, asleep

from .stores import files_of, flags, slept

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

CONFIG = """
[[channels]]
match = "fleeting:*"
keep_for = "1h"

[[channels]]
match = "*"
hibernate_after = "7d"
"""


@pytest.fixture
def stack(build_stack, tmp_path, request):
    options = {"flags": ["--blobs", tmp_path / "blobs"], "writer_flags": ["--blob-grace", request.param]}
    return build_stack(edges=0, config=CONFIG, **options)


@pytest.mark.parametrize("stack", ["1w"], indirect=True)
async def test_an_archive_that_outgrows_redis_is_imported_in_one_run(stack, tmp_path, terminal):
    store, text = tmp_path / "blobs", "word " * 2000
    threads = (item(n, *(comment(n * 10 + k, k, text) for k in range(10))) for n in range(1, 121))
    (tmp_path / "site.xml").write_bytes(wordpress(*threads))  # 24 MB in Redis
    await eventually(lambda: stack.redis.call("HGET", KEYS.hibernation(), "scan"), "the first scan")
    stack.redis.call("CONFIG", "SET", "maxmemory", "18mb")
    terminal.run("import", "site.xml", *flags(stack.redis, store))
    await eventually(lambda: all(asleep(stack, f"comments:{n}") for n in range(1, 121)), "the last threads")
    assert {asleep(stack, f"comments:{n}").messages for n in range(1, 121)} == {10}

    await stack.erase("comments:1")
    await eventually(lambda: len(files_of(store, "comments:1")) == 2, "the store to learn of the erasure")


@pytest.mark.parametrize("stack", ["10m"], indirect=True)
async def test_expired_text_is_found_in_a_small_part_of_the_grace(stack):
    await stack.publish("fleeting:a", [0])
    await slept(stack, "fleeting:a")

    def swept():
        return stack.redis.call("HGET", KEYS.sweep(), "retention")

    a_minute_ago = int(await eventually(swept, "the first sweep")) - 60_000
    stack.redis.call("HSET", KEYS.sweep(), "retention", a_minute_ago)
    await eventually(lambda: int(swept()) > a_minute_ago, "another sweep")
