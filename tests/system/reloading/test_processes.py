"""Signals, changed files, workers, and the metrics that tell of them."""

import os
import signal
import sys

import pytest
from redis import Redis

from tailrace_shared.config.file import parse_config
from tests.support import WebSocket, eventually, route, unique
from tests.support.scraping import Scrape, reaches
from tests.support.terminal import Dev, Terminal
from tests.support.workers import workers

from .conftest import OPEN, Reloadable

pytestmark = pytest.mark.anyio

PRIVATE = OPEN.replace("anyone", "token")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


async def has(server, config):
    await reaches(server, int(parse_config(config).digest, 16), "config_digest")


async def statuses(edge):
    """Of enough connections to reach every worker."""
    return {(await edge.request("GET", route("history", "news"))).status_code for _ in range(12)}


@linux_only
async def test_every_worker_reloads_and_a_replacement_has_the_last_good_file(tmp_path):
    with Reloadable(tmp_path, "--workers", 2, lane="quart") as stack:
        edge, first = stack.edge, workers(stack.edge)
        async with WebSocket(edge).subscribe(channel := unique()) as events:
            for count, pid in enumerate([edge.pid, *first], 1):
                os.kill(pid, signal.SIGHUP)
                await reaches(edge, count, "config_reloads_total", result="applied")
            await stack.publish(channel, [1])
            assert await events.data(1) == [1] and workers(edge) == first
        stack.config_path.write_text(PRIVATE)  # in place, and with no signal
        await has(edge, PRIVATE)
        await has(stack.writer, PRIVATE)
        assert await statuses(edge) == {401}
        await stack.reload(OPEN + "keep_fro = 1\n", result="failed")
        assert "keep_fro" in edge.log and Scrape(edge)("config_reload_failing") == 1
        for pid in first:
            os.kill(pid, signal.SIGKILL)
        await eventually(lambda: len(workers(edge) - first) == 2, "new workers")
        await has(edge, PRIVATE)
        assert await statuses(edge) == {401}
        await stack.reload(OPEN)
        assert await statuses(edge) == {200} and Scrape(edge)("config_reload_failing") == 0


@linux_only
async def test_sighup_while_a_server_starts_does_not_kill_it(build_stack, tmp_path):
    stack = build_stack(edges=0, writers=0)
    os.mkfifo(pipe := tmp_path / "config")
    edge = stack.add_edge("--config", pipe, wait=False)
    with pipe.open("w") as config:  # it is now reading its config
        edge.send_signal(signal.SIGHUP)
        config.write(OPEN)
    edge.wait_ready()
    await eventually(lambda: "reloaded" in edge.log, "the signal to be taken as a reload")
    assert edge.terminate() == 0


async def test_a_new_redis_password_is_used_for_the_next_connection(build_stack, tmp_path):
    stack = build_stack(edges=0, writers=0)
    (password := tmp_path / "password").write_text("first-password")
    with Redis.from_url(stack.redis.url) as redis:
        redis.config_set("requirepass", "first-password")
        writer = stack.add_writer(env={"TAILRACE_REDIS_PASSWORD_FILE": str(password)})
        redis.config_set("requirepass", "second-password")
        password.write_text("second-password")
        await eventually(lambda: "reloaded" in writer.log, "the reload")
        redis.client_kill_filter(_type="normal")

    async def is_stored():
        return (await stack.post(unique(), json=1)).status_code == 201

    await eventually(is_stored, "a publish to be stored")


@pytest.mark.slow
async def test_dev_follows_its_rules_and_outlives_sighup(tmp_path):
    (rules := tmp_path / "rules.toml").write_text(OPEN)
    terminal = Terminal(tmp_path)
    with Dev(tmp_path, "--config", rules, edges=1) as dev:
        dev.send_signal(signal.SIGHUP)
        terminal.run("publish", "news", "x")
        rules.write_text('[[channels]]\nmatch = "other"\n')

        def is_refused():
            with terminal.start("publish", "news", "x") as publish:
                return b"no rule" in publish.communicate()[1]

        await eventually(is_refused, "the new rules")
        assert dev.terminate() == 0
