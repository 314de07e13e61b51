"""`--workers N`: several processes on one port, watched by a parent."""

import os
import signal
import sys
from contextlib import AsyncExitStack

import pytest

from tests.support import WebSocket, eventually, wait_until
from tests.support.workers import ESTABLISHED, alive, workers

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.skipif(sys.platform != "linux", reason="reads /proc"),
    pytest.mark.interpreter,
]


async def test_workers_share_the_clients_and_a_dead_one_is_replaced(build_stack, channel):
    stack = build_stack(flags=["--workers", 2])

    async def check_both_serve():
        await eventually(lambda: len(workers(stack.edge)) == len(workers(stack.writer)) == 2, "the workers")
        async with AsyncExitStack() as connections:
            clients = []

            async def both_have_clients():
                subscription = WebSocket(stack.edge).subscribe(channel)
                clients.append(await connections.enter_async_context(subscription))
                return len(workers(stack.edge, ESTABLISHED)) == 2

            await eventually(both_have_clients, "a client on each worker")
            ids = await stack.publish(channel, ["to all"])
            assert {(await client.next()).id for client in clients} == set(ids)

    await check_both_serve()
    victims = {min(workers(stack.edge)), min(workers(stack.writer))}
    for victim in victims:
        os.kill(victim, signal.SIGKILL)
    await eventually(lambda: not victims & (alive(stack.edge) | alive(stack.writer)), "them to die")
    await check_both_serve()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT], ids=lambda n: n.name)
def test_no_worker_outlives_its_parent(build_stack, number):
    edge = build_stack(writers=0, flags=["--workers", 2]).edge
    wait_until(lambda: len(workers(edge)) == 2, "the workers")
    edge.send_signal(number)
    assert edge.wait() == (-number if number == signal.SIGKILL else 0)
    wait_until(lambda: not alive(edge), "the workers to end")
    assert "Traceback" not in edge.log
