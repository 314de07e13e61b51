"""A post whose filter is still thinking at SIGTERM is finished, even past the usual grace."""

import asyncio
import signal
from contextlib import AsyncExitStack

import pytest

from tests.support import LANES, HttpPoster, WebSocket, eventually, unique
from tests.support.guards import GuardSite, guarded_rules
from tests.support.servers import GRACE

pytestmark = [pytest.mark.anyio, pytest.mark.interpreter]


async def test_writers_and_edges_wait_for_the_verdict_and_exit_0(build_stack):
    channel = unique("filtered")
    async with AsyncExitStack() as cleanup:
        site = cleanup.enter_context(GuardSite())
        cleanup.callback(site.gates[channel].set)
        stack = build_stack(config=guarded_rules(site), writers=0)
        reader, stopping, answers = stack.edge, [], []
        for flags in LANES.values():
            writer = stack.add_writer(*flags, wait=False)
            # An edge for each way to post, so that neither keeps the process up for the other.
            stopping += [writer, *(stack.add_edge(*flags, "--writer", writer.url, wait=False) for _ in "12")]
        for server in stopping:
            server.wait_ready()
        for by_http, by_command in stopping[1:3], stopping[4:]:
            answers.append(asyncio.create_task(HttpPoster(by_http).post(channel, {"hold": "post"})))
            events = await cleanup.enter_async_context(WebSocket(by_command).open())
            command = f'{{"op":"publish","ref":1,"channel":"{channel}","data":{{"hold":"command"}}}}'
            await events.socket.send(command)
        await eventually(lambda: len(site.judged(channel)) == 4, "the posts to reach the filter")

        for server in stopping:
            server.send_signal(signal.SIGTERM)
        await asyncio.sleep(GRACE + 1)  # the filter's thinking time
        assert [server.running for server in stopping] == [True] * 6
        site.gates[channel].set()

        assert [answer.type for answer in await asyncio.gather(*answers)] == ["ok", "ok"]
    assert [server.wait() for server in stopping] == [0] * 6
    messages = (await stack.history(channel, server=reader))["messages"]
    assert sorted(message["data"]["hold"] for message in messages) == ["command"] * 2 + ["post"] * 2
    for server in stopping:
        assert "Traceback" not in server.log
        assert "unfinished" not in server.log
