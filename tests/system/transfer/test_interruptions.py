"""An import that is killed, or whose Redis fills up or restarts."""

import pytest

from tests.support import RedisServer, unique, wait_until

from .comparing import assert_alike, records
from .conftest import flags_of

pytestmark = pytest.mark.anyio


@pytest.mark.slow
async def test_an_import_that_was_killed_is_completed_by_the_next(old, new, mover):
    channel = unique("all")
    ids = await old.publish(channel, range(3500))
    await old.retract(channel, *ids[998:1003])
    export = mover.export(old, "--channel", channel)
    with mover.start("import", *flags_of(new)) as child:
        child.stdin.write(export[: len(export) // 2])
        child.stdin.flush()
        wait_until(lambda: new.redis.call("KEYS", f"*:h:{channel}"), "a first chunk")
        child.kill()
    assert 0 < len(records(new, channel)) < 3000
    mover.import_(new, export)
    assert records(new, channel) == records(old, channel)
    await assert_alike(old, new, channel, ids[997:1003])


@pytest.mark.slow
async def test_a_full_redis_is_named_and_the_import_goes_on_once_there_is_room(old, mover, tmp_path):
    channel = unique("all")
    await old.publish(channel, ["x" * 10_000] * 400)
    export = mover.export(old, "--channel", channel)
    with RedisServer(tmp_path / "redis", flags=["--maxmemory", "3mb"]) as redis:
        assert "out of memory" in mover.run("import", "--redis", redis.url, stdin=export, status=1)
        redis.call("CONFIG", "SET", "maxmemory", 0)
        mover.run("import", "--redis", redis.url, stdin=export)
        assert (
            mover.run("export", "--redis", redis.url).splitlines()[2:-1] == export.decode().splitlines()[2:-1]
        )


@pytest.mark.slow
async def test_a_restart_of_redis_during_an_import_is_not_taken_for_success(old, mover, tmp_path, channel):
    await old.publish(channel, range(2500))
    export = mover.export(old, "--channel", channel)
    with RedisServer(tmp_path / "redis") as redis, mover.start("import", "--redis", redis.url) as child:
        child.stdin.write(export[: len(export) * 2 // 3])
        child.stdin.flush()
        wait_until(lambda: redis.call("KEYS", "*:h:*"), "a first chunk")
        redis.restart()
        said = child.communicate(export[len(export) * 2 // 3 :], 60)[1]
    assert child.returncode == 1 and b"Redis restarted" in said
