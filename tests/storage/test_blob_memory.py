"""An edge's memory does not grow with the subscribers to a large message, or with how many such there are."""

import resource
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import pytest

from tests.harness import RULES, RawHttp, WebSocket, route, unique
from tests.harness.raw_streams import HANDSHAKE
from tests.limits.test_memory import BOUND, peak
from tests.telemetry.scraping import metered, reaches

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="reads /proc"),
]

CONFIG = RULES + '[limits]\nmessage_bytes = "4MiB"\nstall_seconds = 600\n'
BODY = "x" * (4 * 2**20 - 5) + "END"


@pytest.fixture(autouse=True)
def _many_files():
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(usual[0], 4096), usual[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, usual)


def subscribe(edge, name, channel, after, *more):
    """It reads nothing, not even the response's head."""
    target = route(name, channel=channel, after=after, timeout=300 if name == "poll" else None)
    target += "".join(f"&channel={other}&after=0" for other in more)
    stream = RawHttp(edge)
    stream.send(stream.request("GET", target, HANDSHAKE if name == "ws" else None))
    return stream


def read_bodies(stream, count=1):
    """Returns how many bytes that took."""
    seen, tail = 0, b""
    while count:
        chunk = stream.socket.recv(2**20)
        assert chunk
        seen, tail = seen + len(chunk), tail[-2:] + chunk
        count -= tail.count(b"END")
    return seen


@pytest.mark.parametrize("when", ["live", "resuming"])
async def test_1000_subscribers_to_4_mib_do_not_cost_1000_copies(build_stack, new_place, lane, channel, when):
    stack = build_stack(lane=lane, config=CONFIG, edges=0, **new_place().options)
    edge, quiet = metered(stack.add_edge), unique()
    [cursor] = await stack.publish(channel, ["first"])
    if when == "resuming":
        await stack.publish(channel, [BODY])
    with ExitStack() as connections:
        streams = [
            connections.enter_context(subscribe(edge, name, channel, cursor, *more))
            for _ in range(125)
            for name in ("ws", "sse", "iframe", "poll")
            for more in ((), (quiet,))
        ]
        if when == "live":
            await reaches(edge, 1000, "connections")
            await stack.publish(channel, [BODY])
        assert min(map(read_bodies, streams)) > len(BODY)
    # Quart's lane has a task, buffers and a parser for each connection.
    assert peak(stack.edge) < (BOUND if lane == "fast" else 2 * BOUND)


async def test_blob_bytes_bounds_what_stalled_clients_hold_and_small_messages_pass(
    build_stack, new_place, lane
):
    stack = build_stack(lane=lane, config=CONFIG + 'blob_bytes = "40MiB"', **new_place().options)
    channels, small = [unique() for _ in range(60)], unique()
    for name in channels:
        await stack.publish(name, [BODY, BODY])
    with ExitStack() as connections:
        stalled = [connections.enter_context(subscribe(stack.edge, "sse", name, "0")) for name in channels]
        for stream in stalled:
            stream.socket.recv(1)
        async with WebSocket(stack.edge).subscribe(small) as bystander:
            assert await stack.publish(small, ["fine"]) == [(await bystander.next()).id]
        with ThreadPoolExecutor(len(stalled)) as readers:
            assert min(readers.map(partial(read_bodies, count=2), stalled)) > 2 * len(BODY)
    assert peak(stack.edge) < BOUND + 40 * 2**20 < len(channels) * len(BODY)
