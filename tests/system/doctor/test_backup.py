"""The steps for backing up and restoring that docs/run/operations.md gives."""

import shutil
import subprocess

import pytest

from tests.support import WebSocket, eventually, require

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


async def test_a_restored_snapshot_has_the_history_and_those_past_it_get_a_gap(
    build_stack, tmp_path, channel
):
    stack = build_stack(persist=True, redis_flags=["--repl-diskless-sync-delay", 0])
    redis, snapshot = stack.redis, tmp_path / "tailrace.rdb"
    async with WebSocket(stack.edge).subscribe(channel) as events:
        await stack.publish(channel, ["kept"])
        subprocess.run([require("redis-cli"), "-p", str(redis.port), "--rdb", snapshot], check=True)
        await stack.publish(channel, ["lost"])
        assert await events.data(2) == ["kept", "lost"]

        redis.kill()
        shutil.move(stack.folder / "appendonlydir", tmp_path)
        shutil.copy(snapshot, stack.folder / "dump.rdb")
        usual, redis.command = redis.command, [*redis.command, "--appendonly", "no"]
        redis.start().call("CONFIG", "SET", "appendonly", "yes")

        def rewritten():
            info = redis.call("INFO", "persistence")
            return not (info["aof_rewrite_scheduled"] or info["aof_rewrite_in_progress"])

        await eventually(rewritten, "the append-only file")
        assert (await events.next()).reason == "reset"
        redis.command = usual
        redis.restart()
        await stack.publish(channel, ["new"])
        assert await stack.stored(channel) == ["kept", "new"]
        assert await events.data(1) == ["new"]
